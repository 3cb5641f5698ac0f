//! Why this machine gives no user namespaces, and what would change that.

use std::fs;

use rustix::io::Errno;

use crate::{apparmor, sys};

/// The cause and its remedy, in one line. `is_about_proc` is for a failed mount of `/proc`.
pub fn diagnose(errno: Errno, is_about_proc: bool) -> String {
    let other_backend = match sys::landlock::abi() {
        0 => "`--backend linux-landlock` cannot stand in, as there is no Landlock either",
        _ => "or else choose the weaker `--backend linux-landlock`",
    };
    format!("{}; {other_backend}", obstacle(errno, is_about_proc))
}

fn obstacle(errno: Errno, is_about_proc: bool) -> &'static str {
    let read = |name: &str| fs::read_to_string(format!("/proc/{name}")).unwrap_or_default();
    let is_off = |setting: &str| read(setting).trim() == "0";
    // Every release of gVisor gives this as the date of its kernel.
    if read("version").contains("Sun Jan 10 15:06:54 PST 2016") {
        "gVisor lacks calls that the mounts of user namespaces need; use a container runtime \
         with a Linux kernel, such as runc, or a virtual machine"
    } else if is_off("sys/user/max_user_namespaces") {
        "a sysctl switches user namespaces off; have root run \
         `sysctl user.max_user_namespaces=15000`"
    } else if errno == Errno::NOSPC {
        "a limit on user namespaces or those in them has been reached; end other runs, or have \
         root raise it in /proc/sys/user"
    } else if is_off("sys/kernel/unprivileged_userns_clone") {
        "a sysctl switches user namespaces off; have root run \
         `sysctl kernel.unprivileged_userns_clone=1`"
    } else if apparmor::needs_a_profile() {
        "AppArmor forbids user namespaces to programs without a profile; run `sudo penfold setup`"
    } else if is_about_proc || errno == Errno::ROFS {
        "a container covers parts of /proc, which rules out a fresh one in user namespaces; start \
         it with `--security-opt systempaths=unconfined`"
    } else if read("self/status").contains("Seccomp:\t2") {
        "a seccomp filter, such as a container's, forbids user namespaces, which `penfold setup` \
         cannot change; use a filter that allows them and their mounts"
    } else if errno == Errno::NOSYS {
        "the mounts of user namespaces need Linux 5.12; use a later kernel"
    } else {
        "the kernel or a security module forbids user namespaces here; ask its administrator"
    }
}
