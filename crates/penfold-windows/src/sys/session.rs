//! The two objects of the caller's session that an account must be let into.

use std::os::windows::io::{AsHandle, BorrowedHandle, OwnedHandle};
use std::{io, process, ptr};

use windows_sys::Wdk::Foundation::OBJECT_ATTRIBUTES;
use windows_sys::Wdk::Storage::FileSystem::NtOpenDirectoryObject;
use windows_sys::Win32::Storage::FileSystem::{READ_CONTROL, WRITE_DAC};
use windows_sys::Win32::System::RemoteDesktop::ProcessIdToSessionId;
use windows_sys::Win32::System::StationsAndDesktops::{
    CloseWindowStation, HWINSTA, OpenWindowStationW,
};

use super::desktop::station_name;
use super::late::{USER32, late};
use super::{check, check_status, counted_text, length, own, wide};
use crate::plan::utf16;

/// The window station of this process, opened for its DACL.
#[derive(Debug)]
pub struct Station(HWINSTA);

impl Station {
    /// Opens it by name, since the process's own handle need not have those rights.
    pub fn open() -> io::Result<Self> {
        let name = wide(station_name()?);
        // SAFETY: the name ends in NUL.
        let station = unsafe {
            late!(
                USER32,
                OpenWindowStationW(name.as_ptr(), 0, READ_CONTROL | WRITE_DAC)
            )
        }?;
        check((!station.is_null()).into()).map(|()| Self(station))
    }
}

impl AsHandle for Station {
    fn as_handle(&self) -> BorrowedHandle<'_> {
        // SAFETY: a station's handle is a kernel handle, and is open while `self` is borrowed.
        unsafe { BorrowedHandle::borrow_raw(self.0) }
    }
}

impl Drop for Station {
    fn drop(&mut self) {
        // SAFETY: the handle came from `OpenWindowStationW`, and is closed only here.
        let _ = unsafe { late!(USER32, CloseWindowStation(self.0)) };
    }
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
    let name = counted_text(&mut name)?;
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
