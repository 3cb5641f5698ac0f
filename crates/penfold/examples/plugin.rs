//! The library inside a shared object, for a program in another language:
//!
//! ```python
//! ctypes.CDLL("target/debug/examples/libplugin.so").run_confined(b"touch made ../refused")
//! ```

use penfold::Command;

/// Returns the status that `penfold run -c` would exit with.
fn run(script: &str) -> u32 {
    match Command::shell(script).status() {
        Ok(outcome) => outcome.exit.code(),
        Err(error) => {
            eprintln!("plugin: {error}");
            error.exit_code().into()
        }
    }
}

#[allow(unsafe_code)]
mod sys {
    use std::ffi::{CStr, c_char};

    /// # Safety
    /// `script` must be a C string.
    #[unsafe(no_mangle)]
    unsafe extern "C" fn run_confined(script: *const c_char) -> u32 {
        // SAFETY: the caller vouches for it.
        super::run(&unsafe { CStr::from_ptr(script) }.to_string_lossy())
    }
}
