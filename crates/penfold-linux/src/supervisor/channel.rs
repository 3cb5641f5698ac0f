//! The messages between the launcher and the run. Nothing here allocates.

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use penfold_core::Exit;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, Result, retry_on_intr};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType,
};
use rustix::process::{self, Pid, Signal};

use crate::sys::Inherited;

macro_rules! steps {
    ($($name:ident => $words:literal,)*) => {
        /// A step of setting up that can fail.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Step { $($name,)* }

        impl Step {
            const ALL: &[Self] = &[$(Self::$name,)*];

            pub fn words(self) -> &'static str {
                match self { $(Self::$name => $words,)* }
            }
        }
    };
}

steps! {
    Process => "start the command's process",
    UserNamespace => "set up a user namespace",
    Tree => "mount the file system read-only",
    Proc => "mount a fresh /proc",
    Scratch => "mount the run's own /dev",
    Overlay => "mount an overlay",
    Placeholder => "put a placeholder at",
    Mount => "mount",
    Identity => "recognise",
    Pin => "pin the folder",
    Network => "set up the run's network",
    Terminal => "give the terminal to the command",
    Privileges => "drop privileges",
    Directory => "start in",
    Streams => "open the protected file on a standard stream again",
    Landlock => "apply Landlock",
    Seccomp => "apply the seccomp filter",
    Search => "find the program",
    Exec => "execute the program",
}

/// A failed step, and the place in its list of the mount or folder that it concerned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Failure {
    pub step: Step,
    pub index: usize,
    pub errno: Errno,
}

impl Step {
    pub fn failed(self) -> impl Fn(Errno) -> Failure {
        self.failed_at(0)
    }

    pub fn failed_at(self, index: usize) -> impl Fn(Errno) -> Failure {
        move |errno| Failure {
            step: self,
            index,
            errno,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Message {
    // From the run.
    Failed(Failure),
    /// The next of the sockets that were asked for. It has no descriptor if it could not be made.
    Socket,
    /// The seccomp listener.
    Observer,
    /// Either way: the sender is ready.
    Started,
    Stopped(i32),
    Continued,
    Exited(Exit),
    // From the launcher.
    /// Sent back when it is done.
    StopTracing,
    Signal(i32),
    Resume {
        takes_terminal: bool,
    },
    Kill,
    WantSocket {
        is_ipv6: bool,
    },
}

impl Message {
    fn encode(self) -> [i32; 4] {
        match self {
            Self::Failed(Failure { step, index, errno }) => [
                0,
                step as i32,
                i32::try_from(index).unwrap_or(0),
                errno.raw_os_error(),
            ],
            Self::Socket => [1, 0, 0, 0],
            Self::Observer => [2, 0, 0, 0],
            Self::Started => [3, 0, 0, 0],
            Self::Stopped(signal) => [4, signal, 0, 0],
            Self::Continued => [5, 0, 0, 0],
            Self::Exited(Exit::Code(code)) => [6, code.cast_signed(), 0, 0],
            Self::Exited(Exit::Signal(signal)) => [7, signal.cast_signed(), 0, 0],
            Self::Exited(Exit::TimedOut) => [8, 0, 0, 0],
            Self::Signal(signal) => [9, signal, 0, 0],
            Self::Resume { takes_terminal } => [10, takes_terminal.into(), 0, 0],
            Self::Kill => [11, 0, 0, 0],
            Self::StopTracing => [13, 0, 0, 0],
            Self::WantSocket { is_ipv6 } => [12, is_ipv6.into(), 0, 0],
        }
    }

    fn decode([tag, value, index, errno]: [i32; 4]) -> Option<Self> {
        Some(match tag {
            0 => Self::Failed(Failure {
                step: *Step::ALL.get(usize::try_from(value).ok()?)?,
                index: usize::try_from(index).ok()?,
                errno: Errno::from_raw_os_error(errno),
            }),
            1 => Self::Socket,
            2 => Self::Observer,
            3 => Self::Started,
            4 => Self::Stopped(value),
            5 => Self::Continued,
            6 => Self::Exited(Exit::Code(value.cast_unsigned())),
            7 => Self::Exited(Exit::Signal(value.cast_unsigned())),
            8 => Self::Exited(Exit::TimedOut),
            9 => Self::Signal(value),
            10 => Self::Resume {
                takes_terminal: value != 0,
            },
            11 => Self::Kill,
            12 => Self::WantSocket {
                is_ipv6: value != 0,
            },
            13 => Self::StopTracing,
            _ => return None,
        })
    }
}

/// One end of a socket pair.
#[derive(Debug)]
pub struct Channel<F = OwnedFd>(F);

impl Channel {
    pub fn pair() -> Result<(Self, Self)> {
        let (one, other) = net::socketpair(
            AddressFamily::UNIX,
            SocketType::SEQPACKET,
            SocketFlags::CLOEXEC,
            None,
        )?;
        Ok((Self(one), Self(other)))
    }

    /// This end, for the process that is about to inherit it.
    pub fn inherited(&self) -> Channel<Inherited> {
        Channel(Inherited::from_open(self))
    }
}

impl<F: AsFd> Channel<F> {
    /// Sends a message. If the other end has gone, whoever waits on this one finds that out.
    pub fn send(&self, message: Message) {
        let _gone = self.send_with(message, None);
    }

    /// The same with a descriptor. That fails when the user has too many in flight.
    pub fn send_with(&self, message: Message, descriptor: Option<BorrowedFd<'_>>) -> Result<()> {
        let bytes = message.encode().map(i32::to_ne_bytes);
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if descriptor.is_some() {
            control.push(SendAncillaryMessage::ScmRights(descriptor.as_slice()));
        }
        let data = [IoSlice::new(bytes.as_flattened())];
        match retry_on_intr(|| net::sendmsg(&self.0, &data, &mut control, SendFlags::NOSIGNAL)) {
            Ok(_) | Err(Errno::PIPE | Errno::CONNRESET) => Ok(()),
            Err(errno) => Err(errno),
        }
    }

    /// Waits briefly for a child's message, and returns whether there is one. If not, it continues
    /// the child, which is in the caller's process group and may have been stopped with that.
    pub fn has_heard_from(&self, child: Pid) -> bool {
        const PATIENCE: Timespec = Timespec {
            tv_sec: 0,
            tv_nsec: 100_000_000,
        };
        let is_silent = poll(&mut [PollFd::new(self, PollFlags::IN)], Some(&PATIENCE)) == Ok(0);
        if is_silent {
            let _ended = process::kill_process(child, Signal::CONT);
        }
        !is_silent
    }

    /// Waits for a message. `None` means that the other end has gone.
    pub fn receive(&self) -> Option<(Message, Option<OwnedFd>)> {
        let mut bytes = [[0; 4]; 4];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        loop {
            let mut data = [IoSliceMut::new(bytes.as_flattened_mut())];
            match net::recvmsg(&self.0, &mut data, &mut control, RecvFlags::CMSG_CLOEXEC) {
                // A reset is reported once, ahead of the messages that are still queued.
                Err(Errno::INTR | Errno::CONNRESET) => {}
                Ok(received) if received.bytes > 0 => break,
                _ => return None,
            }
        }
        let descriptor = control.drain().find_map(|item| match item {
            RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
            _ => None,
        });
        Some((Message::decode(bytes.map(i32::from_ne_bytes))?, descriptor))
    }
}

impl<F: AsFd> AsFd for Channel<F> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl From<Channel> for OwnedFd {
    fn from(channel: Channel) -> Self {
        channel.0
    }
}
