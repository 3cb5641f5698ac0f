//! The command's standard streams, which can be opened again through `/proc/self/fd`.

use std::ffi::CString;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::path::PathBuf;

use penfold_core::{Launch, Stream};
use penfold_policy::{Access, Guarantees, Level, Policy};
use rustix::fs::{FileType, OFlags};
use rustix::stdio;

use super::c_string;
use crate::machine::ABI_TRUNCATE;
use crate::{Error, Plan};

pub fn of(launch: &Launch) -> Result<[BorrowedFd<'_>; 3], Error> {
    let mut streams = [stdio::stdin(), stdio::stdout(), stdio::stderr()];
    for (index, (stream, asked)) in streams.iter_mut().zip(&launch.streams).enumerate() {
        if let Stream::Handle(file) = asked {
            *stream = file.as_fd();
        }
        if file_type(*stream) == FileType::Directory {
            return Err(Error::FolderAsStream(index));
        }
    }
    Ok(streams)
}

fn file_type(stream: BorrowedFd<'_>) -> FileType {
    rustix::fs::fstat(stream).map_or(FileType::Unknown, |found| {
        FileType::from_raw_mode(found.st_mode)
    })
}

pub fn is_a_file_for_reading(stream: BorrowedFd<'_>) -> bool {
    file_type(stream) == FileType::RegularFile
        && rustix::fs::fcntl_getfl(stream)
            .is_ok_and(|flags| flags & OFlags::RWMODE == OFlags::RDONLY)
}

/// Which streams the command's process opens again in the view. What that cannot close is added to
/// the guarantees.
pub fn guard(
    streams: [BorrowedFd<'_>; 3],
    policy: &Policy,
    plan: &Plan,
    guarantees: &mut Guarantees,
) -> [Option<CString>; 3] {
    let admit = |level: &mut Level, gap: &str| {
        if *level == Level::Enforced {
            *level = Level::with_gaps([gap]);
        }
    };
    if plan.shape.landlock_abi < ABI_TRUNCATE && is_a_file_for_reading(streams[0]) {
        let gap = "the file on standard input can be changed through /proc/self/fd";
        admit(&mut guarantees.write, gap);
    }
    streams.map(|stream| {
        // Landlock opens a whole root, and only the view's mounts close a part of it again.
        let path = plan
            .view()
            .and_then(|_| path_for_reading(stream))
            .filter(|path| policy.is_below_a_root(path))?;
        match policy.access(&path) {
            Access::Write => None,
            Access::Read => c_string(path).ok(),
            Access::None => {
                let gap =
                    "the hidden file on a standard stream can be changed through /proc/self/fd";
                admit(&mut guarantees.protect, gap);
                None
            }
        }
    })
}

/// The name of a file that is open for reading, if it still has one.
fn path_for_reading(stream: BorrowedFd<'_>) -> Option<PathBuf> {
    let link = format!("/proc/self/fd/{}", stream.as_raw_fd());
    let path = is_a_file_for_reading(stream).then(|| std::fs::read_link(link).ok())??;
    path.is_file().then_some(path)
}
