//! The owner of a file or folder.

use std::fs::File;
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsHandle, AsRawHandle};
use std::path::Path;

use windows_sys::Wdk::Storage::FileSystem::NtSetSecurityObject;
use windows_sys::Win32::Security::{GetKernelObjectSecurity, OWNER_SECURITY_INFORMATION};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_BACKUP_SEMANTICS, FILE_FLAG_OPEN_REPARSE_POINT, READ_CONTROL, WRITE_OWNER,
};

use super::{Buffer, check_status, confirm};
use crate::plan::Sid;
use crate::plan::elevated::{owner_descriptor, owner_in};

/// The owner, where the volume keeps one. The handle needs `READ_CONTROL`.
pub fn owner_of(object: &impl AsHandle) -> io::Result<Option<Sid>> {
    let handle = object.as_handle().as_raw_handle();
    let descriptor = Buffer::filled_by(|buffer, size, needed| {
        // SAFETY: the handle is borrowed, and `buffer` has room for `size` bytes.
        unsafe { GetKernelObjectSecurity(handle, OWNER_SECURITY_INFORMATION, buffer, size, needed) }
    })?;
    Ok(owner_in(descriptor.bytes()))
}

/// Makes the caller the owner, following no link at the path.
pub fn take_ownership(path: &Path, caller: Sid) -> io::Result<()> {
    let object = File::options()
        .access_mode(READ_CONTROL | WRITE_OWNER)
        .custom_flags(FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT)
        .open(path)?;
    let descriptor = Buffer::holding(&owner_descriptor(caller));
    // SAFETY: the handle is open, and the descriptor is self-relative and outlives the call.
    check_status(unsafe {
        NtSetSecurityObject(
            object.as_raw_handle(),
            OWNER_SECURITY_INFORMATION,
            descriptor.as_input(),
        )
    })?;
    confirm(owner_of(&object)? == Some(caller), "the owner")
}
