//! Entering the run's two user namespaces: the supervisor's, and the command's inside it.

use std::ffi::CStr;
use std::os::fd::OwnedFd;

use penfold_policy::Host;
use rustix::fs::{self, Mode, OFlags};
use rustix::io;
use rustix::process::{self, DumpableBehavior};

use super::blueprint::Identity;
use super::{Channel, Failure, Message, Step, mounts, network};
use crate::sys::{self, Inherited};

pub struct Namespace {
    /// The root of the command's view.
    pub view: OwnedFd,
    /// The host's `/proc`, which the scratch file system is about to cover.
    pub proc: OwnedFd,
}

impl Namespace {
    /// For the supervisor, which was born in new namespaces.
    pub fn enter(identity: &Identity, hides_memory: bool) -> Result<Self, Failure> {
        // The files of a process that is not dumpable belong to root.
        if hides_memory {
            process::set_dumpable_behavior(DumpableBehavior::Dumpable)
                .map_err(Step::UserNamespace.failed())?;
        }
        let _unnamed = rustix::thread::set_name(Host::SUPERVISOR_NAME);
        let proc = mounts::open(c"/proc").map_err(Step::UserNamespace.failed())?;
        write_setting(&proc, c"self/setgroups", "deny")?;
        map_ids(&proc, identity)?;
        Ok(Self {
            view: mounts::copy_tree().map_err(Step::Tree.failed())?,
            proc,
        })
    }

    /// For the command. A mount guards its name only within its own namespace, so the command may
    /// not make another. The limit that says so would also stop the supervisor's mounts, hence a
    /// second user namespace.
    pub fn enter_inner(&self, identity: &Identity, with_network: bool) -> Result<(), Failure> {
        // Only a process whose root is the topmost mount on `/` may make a user namespace.
        process::fchdir(&self.view)
            .and_then(|()| process::chroot(c"."))
            .map_err(Step::Tree.failed())?;
        sys::process::enter_inner_namespaces(with_network).map_err(Step::UserNamespace.failed())?;
        map_ids(&self.proc, identity)?;
        write_setting(&self.proc, c"sys/user/max_mnt_namespaces", "0")?;
        if with_network {
            network::raise_loopback().map_err(Step::Network.failed())?;
        }
        Ok(())
    }
}

/// Takes the steps that a machine without usable namespaces refuses, and reports how they went.
pub fn rehearse(identity: &Identity, channel: &Channel<Inherited>) -> i32 {
    let steps = || {
        let namespace = Namespace::enter(identity, !sys::process::can_share_memory())?;
        process::fchdir(&namespace.view)
            .and_then(|()| mounts::mount_proc())
            .map_err(Step::Proc.failed())?;
        namespace.enter_inner(identity, false)
    };
    channel.send(steps().map_or_else(Message::Failed, |()| Message::Started));
    0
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
