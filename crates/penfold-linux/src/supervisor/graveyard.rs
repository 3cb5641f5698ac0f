//! Leaving slow clean-up to the kernel.
//!
//! Freeing a namespace, or a removed folder's disk block, happens in whichever process lets go of it
//! last, and the caller waits for the supervisor's end. A descriptor in the queue of a socket that
//! nobody can reach any more is let go by the kernel's garbage collector instead.

use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};

use super::{Channel, Message};

pub struct Graveyard {
    ends: Option<(Channel, Channel)>,
    /// Few enough never to fill the queue.
    room: Range<u8>,
}

impl Graveyard {
    pub fn new() -> Self {
        Self {
            ends: Channel::pair().ok(),
            room: 0..16,
        }
    }

    pub fn add(&mut self, descriptor: BorrowedFd<'_>) {
        if let (Some((entrance, _)), Some(_)) = (&self.ends, self.room.next()) {
            let _freed_here = entrance.send_with(Message::Socket, Some(descriptor));
        }
    }

    /// Leaves it all to the collector. The process must be about to end.
    pub fn bury(self) {
        if let Some((entrance, queue)) = self.ends {
            let _freed_here = entrance.send_with(Message::Socket, Some(queue.as_fd()));
            // The collector starts when a socket closes, and must find the queue unreachable. The
            // entrance closes as this process ends, when it has let go of its own namespaces.
            drop(queue);
            std::mem::forget(entrance);
        }
    }
}
