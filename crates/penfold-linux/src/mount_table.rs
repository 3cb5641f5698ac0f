//! The caller's mounts; see proc_pid_mountinfo(5).

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Dev, makedev};

#[derive(Debug, PartialEq, Eq)]
pub struct Mount {
    /// The same for all mounts of one file system.
    pub device: Dev,
    /// What is shown, as a path inside the file system.
    pub root: PathBuf,
    pub point: PathBuf,
    pub file_system: Vec<u8>,
}

pub fn read() -> Vec<Mount> {
    // The file claims to be empty, and small reads would make the kernel start over many times.
    let mut table = Vec::with_capacity(8 << 10);
    // Without `/proc` no run starts, and that step names the cause.
    let _ = File::open("/proc/self/mountinfo").and_then(|mut file| file.read_to_end(&mut table));
    parse(&table)
}

fn parse(table: &[u8]) -> Vec<Mount> {
    let mount = |line: &[u8]| {
        let mut fields = line.split(|byte| *byte == b' ');
        let (major, minor) = str::from_utf8(fields.nth(2)?).ok()?.split_once(':')?;
        Some(Mount {
            device: makedev(major.parse().ok()?, minor.parse().ok()?),
            root: unescape(fields.next()?),
            point: unescape(fields.next()?),
            file_system: fields.skip_while(|field| *field != b"-").nth(1)?.to_vec(),
        })
    };
    let lines = table.split(|byte| *byte == b'\n');
    lines.filter_map(mount).collect()
}

/// Every backslash starts three octal digits.
fn unescape(field: &[u8]) -> PathBuf {
    let mut pieces = field.split(|byte| *byte == b'\\');
    let mut path = pieces.next().unwrap_or_default().to_vec();
    for (digits, rest) in pieces.filter_map(|piece| piece.split_at_checked(3)) {
        path.push(digits.iter().fold(0, |byte, digit| byte << 3 | digit & 7));
        path.extend(rest);
    }
    OsString::from_vec(path).into()
}

/// The other places at which bind mounts show what lies at a path without links. A later mount may
/// cover any of them.
pub fn aliases(mounts: &[Mount], path: &Path) -> Vec<PathBuf> {
    let below = |top: &Path, rest: &Path| top.iter().chain(rest).collect::<PathBuf>();
    // Of several mounts at one point, the last is on top.
    let holder = (mounts.iter())
        .filter_map(|mount| Some((mount, path.strip_prefix(&mount.point).ok()?)))
        .max_by_key(|(mount, _)| mount.point.as_os_str().len());
    let Some((holder, rest)) = holder else {
        return Vec::new();
    };
    let inside = below(&holder.root, rest);
    (mounts.iter().filter(|mount| mount.device == holder.device))
        .filter_map(|mount| Some(below(&mount.point, inside.strip_prefix(&mount.root).ok()?)))
        .filter(|alias| alias != path)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_has_an_alias_under_each_mount_that_holds_it() {
        let mounts = parse(
            b"1 0 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n\
              2 1 0:9 / /run rw - tmpfs none rw\n\
              3 1 0:9 /a /mnt/with\\040space\\134 rw master:2 shared:3 - tmpfs none rw\n\
              4 1 0:9 /a/socket /single rw - tmpfs none rw\n\
              5 1 0:9 /another /other rw - tmpfs none rw\n",
        );
        assert_eq!(mounts[2].file_system, b"tmpfs");
        let of = |path: &str| aliases(&mounts, path.as_ref());
        let paths = |texts: [&str; 2]| texts.map(PathBuf::from);
        let spaced = "/mnt/with space\\/socket";
        assert_eq!(of("/run/a/socket"), paths([spaced, "/single"]));
        assert_eq!(of("/single"), paths(["/run/a/socket", spaced]));
        assert!(of("/a/socket").is_empty());
    }
}
