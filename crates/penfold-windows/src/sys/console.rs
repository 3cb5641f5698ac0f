//! The console of this process.

use std::io;

use windows_sys::Win32::System::Console::{
    CTRL_BREAK_EVENT, CTRL_C_EVENT, GetConsoleCP, SetConsoleCtrlHandler,
};
use windows_sys::core::BOOL;

use super::check;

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
