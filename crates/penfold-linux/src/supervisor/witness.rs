//! Tells a signal for the launcher from one for its whole process group.
//!
//! The command is in that group and gets the second kind directly, so passing it on would deliver
//! it twice, and many programs take a second `SIGTERM` as "quit now". A signal does not say which
//! kind it is, but another member of the group has a copy only of the second.

use rustix::process::{self, Pid, Signal};

use super::{Channel, Message};
use crate::sys::signal::SignalSet;

/// Whether this process has its own copy of a signal from the launcher's sender.
pub fn has_copy(number: i32) -> bool {
    SignalSet::of(&[number]).take_pending().is_some()
}

/// Drops the copies so far, as soon as the command's process exists. It may have none of its own.
pub fn drop_copies() {
    while SignalSet::ALL.take_pending().is_some() {}
}

/// The life of the process that stays in the group when the supervisor leaves it.
pub fn run(supervisor: &Channel) -> i32 {
    let _orphaned = process::set_parent_process_death_signal(Some(Signal::KILL));
    // `killall penfold` must not look like a signal to the group.
    let _unnamed = rustix::thread::set_name(c"signal-witness");
    while let Some((Message::Signal(number), _)) = supervisor.receive() {
        supervisor.send(if has_copy(number) {
            Message::Signal(number)
        } else {
            Message::Continued
        });
    }
    0
}

/// Asks the witness. One that has been killed has seen nothing, and one that is kept from
/// answering is killed.
pub fn ask(witness: Pid, channel: &Channel, number: i32) -> bool {
    const ATTEMPTS: u8 = 50;
    channel.send(Message::Signal(number));
    if !(0..ATTEMPTS).any(|_| channel.has_heard_from(witness)) {
        let _ended = process::kill_process(witness, Signal::KILL);
    }
    matches!(channel.receive(), Some((Message::Signal(_), _)))
}
