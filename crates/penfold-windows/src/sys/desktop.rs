//! Desktops. Windows on a shared one can send each other messages with no access check.
//!
//! See the note in <https://learn.microsoft.com/windows/win32/secauthz/restricted-tokens>.

use std::hash::{BuildHasher, RandomState};
use std::{io, panic, process, ptr, thread};

use windows_sys::Win32::Foundation::GENERIC_ALL;
use windows_sys::Win32::Security::SECURITY_ATTRIBUTES;
use windows_sys::Win32::System::StationsAndDesktops::{
    CloseDesktop, CreateDesktopW, GetProcessWindowStation, GetUserObjectInformationW, HDESK,
    UOI_NAME,
};

use super::late::{USER32, late};
use super::{Buffer, check, length, security, units_of, wide};
use crate::plan::Dacl;

/// A desktop that is never shown, in the window station of this process.
#[derive(Debug)]
pub struct Desktop {
    handle: HDESK,
    name: String,
}

// SAFETY: a desktop handle belongs to the process, so any of its threads may close it.
unsafe impl Send for Desktop {}
// SAFETY: a shared reference gives only the name.
unsafe impl Sync for Desktop {}

impl Desktop {
    /// Makes a desktop. Its DACL must grant the caller and the command all rights.
    pub fn create(dacl: &Dacl) -> io::Result<Self> {
        // `CreateDesktopW` may move the creating thread to the new desktop, so that is not the caller's.
        thread::scope(|scope| {
            let creator = thread::Builder::new().spawn_scoped(scope, || Self::create_here(dacl))?;
            creator
                .join()
                .unwrap_or_else(|payload| panic::resume_unwind(payload))
        })
    }

    fn create_here(dacl: &Dacl) -> io::Result<Self> {
        // `CreateDesktopW` opens a desktop that has the name already, so it must not be guessable.
        let own_name = format!(
            "penfold-{:016x}",
            RandomState::new().hash_one(process::id())
        );
        let name = format!(r"{}\{own_name}", station_name()?);
        let (own_name, descriptor) = (wide(own_name), security::descriptor(dacl)?);
        let attributes = SECURITY_ATTRIBUTES {
            nLength: length(size_of::<SECURITY_ATTRIBUTES>())?,
            lpSecurityDescriptor: descriptor.as_input(),
            bInheritHandle: 0,
        };
        // SAFETY: the name ends in NUL, the reserved pointers are null, and the descriptor is alive.
        let handle = unsafe {
            late!(
                USER32,
                CreateDesktopW(
                    own_name.as_ptr(),
                    ptr::null(),
                    ptr::null(),
                    0,
                    GENERIC_ALL,
                    &attributes,
                )
            )
        }?;
        check((!handle.is_null()).into())?;
        Ok(Self { handle, name })
    }

    /// `STATION\DESKTOP`, as a new process is told it.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl Drop for Desktop {
    fn drop(&mut self) {
        // SAFETY: the handle came from `CreateDesktopW`, and is closed only here.
        let _ = unsafe { late!(USER32, CloseDesktop(self.handle)) };
    }
}

/// A service or an ssh session has a station other than `WinSta0`.
pub(super) fn station_name() -> io::Result<String> {
    // SAFETY: the call takes nothing, and its handle must not be closed.
    let station = unsafe { late!(USER32, GetProcessWindowStation()) }?;
    check((!station.is_null()).into())?;
    let name = Buffer::filled_by(|buffer, size, needed| {
        // SAFETY: the station's handle lasts as long as the process, and `buffer` has `size` bytes.
        unsafe {
            late!(
                USER32,
                GetUserObjectInformationW(station, UOI_NAME, buffer, size, needed)
            )
        }
        .unwrap_or(0)
    })?;
    let units = units_of(name.bytes()).into_iter();
    let units: Vec<u16> = units.take_while(|unit| *unit != 0).collect();
    String::from_utf16(&units).map_err(io::Error::other)
}
