//! The launcher's side of a console: its keys, its size and its Ctrl-C.

use std::fs::File;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use std::{io, iter, ptr};

use windows_sys::Win32::Foundation::{WAIT_FAILED, WAIT_TIMEOUT};
use windows_sys::Win32::Storage::FileSystem::{FILE_TYPE_CHAR, GetFileType};
use windows_sys::Win32::System::Console::{
    CONSOLE_SCREEN_BUFFER_INFO, CTRL_BREAK_EVENT, CTRL_C_EVENT, DISABLE_NEWLINE_AUTO_RETURN,
    ENABLE_ECHO_INPUT, ENABLE_LINE_INPUT, ENABLE_PROCESSED_INPUT, ENABLE_PROCESSED_OUTPUT,
    ENABLE_VIRTUAL_TERMINAL_INPUT, ENABLE_VIRTUAL_TERMINAL_PROCESSING, GetConsoleMode,
    GetConsoleScreenBufferInfo, INPUT_RECORD, KEY_EVENT, ReadConsoleInputW, SetConsoleCtrlHandler,
    SetConsoleMode, WriteConsoleW,
};
use windows_sys::Win32::System::Threading::WaitForSingleObject;
use windows_sys::core::BOOL;

use super::{check, length, milliseconds};
use crate::protocol::{Signal, Size};

/// Whether a handle is a console's, which means nothing in a process that is not attached to it.
/// `IsTerminal` would also take the pipes of Git Bash's terminal.
pub fn is_console(handle: &OwnedHandle) -> bool {
    let (handle, mut mode, nothing) = (handle.as_raw_handle(), 0, [0]);
    // Only a handle that can read has a mode, and only a console's takes the other call.
    // SAFETY: the handle is borrowed, `mode` is writable, and no character is read from `nothing`.
    unsafe {
        GetFileType(handle) == FILE_TYPE_CHAR
            && (GetConsoleMode(handle, &mut mode) != 0
                || WriteConsoleW(handle, nothing.as_ptr(), 0, &mut mode, ptr::null()) != 0)
    }
}

/// One half of the console, which gets its old mode back when this is dropped.
#[derive(Debug)]
struct ConsoleMode {
    file: File,
    mode: u32,
}

impl ConsoleMode {
    fn open(name: &str, set: u32, clear: u32) -> io::Result<Self> {
        let (file, mut mode) = (File::options().read(true).write(true).open(name)?, 0);
        // SAFETY: the handle is open, and `mode` is writable.
        check(unsafe { GetConsoleMode(file.as_raw_handle(), &mut mode) })?;
        // SAFETY: the handle is open.
        check(unsafe { SetConsoleMode(file.as_raw_handle(), mode & !clear | set) })?;
        Ok(Self { file, mode })
    }
}

impl Drop for ConsoleMode {
    fn drop(&mut self) {
        // SAFETY: the handle is open until the fields are dropped.
        unsafe { SetConsoleMode(self.file.as_raw_handle(), self.mode) };
    }
}

/// This process's console, set to pass keys and escape sequences through untouched.
#[derive(Debug)]
pub struct RawConsole {
    keyboard: ConsoleMode,
    screen: ConsoleMode,
}

impl RawConsole {
    /// Takes the console over, until this is dropped.
    pub fn open() -> io::Result<Self> {
        let cooked = ENABLE_ECHO_INPUT | ENABLE_LINE_INPUT | ENABLE_PROCESSED_INPUT;
        let sequences = ENABLE_PROCESSED_OUTPUT
            | ENABLE_VIRTUAL_TERMINAL_PROCESSING
            | DISABLE_NEWLINE_AUTO_RETURN;
        Ok(Self {
            keyboard: ConsoleMode::open("CONIN$", ENABLE_VIRTUAL_TERMINAL_INPUT, cooked)?,
            screen: ConsoleMode::open("CONOUT$", sequences, 0)?,
        })
    }

    /// The size of the window.
    pub fn size(&self) -> io::Result<Size> {
        let mut info = CONSOLE_SCREEN_BUFFER_INFO::default();
        // SAFETY: the handle is open for reading, and `info` is writable.
        check(unsafe { GetConsoleScreenBufferInfo(self.screen.file.as_raw_handle(), &mut info) })?;
        Ok(Size {
            columns: info.srWindow.Right - info.srWindow.Left + 1,
            rows: info.srWindow.Bottom - info.srWindow.Top + 1,
        })
    }

    /// What is typed within a time, in UTF-16.
    pub fn keys(&self, within: Duration) -> io::Result<Vec<u16>> {
        let keyboard = self.keyboard.file.as_raw_handle();
        // SAFETY: the handle is open, and is signalled while input is waiting.
        let reason = unsafe { WaitForSingleObject(keyboard, milliseconds(Some(within))) };
        check((reason != WAIT_FAILED).into())?;
        if reason == WAIT_TIMEOUT {
            return Ok(Vec::new());
        }
        let (mut records, mut count) = ([INPUT_RECORD::default(); 256], 0);
        let room = length(records.len())?;
        // SAFETY: the handle is open for reading, and `records` has room for `room` of them.
        check(unsafe { ReadConsoleInputW(keyboard, records.as_mut_ptr(), room, &mut count) })?;
        let records = records.iter().take(count as usize);
        let keys = records.filter(|record| u32::from(record.EventType) == KEY_EVENT);
        // SAFETY: the type says that the event is a key's, and the wide call fills in the wide character.
        let typed = keys.map(|key| unsafe {
            let key = key.Event.KeyEvent;
            (key.bKeyDown, key.uChar.UnicodeChar, key.wRepeatCount)
        });
        Ok(typed
            .filter(|(down, unit, _)| *down != 0 && *unit != 0)
            .flat_map(|(_, unit, count)| iter::repeat_n(unit, count.max(1).into()))
            .collect())
    }
}

type Forward = Box<dyn Fn(Signal) -> bool + Send>;

static FORWARD: Mutex<Option<Forward>> = Mutex::new(None);

/// Hands this process's Ctrl-C and Ctrl-Break to `forward`. Once that returns `false`, they end
/// the process again.
pub fn forward_signals(forward: impl Fn(Signal) -> bool + Send + 'static) -> io::Result<()> {
    extern "system" fn handler(event: u32) -> BOOL {
        let signal = match event {
            CTRL_C_EVENT => Signal::Interrupt,
            CTRL_BREAK_EVENT => Signal::Break,
            _ => return 0,
        };
        let forward = FORWARD.lock().unwrap_or_else(PoisonError::into_inner);
        forward
            .as_ref()
            .is_some_and(|forward| forward(signal))
            .into()
    }
    let mut current = FORWARD.lock().unwrap_or_else(PoisonError::into_inner);
    match current.replace(Box::new(forward)) {
        Some(_) => Ok(()),
        // SAFETY: the handler uses only a static, and lives as long as the program.
        None => check(unsafe { SetConsoleCtrlHandler(Some(handler), 1) }),
    }
}
