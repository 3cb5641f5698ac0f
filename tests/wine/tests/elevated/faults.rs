//! Each thing that goes wrong with an installation has a message of its own, and its remedy works.

use std::path::Path;
use std::{env, fs};

use penfold_model::{Sid, stock};
use penfold_wine::Rig;
use penfold_wine::machine::{Account, Registry, Value, user_flags};

use crate::*;

/// Asserts that a run is refused after at most one logon, and that `repair` mends that.
#[track_caller]
fn assert_repair_mends(rig: &Rig, cause: &str) {
    let run = probe(rig, "", "write ran");
    assert_refused(&run, 125, cause);
    assert!(run.stderr.contains("`penfold repair`") && run.count(LOGON) <= 1);
    assert!(!exists(rig, "ran"));
    assert_eq!(upkeep(rig, "repair").success().count(PROMPT), 1);
    probe(rig, "", "write ran + remove ran").success();
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn setup_refuses_before_it_changes_anything() {
    let rig = Rig::start();
    let refuses = |cause: &str, prompts| {
        let before = rig.snapshot();
        let setup = upkeep(&rig, "setup");
        assert_failed(&setup, cause);
        assert_eq!(setup.count(PROMPT), prompts);
        assert_eq!(before.differences(&rig.snapshot()), [""; 0]);
    };
    rig.answer_uac(None);
    refuses("declined", 1);
    let foreign = Account::foreign(stock::account(1050));
    rig.edit(|machine| {
        machine
            .accounts
            .insert("PenfoldOn-6ac814a4".into(), foreign)
    });
    refuses("penfold did not create it", 0);
    rig.edit(|machine| {
        machine
            .registry
            .set(Registry::SECONDARY_LOGON, Value::Number(4))
    });
    refuses("sc.exe config seclogon", 0);
    rig.edit(|machine| machine.is_domain_controller = true);
    refuses("domain controller", 0);
    let library = rig.programs().join("samcli.dll");
    rig.write(&library, "");
    refuses("samcli.dll into it", 0);
    fs::remove_file(library).unwrap();
    for helper in ["penfold-runner.exe", "penfold-provision.exe"] {
        fs::remove_file(rig.programs().join(helper)).unwrap();
        refuses(&format!("{helper} is missing"), 0);
    }
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn a_stale_password_is_tried_once_in_all() {
    let rig = set_up();
    edit_offline(&rig, |account| account.password = "Made-up-passw0rd".into());
    assert_refused(&probe(&rig, "", "write ran"), 125, "out of date");
    assert_eq!(upkeep(&rig, "status").code, 1);
    assert_refused(&probe(&rig, "", "write ran"), 125, "refused before");
    assert_eq!(edit_offline(&rig, |account| account.failed_logons), 1);
    assert_repair_mends(&rig, "1326");
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn repair_mends_an_account_that_is_expired_locked_or_disabled() {
    let rig = set_up();
    for (flag, cause) in [
        (user_flags::UF_PASSWORD_EXPIRED, "1907"),
        (user_flags::UF_LOCKOUT, "1909"),
        (user_flags::UF_ACCOUNTDISABLE, "1331"),
    ] {
        edit_offline(&rig, |account| account.flags |= flag);
        assert_repair_mends(&rig, cause);
    }
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn what_only_an_administrator_can_mend_says_so() {
    let rig = set_up();
    let denial = ["SeDenyInteractiveLogonRight".to_owned()];
    rig.edit(|machine| machine.rights.insert(Sid::USERS, denial.into()));
    let run = probe(&rig, "", "write ran");
    assert_refused(&run, 125, "Allow log on locally");
    assert_eq!(run.count(LOGON), 1);
    // The other backend's ACLs are mended all the same.
    fs::remove_dir_all(state(&rig).join("journal")).unwrap();
    let repair = upkeep(&rig, "repair");
    assert!(repair.code != 0 && listed(&repair, "broken")[0].contains("1385"));
    assert!(fs::read_dir(state(&rig).join("journal")).unwrap().count() > 1);
    rig.edit(|machine| {
        machine
            .registry
            .set(Registry::SECONDARY_LOGON, Value::Number(4))
    });
    assert_refused(&probe(&rig, "", "write ran"), 125, "Secondary Logon");
    assert!(upkeep(&rig, "status").stdout.contains("Secondary Logon"));
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn a_runner_that_is_missing_unreadable_or_outdated_is_replaced() {
    let rig = set_up();
    let runner = installed(&rig, "penfold-runner.exe");
    fs::remove_file(&runner).unwrap();
    assert_repair_mends(&rig, "runner is missing");
    rig.wait_until_idle();
    rig.set_descriptor(&runner, "D:P(A;;0x1f01ff;;;BA)");
    assert_repair_mends(&rig, "cannot be read or run");

    rig.wait_until_idle();
    let release = fs::read(&runner).unwrap();
    // This program's first bytes stand for a frame of another version.
    let other =
        Path::new(&env::var("WINEPREFIX").unwrap()).join("drive_c/windows/system32/hostname.exe");
    fs::write(&runner, fs::read(other).unwrap()).unwrap();
    assert_refused(&probe(&rig, "", "write ran"), 125, "of another release");
    assert!(
        listed(&upkeep(&rig, "status"), "broken")[0].contains("not the runner of this release")
    );
    upkeep(&rig, "repair").success();
    assert!(fs::read(&runner).unwrap() == release);
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn a_run_without_its_filters_is_refused() {
    let rig = set_up();
    rig.edit(|machine| machine.firewall.filters.clear());
    assert!(listed(&upkeep(&rig, "status"), "broken")[0].contains("filters are missing"));
    probe(&rig, "--net", "say unaffected").success();
    assert_repair_mends(&rig, "filters are missing");
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn an_account_that_was_deleted_by_hand_is_made_again_and_leaves_no_profile() {
    let rig = with_repository();
    let before = rig.snapshot();
    rig.set_up_for(BACKEND[1]);
    let gone = edit_offline(&rig, |account| account.sid);
    rig.edit(|machine| {
        machine.accounts.retain(|_, account| account.sid != gone);
        machine
            .groups
            .values_mut()
            .for_each(|group| _ = group.members.remove(&gone));
    });
    assert_repair_mends(&rig, "the account is gone");
    fs::write(installed(&rig, "accounts.json"), [0; 200]).unwrap();
    assert_repair_mends(&rig, "it is damaged");
    upkeep(&rig, "uninstall").success();
    assert_eq!(before.differences(&rig.snapshot()), [""; 0]);
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn the_provisioner_follows_no_link_and_installs_only_the_runner_that_was_seen() {
    let rig = Rig::start();
    rig.sign_in(penfold_wine::Who::ElevatedUser);
    let provision = |line: &str| rig.run(rig.command("penfold-provision").args(words(line)));
    assert_failed(&provision("setup --folder x"), "bad request");
    assert_failed(
        &provision(&format!("setup --runner {}", "0".repeat(64))),
        "changed while the prompt was open",
    );

    let target = rig.home().join("Documents");
    let before = rig.descriptor(&target);
    std::os::unix::fs::symlink(&target, rig.drive().join("Program Files/Penfold-6ac814a4"))
        .unwrap();
    assert_failed(&provision("setup"), "is a link");
    assert_eq!(
        (
            rig.descriptor(&target),
            fs::read_dir(&target).unwrap().count()
        ),
        (before, 1)
    );
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn a_provisioner_that_a_command_could_have_changed_is_never_started() {
    let rig = set_up();
    let copy = |folder: &str| {
        for name in ["penfold", "penfold-provision", "penfold-runner"] {
            let image = fs::read(rig.programs().join(format!("{name}.exe"))).unwrap();
            rig.write(format!("{folder}/{name}.exe"), image);
        }
    };
    let from = |folder: &str, verb| {
        let program = rig.workspace().join(folder).join("penfold");
        let output = rig.run(rig.command(program.to_str().unwrap()).arg(verb));
        rig.wait_until_idle();
        output
    };
    let starts_it =
        |output: &Output| (output.calls.iter()).any(|call| call.program == "penfold-provision.exe");
    copy("tools");
    assert!(starts_it(from("tools", "setup").success()));
    probe(&rig, "", "say started").success();
    for verb in ["setup", "repair", "uninstall", "status"] {
        let output = from("tools", verb);
        let said = format!("{}{}", output.stdout, output.stderr);
        assert!(said.contains("could have changed"), "{verb}: {said}");
        assert!(output.code != 0 && !starts_it(&output), "{verb}");
    }

    // A file keeps its ACL and its owner when it is moved.
    copy("../Documents/tools");
    let runner = "../Documents/tools/penfold-runner.exe";
    probe(&rig, "", "write built").success();
    fs::rename(rig.workspace().join("built"), rig.workspace().join(runner)).unwrap();
    for _ in ["with the root's grant", "with only its owner to show"] {
        let output = from("../Documents/tools", "setup");
        assert_failed(&output, "penfold-runner.exe, which lies in a writable root");
        rig.set_descriptor(runner, "D:P(A;;0x1f01ff;;;AU)");
    }
}
