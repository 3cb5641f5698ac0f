//! The DACLs of this process and its threads.

use std::mem::offset_of;
use std::os::windows::io::OwnedHandle;
use std::{io, process};

use windows_sys::Wdk::System::SystemInformation::{
    NtQuerySystemInformation, SystemProcessInformation,
};
use windows_sys::Win32::Foundation::ERROR_INVALID_PARAMETER;
use windows_sys::Win32::Storage::FileSystem::{READ_CONTROL, WRITE_DAC};
use windows_sys::Win32::System::Threading::{OpenProcess, OpenThread, PROCESS_ALL_ACCESS};
use windows_sys::Win32::System::WindowsProgramming::{
    SYSTEM_PROCESS_INFORMATION as ProcessEntry, SYSTEM_THREAD_INFORMATION as ThreadEntry,
};

use super::late::{NTDLL, late};
use super::{Buffer, check_status, number_at, own, security, unless};
use crate::plan::{Ace, Dacl, rights};

/// Room for about 10,000 threads.
const USUAL_LIST_SIZE: u32 = 1 << 20;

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

/// ToolHelp makes the same call, and then maps its snapshot anew for each thread of the system.
fn own_threads() -> io::Result<Vec<u32>> {
    let mut room = USUAL_LIST_SIZE;
    loop {
        let (mut list, mut needed) = (Buffer::zeroed(room as usize), 0);
        let (class, start) = (SystemProcessInformation, list.as_mut_ptr());
        // SAFETY: `list` is aligned for the structures of the class, and has `room` bytes.
        let status = unsafe {
            late!(
                NTDLL,
                NtQuerySystemInformation(class, start, room, &mut needed)
            )
        }?;
        if needed <= room {
            check_status(status)?;
            return threads_of(process::id(), list.bytes())
                .ok_or_else(|| io::Error::other("the list of processes lacks this one"));
        }
        // More processes may start before the next try.
        room = needed.saturating_mul(2);
    }
}

/// Reads a chain of `SYSTEM_PROCESS_INFORMATION`, each of which is followed by its threads.
fn threads_of(process: u32, mut list: &[u8]) -> Option<Vec<u32>> {
    // An ID is stored as a handle, whose low half comes first.
    const THREAD_ID: usize = offset_of!(ThreadEntry, ClientId.UniqueThread);
    while number_at(list, offset_of!(ProcessEntry, UniqueProcessId))? != process {
        let next = number_at(list, offset_of!(ProcessEntry, NextEntryOffset))?;
        list = list.get(next as usize..).filter(|_| next != 0)?;
    }
    let count = number_at(list, offset_of!(ProcessEntry, NumberOfThreads))?;
    let threads = list.get(size_of::<ProcessEntry>()..)?;
    (0..count as usize)
        .map(|index| number_at(threads, index * size_of::<ThreadEntry>() + THREAD_ID))
        .collect()
}
