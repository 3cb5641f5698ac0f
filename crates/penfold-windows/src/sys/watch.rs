//! Waiting for names in folders to change.

use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::path::Path;
use std::time::Duration;
use std::{io, ptr};

use windows_sys::Win32::Foundation::{
    HANDLE, INVALID_HANDLE_VALUE, MAX_PATH, WAIT_FAILED, WAIT_OBJECT_0,
};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_NOTIFY_CHANGE_DIR_NAME, FILE_NOTIFY_CHANGE_FILE_NAME, FindCloseChangeNotification,
    FindFirstChangeNotificationW, FindNextChangeNotification,
};
use windows_sys::Win32::System::Threading::{CreateEventW, SetEvent, WaitForMultipleObjects};

use super::{check, length, milliseconds, own, wide};

/// A flag that stays raised.
#[derive(Debug)]
pub struct Event(OwnedHandle);

impl Event {
    /// A flag that is not raised.
    pub fn new() -> io::Result<Self> {
        // SAFETY: both pointers may be null, and the handle is new.
        unsafe { own(CreateEventW(ptr::null(), 1, 0, ptr::null())) }.map(Self)
    }

    /// Raises it.
    pub fn raise(&self) -> io::Result<()> {
        // SAFETY: the handle is an open event.
        check(unsafe { SetEvent(self.0.as_raw_handle()) })
    }

    /// Waits for this flag, a change in one of the folders, or the timeout. Says if it was the flag.
    pub fn wait_with(&self, watches: &[FolderWatch], timeout: Duration) -> io::Result<bool> {
        let mut handles = vec![self.0.as_raw_handle()];
        handles.extend(watches.iter().map(|watch| watch.0));
        let count = length(handles.len())?;
        // SAFETY: there are `count` handles, each borrowed from its owner.
        let reason = unsafe {
            WaitForMultipleObjects(count, handles.as_ptr(), 0, milliseconds(Some(timeout)))
        };
        check((reason != WAIT_FAILED).into())?;
        if let Some(watch) = (reason as usize)
            .checked_sub(1)
            .and_then(|index| watches.get(index))
        {
            // SAFETY: the handle is an open change notification that has been signalled.
            check(unsafe { FindNextChangeNotification(watch.0) })?;
        }
        Ok(reason == WAIT_OBJECT_0)
    }
}

/// Signals when a name directly in a folder appears, changes or goes.
#[derive(Debug)]
pub struct FolderWatch(HANDLE);

// SAFETY: a change notification is a kernel handle, which any thread may wait on or close.
unsafe impl Send for FolderWatch {}

impl FolderWatch {
    /// One wait takes 64 handles, and [`Event::wait_with`] needs one for the event.
    pub const MOST: usize = 63;

    /// Starts to watch.
    pub fn new(folder: &Path) -> io::Result<Self> {
        // Only the `\\?\` form may pass `MAX_PATH` on every machine.
        let is_long = folder.as_os_str().len() >= MAX_PATH as usize - 1;
        let verbatim = is_long.then(|| folder.canonicalize()).transpose()?;
        let (folder, names) = (
            wide(verbatim.as_deref().unwrap_or(folder)),
            FILE_NOTIFY_CHANGE_FILE_NAME | FILE_NOTIFY_CHANGE_DIR_NAME,
        );
        // SAFETY: the path ends in NUL.
        let handle = unsafe { FindFirstChangeNotificationW(folder.as_ptr(), 0, names) };
        check((handle != INVALID_HANDLE_VALUE).into())?;
        Ok(Self(handle))
    }
}

impl Drop for FolderWatch {
    fn drop(&mut self) {
        // SAFETY: the handle came from `FindFirstChangeNotificationW`, and is closed only here.
        unsafe { FindCloseChangeNotification(self.0) };
    }
}
