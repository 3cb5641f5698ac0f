//! The two objects of the caller's session that an account must be let into.

use std::os::windows::io::{BorrowedHandle, OwnedHandle};
use std::{io, process, ptr};

use windows_sys::Wdk::Foundation::OBJECT_ATTRIBUTES;
use windows_sys::Wdk::Storage::FileSystem::NtOpenDirectoryObject;
use windows_sys::Win32::Foundation::UNICODE_STRING;
use windows_sys::Win32::Storage::FileSystem::{READ_CONTROL, WRITE_DAC};
use windows_sys::Win32::System::RemoteDesktop::ProcessIdToSessionId;
use windows_sys::Win32::System::StationsAndDesktops::GetProcessWindowStation;

use super::{check, check_status, length, own};
use crate::plan::utf16;

/// The window station of this process, which in a service or an ssh session is not `WinSta0`.
pub fn window_station() -> io::Result<BorrowedHandle<'static>> {
    // SAFETY: the call takes nothing.
    let station = unsafe { GetProcessWindowStation() };
    check((!station.is_null()).into())?;
    // SAFETY: Windows refuses to close the handle of a process's own station.
    Ok(unsafe { BorrowedHandle::borrow_raw(station) })
}

/// The folder of this session's named objects, opened for its DACL. Session 0 uses the global
/// folder, which is open to every account.
pub fn named_objects() -> io::Result<Option<OwnedHandle>> {
    let mut session = 0;
    // SAFETY: `session` is writable.
    check(unsafe { ProcessIdToSessionId(process::id(), &mut session) })?;
    if session == 0 {
        return Ok(None);
    }
    let mut name = utf16(format!(r"\Sessions\{session}\BaseNamedObjects"));
    let size = u16::try_from(size_of_val(&name[..])).map_err(io::Error::other)?;
    let name = UNICODE_STRING {
        Length: size,
        MaximumLength: size,
        Buffer: name.as_mut_ptr(),
    };
    let attributes = OBJECT_ATTRIBUTES {
        Length: length(size_of::<OBJECT_ATTRIBUTES>())?,
        ObjectName: &name,
        ..OBJECT_ATTRIBUTES::default()
    };
    let mut handle = ptr::null_mut();
    // SAFETY: the name outlives the call, and `handle` is writable.
    check_status(unsafe {
        NtOpenDirectoryObject(&mut handle, READ_CONTROL | WRITE_DAC, &attributes)
    })?;
    // SAFETY: the call has just opened the handle for us.
    unsafe { own(handle) }.map(Some)
}
