//! Paths that only Windows knows.

use std::ffi::OsString;
use std::io;
use std::os::windows::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use windows_sys::Win32::Storage::FileSystem::GetShortPathNameW;
use windows_sys::Win32::System::SystemInformation::GetSystemDirectoryW;

use super::{check, length, wide};

/// `System32`, whatever the variables say.
pub fn system_folder() -> io::Result<PathBuf> {
    // SAFETY: `buffer` has room for `size` characters.
    path_from(|buffer, size| unsafe { GetSystemDirectoryW(buffer, size) })
}

/// A path with 8.3 names, where its volume keeps them.
pub fn short_path(path: &Path) -> io::Result<PathBuf> {
    let path = wide(path);
    // SAFETY: `path` ends in NUL, and `buffer` has room for `size` characters.
    path_from(|buffer, size| unsafe { GetShortPathNameW(path.as_ptr(), buffer, size) })
}

/// The answer of a call that returns the length of a path, or the room that it needs, or zero.
pub(super) fn path_from(call: impl Fn(*mut u16, u32) -> u32) -> io::Result<PathBuf> {
    let mut units = vec![0; 512];
    loop {
        let count = call(units.as_mut_ptr(), length(units.len())?) as usize;
        check((count != 0).into())?;
        if count < units.len() {
            return Ok(OsString::from_wide(&units[..count]).into());
        }
        units.resize(count + 1, 0);
    }
}
