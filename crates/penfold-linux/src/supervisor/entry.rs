//! How a supervisor comes to be: as a fork of the command line, or through a new copy of the program
//! that embeds the library, whose constructor takes over before its `main`.

use std::ffi::OsStr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::{env, fs, hint, io};

use nix::sched::CloneFlags;
use penfold_policy::Host;

use crate::protocol::{Channel, Event, Step};
use crate::sys::constructor::{self, before_main};
use crate::sys::process::{self, Forked};

/// Set for the new copy, to one of the two words below. Its first argument is the other sign.
const ROLE: &str = "PENFOLD_SUPERVISOR";
const WITH_NAMESPACES: &str = "namespaces";
const WITHOUT: &str = "plain";

/// Forks the supervisor. It makes the other namespaces itself, while its launcher goes on.
pub fn fork(is_namespaced: bool, more: CloneFlags, channel: Channel) -> io::Result<Forked> {
    let namespaces = match is_namespaced {
        true => CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWPID,
        false => CloneFlags::empty(),
    };
    process::fork_isolated(namespaces | more, channel.into(), super::main)
}

/// A new copy of this program, which forks the supervisor as a child of this process, answers with
/// [`Event::Forked`] and exits. None of this process's memory or variables goes with it.
pub fn reexecution(is_namespaced: bool, channel: Channel) -> Command {
    // Whatever the linker's rules for unused data, a program that gets here has the constructor.
    hint::black_box(&CONSTRUCTOR);
    let mut command = Command::new("/proc/self/exe");
    command
        .arg0(OsStr::from_bytes(Host::SUPERVISOR_NAME.to_bytes()))
        .env_clear()
        .env(
            ROLE,
            if is_namespaced {
                WITH_NAMESPACES
            } else {
                WITHOUT
            },
        )
        .stdin(OwnedFd::from(channel))
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    command
}

before_main!(CONSTRUCTOR, take_over);

extern "C" fn take_over() {
    let Some(role) = env::var_os(ROLE) else {
        return;
    };
    // A variable alone, which a planted `.env` can set, changes nothing.
    let arguments = fs::read("/proc/self/cmdline").unwrap_or_default();
    if arguments != Host::SUPERVISOR_NAME.to_bytes_with_nul() {
        return;
    }
    if !constructor::is_privileged() {
        // Without an answer, the launcher reports that its supervisor did not start.
        let _ = fork_for_the_launcher(role == WITH_NAMESPACES);
    }
    process::exit(0);
}

fn fork_for_the_launcher(is_namespaced: bool) -> io::Result<()> {
    let channel = || io::stdin().as_fd().try_clone_to_owned().map(Channel::from);
    let launcher = channel()?;
    match fork(is_namespaced, CloneFlags::CLONE_PARENT, channel()?) {
        Ok(Forked { pid, pidfd }) => {
            let id = pid.as_raw_pid().cast_unsigned();
            launcher.send_with(&Event::Forked(id), &[pidfd.as_fd()])
        }
        Err(error) => {
            launcher.send(&Event::Failed(first_step(is_namespaced).failed()(error)));
            Ok(())
        }
    }
}

/// The step that has failed if the fork has.
pub fn first_step(is_namespaced: bool) -> Step {
    match is_namespaced {
        true => Step::UserNamespace,
        false => Step::Process,
    }
}
