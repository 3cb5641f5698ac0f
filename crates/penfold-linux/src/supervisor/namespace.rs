//! Entering the run's two user namespaces: the supervisor's, and the command's inside it.

use std::ffi::CStr;
use std::os::fd::{AsFd, OwnedFd};

use penfold_policy::Host;
use rustix::fs::{self, Mode, OFlags};
use rustix::io;
use rustix::process::{self, DumpableBehavior};
use rustix::thread::{self, LinkNameSpaceType, UnshareFlags};

use super::blueprint::Identity;
use super::graveyard::Graveyard;
use super::proc::Proc;
use super::{Channel, Failure, Message, Step, mounts};
use crate::sys::{self, Inherited};

pub struct Namespace {
    /// The root of the command's view.
    pub view: OwnedFd,
    /// The host's `/proc`, which the scratch file system is about to cover.
    proc: OwnedFd,
    /// A mount namespace with the host's tree and none of the run's mounts.
    plain: OwnedFd,
}

impl Namespace {
    /// For the supervisor, which was born in new namespaces.
    pub fn enter(identity: &Identity, hides_memory: bool) -> Result<Self, Failure> {
        // The files of a process that is not dumpable belong to root.
        if hides_memory {
            process::set_dumpable_behavior(DumpableBehavior::Dumpable)
                .map_err(Step::UserNamespace.failed())?;
        }
        let _unnamed = thread::set_name(Host::SUPERVISOR_NAME);
        let proc = mounts::open(c"/proc").map_err(Step::UserNamespace.failed())?;
        write_setting(&proc, c"self/setgroups", "deny")?;
        map_ids(&proc, identity)?;
        sys::process::unshare(UnshareFlags::NEWNS | UnshareFlags::NEWIPC)
            .map_err(Step::UserNamespace.failed())?;
        let plain = open_namespace(&proc, c"self/ns/mnt").map_err(Step::Tree.failed())?;
        sys::process::unshare(UnshareFlags::NEWNS).map_err(Step::Tree.failed())?;
        Ok(Self {
            plain,
            view: mounts::copy_tree().map_err(Step::Tree.failed())?,
            proc,
        })
    }

    /// A graveyard that holds the run's namespaces. Ending one here would wait for the kernel's
    /// readers, and so would unmounting.
    pub fn graveyard(&self) -> Graveyard {
        let mut graveyard = Graveyard::new();
        graveyard.add(self.plain.as_fd());
        for name in [c"self/ns/ipc", c"self/ns/mnt"] {
            let _ended_here = open_namespace(&self.proc, name).map(|it| graveyard.add(it.as_fd()));
        }
        graveyard
    }

    /// Leaves the run's mounts behind, so that their mount points can be moved or removed. This is
    /// the last use of `self`, which the supervisor never drops.
    pub fn leave(&self) -> io::Result<()> {
        thread::move_into_link_name_space(self.plain.as_fd(), Some(LinkNameSpaceType::Mount))
            .map(|()| sys::process::close_inherited(&self.plain))
    }

    /// For the command. A mount guards its name only within its own namespace, so the command may
    /// not make another. The limit that says so would also stop the supervisor's mounts, hence a
    /// second user namespace.
    pub fn enter_inner(&self, identity: &Identity) -> Result<(), Failure> {
        // Only a process whose root is the topmost mount on `/` may make a user namespace.
        process::fchdir(&self.view)
            .and_then(|()| process::chroot(c"."))
            .map_err(Step::Tree.failed())?;
        sys::process::unshare(UnshareFlags::NEWUSER).map_err(Step::UserNamespace.failed())?;
        map_ids(&self.proc, identity)?;
        write_setting(&self.proc, c"sys/user/max_mnt_namespaces", "0")
    }
}

/// Takes the steps that a machine without usable namespaces refuses, and reports how they went.
pub fn rehearse(identity: &Identity, channel: &Channel<Inherited>) -> i32 {
    let steps = || {
        let namespace = Namespace::enter(identity, !sys::process::can_share_memory())?;
        process::fchdir(&namespace.view)
            .and_then(|()| Proc::mount(false)?.guard())
            .map_err(Step::Proc.failed())?;
        namespace.enter_inner(identity)
    };
    channel.send(steps().map_or_else(Message::Failed, |()| Message::Started));
    0
}

fn open_namespace(proc: &OwnedFd, name: &CStr) -> io::Result<OwnedFd> {
    fs::openat(proc, name, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())
}

fn map_ids(proc: &OwnedFd, identity: &Identity) -> Result<(), Failure> {
    write_setting(proc, c"self/uid_map", &identity.uid_map)?;
    write_setting(proc, c"self/gid_map", &identity.gid_map)
}

fn write_setting(proc: &OwnedFd, name: &CStr, value: &str) -> Result<(), Failure> {
    let file = fs::openat(proc, name, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty());
    let written = file.and_then(|file| io::write(file, value.as_bytes()));
    written.map(drop).map_err(Step::UserNamespace.failed())
}
