//! Which names change below a folder.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::mem::offset_of;
use std::os::windows::ffi::OsStringExt;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::path::{Path, PathBuf};
use std::ptr::{self, NonNull};

use windows_sys::Win32::Foundation::{ERROR_IO_INCOMPLETE, ERROR_NOTIFY_ENUM_DIR};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_ACTION_REMOVED, FILE_ACTION_RENAMED_OLD_NAME, FILE_FLAG_BACKUP_SEMANTICS,
    FILE_FLAG_OPEN_REPARSE_POINT, FILE_FLAG_OVERLAPPED, FILE_LIST_DIRECTORY,
    FILE_NOTIFY_CHANGE_DIR_NAME, FILE_NOTIFY_CHANGE_FILE_NAME, FILE_NOTIFY_CHANGE_SECURITY,
    FILE_NOTIFY_INFORMATION, ReadDirectoryChangesW,
};
use windows_sys::Win32::System::IO::{CancelIoEx, GetOverlappedResult, OVERLAPPED};
use windows_sys::Win32::System::Threading::CreateEventW;

use super::{Buffer, check, number_at, own, units_of, unless};

/// Room for some thousands of changes. `ReadDirectoryChangesW` keeps as much again between two calls.
const ROOM: u32 = 512 * 1024;

/// One change, by its path from the watched folder.
#[derive(Debug)]
pub enum Change {
    /// A name has appeared, or its object's descriptor has changed.
    Came(PathBuf),
    /// A name has gone.
    Went(PathBuf),
    /// There were too many to tell.
    Lost,
}

/// A standing request for changes. Windows cancels it when its thread ends, so it is not `Send`.
pub struct Changes {
    folder: File,
    /// Windows writes to this and to the buffer while a request is pending.
    request: NonNull<OVERLAPPED>,
    buffer: Buffer,
    is_pending: bool,
    _event: OwnedHandle,
}

impl Changes {
    /// Starts to watch a tree, following no link at its path.
    pub fn watch(path: &Path) -> io::Result<Self> {
        let flags = FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT;
        let folder = File::options()
            .access_mode(FILE_LIST_DIRECTORY)
            .custom_flags(flags | FILE_FLAG_OVERLAPPED)
            .open(path)?;
        // SAFETY: both pointers may be null, and the handle is new.
        let event = unsafe { own(CreateEventW(ptr::null(), 1, 0, ptr::null())) }?;
        let request = Box::new(OVERLAPPED {
            hEvent: event.as_raw_handle(),
            ..OVERLAPPED::default()
        });
        let mut this = Self {
            folder,
            request: Box::leak(request).into(),
            buffer: Buffer::zeroed(ROOM as usize),
            is_pending: false,
            _event: event,
        };
        this.ask().map(|()| this)
    }

    /// Hands over the changes so far, in their order, and waits for none.
    pub fn drain(&mut self, mut take: impl FnMut(Change)) -> io::Result<()> {
        while let Some(size) = unless(self.result(false), &[ERROR_IO_INCOMPLETE])? {
            self.is_pending = false;
            let records = self.buffer.bytes().get(..size);
            if records.and_then(|all| read(all, &mut take)).is_none() {
                take(Change::Lost);
            }
            self.ask()?;
        }
        Ok(())
    }

    fn ask(&mut self) -> io::Result<()> {
        let kinds = FILE_NOTIFY_CHANGE_FILE_NAME
            | FILE_NOTIFY_CHANGE_DIR_NAME
            | FILE_NOTIFY_CHANGE_SECURITY;
        // SAFETY: no request is pending, and the buffer is aligned and has `ROOM` bytes. It and the
        // request lie on the heap, are not touched until the request has ended, and outlive it.
        check(unsafe {
            ReadDirectoryChangesW(
                self.folder.as_raw_handle(),
                self.buffer.as_mut_ptr(),
                ROOM,
                1,
                kinds,
                ptr::null_mut(),
                self.request.as_ptr(),
                None,
            )
        })?;
        self.is_pending = true;
        Ok(())
    }

    /// How many bytes the request has brought. After an overflow there are none.
    fn result(&self, waits: bool) -> io::Result<usize> {
        let (folder, mut size) = (self.folder.as_raw_handle(), 0);
        // SAFETY: the request was made on this handle, and `size` is writable.
        let ended = check(unsafe {
            GetOverlappedResult(folder, self.request.as_ptr(), &mut size, waits.into())
        });
        Ok(unless(ended, &[ERROR_NOTIFY_ENUM_DIR])?.map_or(0, |()| size as usize))
    }
}

impl Drop for Changes {
    fn drop(&mut self) {
        if self.is_pending {
            // SAFETY: the handle is open. The call fails only if the request has ended already.
            unsafe { CancelIoEx(self.folder.as_raw_handle(), self.request.as_ptr()) };
            let _ = self.result(true);
        }
        // SAFETY: the pointer came from a box, and Windows has done with it.
        drop(unsafe { Box::from_raw(self.request.as_ptr()) });
    }
}

/// Reads a chain of `FILE_NOTIFY_INFORMATION`.
fn read(mut bytes: &[u8], take: &mut impl FnMut(Change)) -> Option<()> {
    loop {
        let number_at = |offset| number_at(bytes, offset);
        let size = number_at(offset_of!(FILE_NOTIFY_INFORMATION, FileNameLength))?;
        let name = bytes.get(offset_of!(FILE_NOTIFY_INFORMATION, FileName)..)?;
        let path = OsString::from_wide(&units_of(name.get(..size as usize)?)).into();
        take(
            match number_at(offset_of!(FILE_NOTIFY_INFORMATION, Action))? {
                FILE_ACTION_REMOVED | FILE_ACTION_RENAMED_OLD_NAME => Change::Went(path),
                _ => Change::Came(path),
            },
        );
        match number_at(offset_of!(FILE_NOTIFY_INFORMATION, NextEntryOffset))? {
            0 => return Some(()),
            next => bytes = bytes.get(next as usize..)?,
        }
    }
}
