//! Reading text that another program wrote.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

const LIMIT_MIB: u64 = 16;

/// Windows tools put this before UTF-8.
pub const BOM: &str = "\u{feff}";

/// Reads UTF-8 to its end, or refuses it as soon as it is past the limit.
pub fn read_text(source: impl Read) -> io::Result<String> {
    let (mut bytes, mut source) = (Vec::new(), source.take((LIMIT_MIB << 20) + 1));
    source.read_to_end(&mut bytes)?;
    let problem = match String::from_utf8(bytes) {
        _ if source.limit() == 0 => format!("it is larger than {LIMIT_MIB} MiB"),
        Ok(text) => return Ok(text),
        Err(_) => "it is not UTF-8".to_owned(),
    };
    Err(io::Error::new(ErrorKind::InvalidData, problem))
}

/// Reads a regular file. Opening a pipe could wait for ever.
pub fn read_file(path: &Path) -> io::Result<String> {
    match path.metadata()?.is_file() {
        true => read_text(File::open(path)?),
        false => Err(io::Error::other("it is not a regular file")),
    }
}
