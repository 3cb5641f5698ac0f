//! The console of this process.

use std::fs::File;
use std::io;
use std::os::windows::io::AsRawHandle;

use windows_sys::Win32::System::Console::{
    CTRL_BREAK_EVENT, CTRL_C_EVENT, FlushConsoleInputBuffer, GetConsoleCP, INPUT_RECORD, KEY_EVENT,
    PeekConsoleInputW, SetConsoleCtrlHandler,
};
use windows_sys::core::BOOL;

use super::{check, length};

/// Whether this process has a console.
pub fn is_attached() -> bool {
    // SAFETY: the call takes nothing, and returns zero without a console.
    unsafe { GetConsoleCP() != 0 }
}

/// Keeps this process alive through Ctrl-C and Ctrl-Break, which the console also sends to the
/// command. Unlike the flag that ignores Ctrl-C, a handler is not inherited.
pub fn leave_interrupts_to_the_command() -> io::Result<()> {
    extern "system" fn handler(event: u32) -> BOOL {
        matches!(event, CTRL_C_EVENT | CTRL_BREAK_EVENT).into()
    }
    // SAFETY: the handler touches no state, and lives as long as the program.
    check(unsafe { SetConsoleCtrlHandler(Some(handler), 1) })
}

/// Empties the console's input, and returns how many key presses were among its first records.
pub fn discard_input() -> io::Result<usize> {
    let keyboard = File::options().read(true).write(true).open("CONIN$")?;
    let (mut records, mut count) = (vec![INPUT_RECORD::default(); 1024], 0);
    let (handle, room) = (keyboard.as_raw_handle(), length(records.len())?);
    // SAFETY: the handle is open for reading, and `records` has room for `room` of them.
    check(unsafe { PeekConsoleInputW(handle, records.as_mut_ptr(), room, &mut count) })?;
    // SAFETY: the handle is open for writing.
    check(unsafe { FlushConsoleInputBuffer(handle) })?;
    let is_a_press = |record: &&INPUT_RECORD| {
        // SAFETY: the type says that the event is a key's.
        u32::from(record.EventType) == KEY_EVENT && unsafe { record.Event.KeyEvent.bKeyDown } != 0
    };
    Ok(records
        .iter()
        .take(count as usize)
        .filter(is_a_press)
        .count())
}
