//! Carries the caller's streams to a command in another logon session.
//!
//! A pipe or a file is handed over as it is. A console cannot be, so its contents are relayed.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::windows::io::OwnedHandle;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use penfold_core::Stream;

use super::remote::{Orders, Runner};
use crate::protocol::{Order, Size, Terminal};
use crate::session::command;
use crate::sys::logon::give;
use crate::sys::terminal::{self, RawConsole};

/// How often the terminal's size is looked at.
const GLANCE: Duration = Duration::from_millis(50);
/// How long the last output may take to arrive.
const PATIENCE: Duration = Duration::from_secs(5);
/// A pseudoconsole asks the terminal for Win32 key records and focus events, and may leave them on.
const RESET_MODES: &[u8] = b"\x1b[?9001l\x1b[?1004l";

/// The handles in the runner, and the threads that serve them.
#[derive(Debug, Default)]
pub(super) struct Streams {
    pub handles: [Option<u32>; 3],
    pub terminal: Option<Terminal>,
    outputs: Vec<JoinHandle<io::Result<()>>>,
    keyboard: Option<Keyboard>,
}

#[derive(Debug)]
struct Keyboard {
    stop: Arc<AtomicBool>,
    thread: JoinHandle<io::Result<()>>,
    console: Arc<RawConsole>,
}

impl Streams {
    /// Only a `foreground` caller's console is read from, or has its modes changed.
    pub fn connect(streams: [Stream; 3], foreground: bool, runner: &Runner) -> io::Result<Self> {
        let shows_our_screen = foreground && matches!(streams[1], Stream::Inherit);
        let handles = command::handles(streams);
        let is_console = |index: usize| handles[index].as_ref().is_some_and(terminal::is_console);
        // Where no question could be seen, the keys are meant for the caller, such as an agent.
        let takes_keys = foreground && (is_console(1) || is_console(2));
        let mut this = Self::default();
        if shows_our_screen && is_console(1) {
            this.relay_terminal(runner)?;
        }
        for (index, handle) in handles.into_iter().enumerate() {
            let is_input = index == 0;
            let handle = match handle {
                Some(handle) if !terminal::is_console(&handle) => handle,
                Some(_) if this.terminal.is_some() => continue,
                Some(console) if !is_input => this.relay_output(console.into())?,
                Some(console) if takes_keys => relay_lines(console.into())?,
                _ => File::options()
                    .read(is_input)
                    .write(!is_input)
                    .open("NUL")?
                    .into(),
            };
            this.handles[index] = Some(give(&runner.process, handle)?);
        }
        Ok(this)
    }

    /// Whether a thread carries output, which is complete only when the runner has gone.
    pub fn is_relayed(&self) -> bool {
        !self.outputs.is_empty()
    }

    fn relay_output(&mut self, to: File) -> io::Result<OwnedHandle> {
        let (ours, theirs) = io::pipe()?;
        self.outputs
            .push(thread::Builder::new().spawn(move || pump(ours, to))?);
        Ok(theirs.into())
    }

    fn relay_terminal(&mut self, runner: &Runner) -> io::Result<()> {
        let console = Arc::new(RawConsole::open()?);
        let ((their_keys, keys), (screen, their_screen)) = (io::pipe()?, io::pipe()?);
        let size = console.size()?;
        self.terminal = Some(Terminal {
            input: give(&runner.process, their_keys)?,
            output: give(&runner.process, their_screen)?,
            size,
        });
        self.outputs
            .push(thread::Builder::new().spawn(move || show(screen))?);
        let stop = Arc::new(AtomicBool::new(false));
        let (read, stopped, orders) = (
            Arc::clone(&console),
            Arc::clone(&stop),
            runner.orders.clone(),
        );
        let thread = thread::Builder::new()
            .spawn(move || relay_keys(&read, keys, size, &orders, &stopped))?;
        self.keyboard = Some(Keyboard {
            stop,
            thread,
            console,
        });
        Ok(())
    }
}

impl Drop for Streams {
    /// The runner has gone by now, so the output pipes are at their end.
    fn drop(&mut self) {
        let start = Instant::now();
        while !self.outputs.iter().all(JoinHandle::is_finished) && start.elapsed() < PATIENCE {
            thread::sleep(Duration::from_millis(1));
        }
        if let Some(Keyboard {
            stop,
            thread,
            console,
        }) = self.keyboard.take()
        {
            stop.store(true, Ordering::Relaxed);
            // Its failure no longer matters, since no more keys are wanted.
            let _ = thread.join();
            drop(console);
        }
    }
}

/// Shows each piece at once, as a prompt with no line end needs.
fn pump(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut piece = [0; 16 * 1024];
    loop {
        match from.read(&mut piece)? {
            0 => return Ok(()),
            count => to.write_all(&piece[..count]).and_then(|()| to.flush())?,
        }
    }
}

/// A pseudoconsole writes UTF-8, which standard output converts for a console.
fn show(screen: PipeReader) -> io::Result<()> {
    pump(screen.chain(RESET_MODES), io::stdout())
}

/// The thread may be waiting for a line when the command ends, and then ends with the process.
fn relay_lines(console: File) -> io::Result<OwnedHandle> {
    let (theirs, ours) = io::pipe()?;
    thread::Builder::new().spawn(move || pump(console, ours))?;
    Ok(theirs.into())
}

/// Ctrl-C travels as a key, which the pseudoconsole turns into the signal.
fn relay_keys(
    console: &RawConsole,
    mut keys: PipeWriter,
    mut size: Size,
    orders: &Orders,
    stop: &AtomicBool,
) -> io::Result<()> {
    let mut typed = Vec::new();
    while !stop.load(Ordering::Relaxed) {
        typed.extend(console.keys(GLANCE)?);
        let first_half = typed.pop_if(|unit| (0xD800..0xDC00).contains(unit));
        if !typed.is_empty() {
            keys.write_all(String::from_utf16_lossy(&typed).as_bytes())?;
        }
        typed = Vec::from_iter(first_half);
        let now = console.size()?;
        if now != size && orders.send(&Order::Resize(now)).is_ok() {
            size = now;
        }
    }
    Ok(())
}
