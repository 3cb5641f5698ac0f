//! For the calls that return their error instead of setting it, and that allocate their answer.

use std::{io, slice};

/// The result of a call that returns zero, or the error itself.
pub fn check_code(code: u32) -> io::Result<()> {
    match code {
        0 => Ok(()),
        _ => Err(io::Error::from_raw_os_error(code.cast_signed())),
    }
}

/// The result of a call that returns an `HRESULT`, of which only the negative ones are errors.
pub fn check_hresult(result: i32) -> io::Result<()> {
    check_code(result.min(0).cast_unsigned())
}

/// `None` for the errors that say that the object is not there.
pub fn unless<T>(result: io::Result<T>, absent: &[u32]) -> io::Result<Option<T>> {
    let is_absent = |code: i32| absent.contains(&code.cast_unsigned());
    match result {
        Err(error) if error.raw_os_error().is_some_and(is_absent) => Ok(None),
        other => other.map(Some),
    }
}

/// The text that a pointer leads to. A null pointer is no text.
///
/// # Safety
/// Any other pointer must lead to UTF-16 that ends in NUL.
pub unsafe fn text_at(start: *const u16) -> String {
    if start.is_null() {
        return String::new();
    }
    // SAFETY: the caller vouches for every unit up to the NUL.
    String::from_utf16_lossy(unsafe {
        let length = (0..).take_while(|index| *start.add(*index) != 0).count();
        slice::from_raw_parts(start, length)
    })
}
