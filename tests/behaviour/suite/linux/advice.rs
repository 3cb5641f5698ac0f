//! What Penfold advises on a machine that forbids user namespaces. Each machine is faked in user
//! and mount namespaces of the case's own.

use crate::harness::*;

/// Ubuntu's restriction, with `../etc` and `../sbin` in the place of the host's.
const UBUNTU: &str = "mount -t tmpfs none /proc/sys/kernel
    echo 1 > /proc/sys/kernel/apparmor_restrict_unprivileged_userns
    mkdir -p ../etc/apparmor.d ../sbin; mount --bind ../etc /etc; mount --bind ../sbin /sbin";
const PROFILE: &str = "../etc/apparmor.d/penfold";

/// Starts penfold after some lines, and through another wrapper.
fn fake(scene: &mut Scene, lines: &str, wrapper: impl Words) {
    scene.needs_tool((probe_path(), "wrap own-mounts mount --bind . ."));
    let script = format!("{lines}; exec \"$@\"");
    let shell = ["sh", "-ec", &script, "sh"];
    scene.wrap((probe_path(), "wrap own-mounts", shell, wrapper));
}

fn parser(scene: &Scene, body: &str) {
    scene.put("../sbin/apparmor_parser", format!("#!/bin/sh\n{body}\n"));
    scene.chmod("../sbin/apparmor_parser", 0o755);
}

#[track_caller]
fn refusal(scene: &Scene, advice: &[&str]) -> String {
    let done = scene.probe("--backend linux", "say ran");
    done.fails_in_one_line(125, advice);
    scene.cli("status").prints(advice);
    done.stderr
}

#[apply(case)]
fn a_forbidding_sysctl_is_named_and_setup_is_not(scene: &mut Scene) {
    // This limit belongs to the user namespace that sets it; see namespaces(7).
    fake(scene, "echo 0 > /proc/sys/user/max_user_namespaces", "");
    let message = refusal(scene, &["sysctl user.max_user_namespaces="]);
    assert!(!message.contains("penfold setup"), "{message}");
}

#[apply(case)]
fn gvisor_is_named_and_neither_setup_nor_landlock_is_offered(scene: &mut Scene) {
    let version = "Linux version 4.19.0-gvisor #1 SMP Sun Jan 10 15:06:54 PST 2016\n";
    scene.put("../version", version);
    let lacks = "wrap without=landlock,mount_setattr,move_mount,open_tree,fsopen";
    let lines = "mount --bind ../version /proc/version";
    fake(scene, lines, (probe_path(), lacks));
    let message = refusal(scene, &["gVisor", "no Landlock"]);
    assert!(!message.contains("penfold setup"), "{message}");
    let done = scene.probe("--backend linux-landlock", "say ran");
    done.fails_in_one_line(125, &["Landlock"]);
}

#[apply(case)]
fn apparmors_restriction_is_met_by_setup(scene: &mut Scene) {
    let lacks = "wrap without=mount,mount_setattr,move_mount,open_tree,fsopen";
    fake(scene, UBUNTU, (probe_path(), lacks));
    refusal(scene, &["AppArmor", "sudo penfold setup"]);
}

#[apply(case)]
fn setup_says_that_every_user_gains_from_the_profile(scene: &mut Scene) {
    parser(scene, "echo \"$1\" >> ../out/asked");
    fake(scene, UBUNTU, "");
    let done = scene.cli("setup");
    let said = done.ok() + &done.stderr;
    assert!(said.contains("every local user"), "{done}");
    assert!(scene.text(PROFILE).contains("userns,"));
    scene.cli("uninstall").ok();
    assert!(!scene.has(PROFILE));
    assert_eq!(scene.text("../out/asked"), "--replace\n--remove\n");
}

#[apply(case)]
fn a_profile_that_does_not_load_is_not_blamed_on_rights_or_left_behind(scene: &mut Scene) {
    fake(scene, UBUNTU, "");
    let fails = |cause: &str| {
        let done = scene.cli("setup");
        done.exits(125).mentions(&[cause]);
        assert!(!done.stderr.contains("as root"), "{done}");
    };
    fails("install the package apparmor");
    parser(scene, "echo first >&2; echo no such interface >&2; exit 1");
    fails("no such interface");
    assert!(!scene.has(PROFILE));
    let earlier = "# Written by `penfold setup` (format 1); `penfold uninstall` removes it.\nold\n";
    scene.put(PROFILE, earlier);
    fails("no such interface");
    assert_eq!(scene.text(PROFILE), earlier);
    scene.cli("status").prints(&["/etc/apparmor.d/penfold"]);
    scene.put(PROFILE, "someone else's");
    fails("move it away");
    assert_eq!(scene.text(PROFILE), "someone else's");
}
