//! Putting a finished draft in the place of a state file that others read without a lock.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::Duration;
use std::{fs, thread};

const PAUSE: Duration = Duration::from_millis(5);
/// Only Windows refuses to replace a file while a reader or a virus scanner has it open.
const RETRIES: u32 = if cfg!(windows) { 1000 } else { 0 };

/// Renames `draft` over `path`. On Windows, waits some five seconds for readers to close it.
pub fn replace_file(draft: &Path, path: &Path) -> io::Result<()> {
    outlast_readers(RETRIES, || fs::rename(draft, path))
}

fn outlast_readers(retries: u32, mut step: impl FnMut() -> io::Result<()>) -> io::Result<()> {
    const ERROR_SHARING_VIOLATION: i32 = 32;
    let in_use = |error: &io::Error| {
        error.kind() == ErrorKind::PermissionDenied
            || error.raw_os_error() == Some(ERROR_SHARING_VIOLATION)
    };
    for _ in 0..retries {
        match step() {
            Err(error) if in_use(&error) => thread::sleep(PAUSE),
            outcome => return outcome,
        }
    }
    step()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tries_until_settled(kind: ErrorKind, failures: u32) -> (bool, u32) {
        let mut tries = 0;
        let outcome = outlast_readers(3, || {
            tries += 1;
            if tries > failures {
                Ok(())
            } else {
                Err(kind.into())
            }
        });
        (outcome.is_ok(), tries)
    }

    #[test]
    fn only_a_file_in_use_is_waited_for_and_not_for_ever() {
        let in_use = ErrorKind::PermissionDenied;
        assert_eq!(tries_until_settled(in_use, 2), (true, 3));
        assert_eq!(tries_until_settled(in_use, 9), (false, 4));
        assert_eq!(tries_until_settled(ErrorKind::NotFound, 9), (false, 1));
    }
}
