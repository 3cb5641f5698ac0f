//! From a failed step of the supervisor to an error that names its object and its cause.

use std::ffi::OsStr;
use std::fs;

use rustix::io::Errno;

use crate::protocol::{Failure, Step};
use crate::{Error, apparmor};

pub fn of_program(failure: Failure, program: &OsStr) -> Error {
    match failure.step {
        Step::Search => Error::NotFound(program.into()),
        Step::Exec => Error::NotExecutable {
            program: program.into(),
            source: failure.errno().into(),
        },
        _ => explain(failure),
    }
}

pub fn explain(failure: Failure) -> Error {
    const REFUSALS: [Errno; 7] = [
        Errno::PERM,
        Errno::ACCESS,
        Errno::NOSYS,
        Errno::NOSPC,
        Errno::ROFS,
        Errno::USERS,
        Errno::INVAL,
    ];
    let (step, errno) = (failure.step, failure.errno());
    let source = errno.into();
    match (step, failure.path.map(|path| path.to_path_buf())) {
        (Step::Identity, Some(path)) => Error::Replaced(path),
        (Step::Overlay, _) => Error::Overlay(source),
        (_, Some(path)) => Error::Path {
            step: step.words(),
            path,
            source,
        },
        _ if errno == Errno::TOOMANYREFS => Error::Descriptors(source),
        (Step::UserNamespace | Step::Tree | Step::Proc, _) if REFUSALS.contains(&errno) => {
            Error::NoNamespaces {
                step: step.words(),
                cause: cause(step, errno),
                source,
            }
        }
        _ => Error::system(step.words())(source),
    }
}

fn cause(step: Step, errno: Errno) -> &'static str {
    let setting = |name: &str| {
        fs::read_to_string(format!("/proc/sys/{name}"))
            .unwrap_or_default()
            .trim()
            .to_owned()
    };
    let is_filtered = || {
        fs::read_to_string("/proc/self/status").is_ok_and(|status| status.contains("Seccomp:\t2"))
    };
    if setting("user/max_user_namespaces") == "0" {
        "user namespaces are switched off by the sysctl user.max_user_namespaces"
    } else if errno == Errno::NOSPC {
        "a limit on user namespaces or those in them has been reached (see /proc/sys/user)"
    } else if setting("kernel/unprivileged_userns_clone") == "0" {
        "user namespaces are switched off by the sysctl kernel.unprivileged_userns_clone"
    } else if apparmor::is_restricting() {
        "AppArmor forbids user namespaces to programs without a profile"
    } else if step == Step::Proc || errno == Errno::ROFS {
        "a container covers parts of /proc, which rules out a fresh one in user namespaces"
    } else if is_filtered() {
        "a seccomp filter, such as a container's, forbids user namespaces"
    } else if errno == Errno::NOSYS {
        "the kernel is older than 5.12"
    } else {
        "the kernel or a security module forbids user namespaces here"
    }
}
