//! The DACLs of this process and its threads.

use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::{io, process};

use windows_sys::Win32::Foundation::{ERROR_INVALID_PARAMETER, ERROR_NO_MORE_FILES};
use windows_sys::Win32::Storage::FileSystem::{READ_CONTROL, WRITE_DAC};
use windows_sys::Win32::System::Diagnostics::ToolHelp::{
    CreateToolhelp32Snapshot, TH32CS_SNAPTHREAD, THREADENTRY32, Thread32First, Thread32Next,
};
use windows_sys::Win32::System::Threading::{OpenProcess, OpenThread, PROCESS_ALL_ACCESS};

use super::{check, length, own, security, unless};
use crate::plan::{Ace, Dacl, rights};

/// Gives this process and all of its threads a DACL, those that the loader started among them.
pub fn lock_this_process(aces: &[Ace]) -> io::Result<()> {
    // SAFETY: the call takes only numbers, and the handle is new.
    let this = unsafe { own(OpenProcess(READ_CONTROL | WRITE_DAC, 0, process::id())) }?;
    lock(&this, aces)?;
    for id in own_threads()? {
        // SAFETY: the call takes only numbers, and the handle is new.
        let thread = unsafe { own(OpenThread(READ_CONTROL | WRITE_DAC, 0, id)) };
        if let Some(thread) = unless(thread, &[ERROR_INVALID_PARAMETER])? {
            lock(&thread, aces)?;
        }
    }
    Ok(())
}

/// All rights of a process and all of a thread are the same mask.
fn lock(object: &OwnedHandle, aces: &[Ace]) -> io::Result<()> {
    // Windows stores a generic right as the object's own, which would not read back as it was set.
    let specific = |ace: &Ace| match ace.mask {
        rights::GENERIC_ALL => Ace {
            mask: PROCESS_ALL_ACCESS,
            ..ace.clone()
        },
        _ => ace.clone(),
    };
    security::write_dacl(object, &Dacl::new(aces.iter().map(specific).collect()))
}

fn own_threads() -> io::Result<Vec<u32>> {
    // SAFETY: the call takes only numbers, and the handle is new.
    let snapshot = unsafe { own(CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0)) }?;
    let mut threads = Vec::new();
    let mut step: unsafe extern "system" fn(_, _) -> _ = Thread32First;
    loop {
        let mut entry = THREADENTRY32 {
            dwSize: length(size_of::<THREADENTRY32>())?,
            ..THREADENTRY32::default()
        };
        // SAFETY: the snapshot is open, and `entry` is writable and states its size.
        let result = check(unsafe { step(snapshot.as_raw_handle(), &raw mut entry) });
        if unless(result, &[ERROR_NO_MORE_FILES])?.is_none() {
            return Ok(threads);
        } else if entry.th32OwnerProcessID == process::id() {
            threads.push(entry.th32ThreadID);
        }
        step = Thread32Next;
    }
}
