//! From a failed step of the supervisor to an error that names its object and its cause.

use std::path::PathBuf;
use std::{fs, io};

use penfold_core::Launch;
use penfold_policy::Policy;
use rustix::io::Errno;

use crate::supervisor::{Failure, Step};
use crate::{Error, Plan, apparmor};

pub fn explain(failure: Failure, policy: &Policy, plan: &Plan, launch: &Launch) -> Error {
    let Failure { step, index, errno } = failure;
    let view = plan.view();
    let mount = || {
        view.and_then(|view| view.mounts.get(index))
            .map(|mount| mount.path.clone())
            .unwrap_or_default()
    };
    let at = |path: PathBuf| Error::Path {
        step: step.words(),
        path,
        source: errno.into(),
    };
    match step {
        Step::Search => Error::NotFound(launch.program.clone().into()),
        Step::Exec => Error::NotExecutable {
            program: launch.program.clone().into(),
            source: errno.into(),
        },
        Step::Identity => Error::Replaced(mount()),
        Step::Seccomp if launch.explain => Error::CannotObserve(errno.into()),
        Step::Overlay => Error::Overlay(errno.into()),
        Step::Mount | Step::Placeholder => at(mount()),
        Step::Pin => at(view
            .and_then(|view| view.pinned.get(index))
            .cloned()
            .unwrap_or_default()),
        Step::Directory => at(policy.cwd.clone()),
        _ => without_context(failure),
    }
}

pub fn without_context(Failure { step, errno, .. }: Failure) -> Error {
    let needs_namespaces = matches!(step, Step::UserNamespace | Step::Tree | Step::Proc);
    match errno {
        Errno::PERM
        | Errno::ACCESS
        | Errno::NOSYS
        | Errno::NOSPC
        | Errno::ROFS
        | Errno::USERS
        | Errno::INVAL
            if needs_namespaces =>
        {
            Error::NoNamespaces {
                step: step.words(),
                cause: cause(step, errno),
                source: errno.into(),
            }
        }
        _ => Error::system(step.words())(errno),
    }
}

pub fn vanished() -> Error {
    Error::system("start the sandbox")(io::Error::other(
        "its supervisor was killed; nothing was run",
    ))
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
