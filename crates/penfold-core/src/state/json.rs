//! State files in JSON, each with the version of its format.

use std::io::ErrorKind;
use std::path::Path;

use penfold_policy::Error;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::file;

const VERSION: u32 = 1;

/// Why stored bytes cannot be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unusable {
    /// They are cut short, zeroed or something else altogether.
    #[error("it is damaged")]
    Damaged,
    /// They have this later version of the format.
    #[error("a later release of penfold wrote it")]
    Newer(u32),
}

/// The bytes that a struct is stored as. This fails for a path that is not Unicode.
pub fn encode(body: &impl Serialize) -> std::io::Result<Vec<u8>> {
    #[derive(Serialize)]
    struct Versioned<T> {
        version: u32,
        #[serde(flatten)]
        body: T,
    }
    let version = VERSION;
    Ok(serde_json::to_vec_pretty(&Versioned { version, body })?)
}

/// Reads what [`encode`] wrote.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Unusable> {
    #[derive(Deserialize)]
    struct Header {
        version: u32,
    }
    match serde_json::from_slice(bytes) {
        Ok(Header { version: VERSION }) => {
            serde_json::from_slice(bytes).map_err(|_| Unusable::Damaged)
        }
        Ok(Header { version }) if version > VERSION => Err(Unusable::Newer(version)),
        _ => Err(Unusable::Damaged),
    }
}

/// What a file holds, unless it is missing or damaged. One of a later release is refused.
pub fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, Error> {
    let is_absent = |kind| matches!(kind, ErrorKind::NotFound | ErrorKind::NotADirectory);
    let decoded = match file::read(path) {
        Ok(bytes) => decode(&bytes),
        Err(error) if is_absent(error.kind()) || path.is_dir() => Err(Unusable::Damaged),
        Err(source) => {
            return Err(Error::Io {
                step: "read",
                path: path.to_owned(),
                source,
            });
        }
    };
    match decoded {
        Err(Unusable::Newer(version)) => Err(Error::NewerState {
            path: path.to_owned(),
            version,
        }),
        other => Ok(other.ok()),
    }
}

/// Replaces a file in one step, and makes its folder if need be.
pub fn save(path: &Path, body: &impl Serialize) -> Result<(), Error> {
    let save = || {
        let missing = path.parent().filter(|folder| !folder.is_dir());
        missing.map(super::ensure_folder).transpose()?;
        file::write(path, &encode(body)?)
    };
    save().map_err(|source| Error::State {
        path: path.to_owned(),
        source,
    })
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Body {
        count: u32,
    }

    #[test]
    fn damage_reads_as_nothing_and_a_later_format_is_refused() {
        let scratch = tempfile::tempdir().unwrap();
        let path = scratch.path().join("folder/state.json");
        assert_eq!(load::<Body>(&path).unwrap(), None);
        fs::create_dir_all(path.join("in the way")).unwrap();
        assert_eq!(load::<Body>(&path).unwrap(), None);
        save(&path, &Body { count: 3 }).unwrap();
        assert_eq!(load(&path).unwrap(), Some(Body { count: 3 }));

        let whole = fs::read(&path).unwrap();
        for length in 0..whole.len() {
            assert_eq!(decode::<Body>(&whole[..length]), Err(Unusable::Damaged));
        }
        fs::write(&path, r#"{"version": 2, "count": 3}"#).unwrap();
        let refusal = load::<Body>(&path);
        assert!(matches!(refusal, Err(Error::NewerState { version: 2, .. })));
    }
}
