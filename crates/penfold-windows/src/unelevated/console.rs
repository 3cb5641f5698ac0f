//! The console of a command under `windows-unelevated`.

use std::fs::File;
use std::io::{self, PipeWriter};
use std::os::windows::io::OwnedHandle;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use windows_sys::Win32::System::Console::HPCON;

use crate::sys::conpty::Pseudoconsole;
use crate::sys::{console, terminal};

/// Where a command's console calls go.
#[derive(Debug)]
pub(crate) enum Console {
    /// The caller's, which the caller may be reading meanwhile.
    Shared,
    /// The caller's, whose shell reads the keys that are left in it. This counts those discarded.
    HandedOver(AtomicUsize),
    /// One that nobody sees, for a caller that has none. Windows would start the host of a new
    /// console under the restricted token, where it is reported to die with 0xC0000142.
    Unseen {
        console: Pseudoconsole,
        /// The console ends with this pipe.
        _keys: PipeWriter,
    },
}

impl Console {
    /// `streams` are the command's. Each that would fall to an unseen console becomes `NUL`.
    pub fn choose(streams: &mut [Option<OwnedHandle>; 3], foreground: bool) -> io::Result<Self> {
        if !console::is_attached() {
            for stream in streams.iter_mut().filter(|stream| stream.is_none()) {
                *stream = Some(File::options().read(true).write(true).open("NUL")?.into());
            }
            return Self::unseen();
        }
        if foreground {
            console::leave_interrupts_to_the_command()?;
        }
        let is_handed_over = foreground && streams.iter().flatten().any(terminal::is_console);
        Ok(match is_handed_over {
            true => Self::HandedOver(AtomicUsize::new(0)),
            false => Self::Shared,
        })
    }

    fn unseen() -> io::Result<Self> {
        let ((their_keys, keys), (mut screen, their_screen)) = (io::pipe()?, io::pipe()?);
        // A console whose screen is not read stops, and cannot be closed.
        thread::Builder::new().spawn(move || io::copy(&mut screen, &mut io::sink()))?;
        Ok(Self::Unseen {
            console: Pseudoconsole::unseen(their_keys.into(), their_screen.into())?,
            _keys: keys,
        })
    }

    pub fn pseudoconsole(&self) -> Option<HPCON> {
        match self {
            Self::Unseen { console, .. } => Some(console.handle()),
            _ => None,
        }
    }

    /// For when the command's processes have gone. Any of them could have queued a line for the
    /// shell to run unconfined, and such keys look like the user's.
    pub fn take_back(&self) -> io::Result<()> {
        if let Self::HandedOver(discarded) = self {
            discarded.fetch_add(console::discard_input()?, Ordering::Relaxed);
        }
        Ok(())
    }

    pub fn notice(&self) -> Option<String> {
        let Self::HandedOver(discarded) = self else {
            return None;
        };
        let count = discarded.load(Ordering::Relaxed);
        (count > 0).then(|| {
            format!("discarded {count} unread keystrokes, which the command could have queued for your shell")
        })
    }
}
