//! What one run does to the ACLs of its roots must not open them to another.

use penfold_model::{Descriptor, Effect, Operation, stock};
use penfold_wine::Rig;
use serde_json::Value;

use crate::*;

/// Changes a folder's ACL for the latest command, which must have the right to.
fn change_acl(rig: &Rig, folder: &str, change: impl FnOnce(&mut Descriptor)) {
    assert!(rig.works(&rig.last_token(), Operation::ChangeAcl, folder));
    let (path, mut descriptor) = (rig.workspace().join(folder), rig.descriptor(folder));
    change(&mut descriptor);
    rig.edit(|machine| machine.files.set(&path, descriptor));
}

fn drop_denials(descriptor: &mut Descriptor) {
    (descriptor.dacl.iter_mut()).for_each(|aces| aces.retain(|ace| ace.effect == Effect::Allow));
}

fn kill(rig: &Rig, session: Session) {
    session.kill();
    rig.wait_until_idle();
}

fn open_runs(rig: &Rig) -> usize {
    state(rig).join("elevated/runs").read_dir().unwrap().count()
}

fn protect_in(json: &str) -> String {
    let stated: Value = serde_json::from_str(json).unwrap();
    stated["guarantees"]["protect"]["level"]
        .as_str()
        .unwrap()
        .into()
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn the_next_run_mends_what_a_killed_one_has_opened_before_it_starts() {
    let rig = set_up();
    rig.write("lib/vendor/a", "old");
    probe(&rig, "--protect lib", "say guarded").success();
    let strict = rig.last_token();
    let mut session = Session::start(&rig, "--git-write");
    assert!(session.can("rename src/main.rs .git/moved") && session.can("mkdir made"));
    change_acl(&rig, ".git/refs", drop_denials);
    change_acl(&rig, "lib/vendor", drop_denials);
    change_acl(&rig, "made", |it| {
        let private = Descriptor::of(penfold_model::trial::PRIVATE);
        (it.dacl, it.protected) = (private.dacl, true);
    });
    kill(&rig, session);
    assert!(upkeep(&rig, "status").stdout.contains("without settling"));
    let opened = [".git/refs", ".git/moved", "lib/vendor"];
    assert!(opened.map(|path| rig.allows(&strict, Operation::Write, path)) == [true; 3]);

    // A run of the same reach gains nothing from that, and leaves the walk to the next.
    probe(&rig, "--git-write", "write made/file").success();
    assert_eq!(open_runs(&rig), 1);
    let mut next = Session::start(&rig, "--protect lib");
    for step in [
        "write .git/refs/new",
        "append .git/moved",
        "write lib/vendor/new",
    ] {
        assert!(!next.can(step), "{step}");
    }
    assert!(next.can("append made/file"));
    assert!(rig.works(&rig.user_token(), Operation::Write, "made/file"));
    next.end();
    assert_eq!(open_runs(&rig), 0);
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn a_guard_that_cannot_be_checked_after_a_damaged_note_refuses_the_run_that_needs_it() {
    let rig = set_up();
    probe(&rig, "", "say guarded").success();
    let session = Session::start(&rig, "--git-write");
    change_acl(&rig, ".git/refs", |it| {
        it.dacl = Descriptor::of(
            "D:(D;;0x1f01ff;;;S-1-5-21-1111-2222-3333-1001)(A;;0x1301bf;;;WD)(A;;0x20000;;;OW)",
        )
        .dacl;
    });
    kill(&rig, session);
    let note = state(&rig).join("elevated/runs").read_dir().unwrap().next();
    fs::write(note.unwrap().unwrap().path(), [0; 64]).unwrap();
    let run = probe(&rig, "", "write .git/refs/new");
    assert_refused(&run, 125, r".git\refs");
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn protect_is_stated_as_partial_beside_a_run_that_may_write_there() {
    let rig = set_up();
    let report = |name: &str| protect_in(&fs::read_to_string(rig.home().join(name)).unwrap());
    let planned = || protect_in(&penfold(&rig, "plan", &["--json"]).success().stdout);
    let earlier = Session::start(&rig, "--report ../earlier");
    probe(&rig, "--report ../beside", "say ran").success();
    assert_eq!(report("beside"), "enforced");

    let committing = Session::start(&rig, "--git-write");
    assert_eq!(planned(), "partial");
    probe(&rig, "--report ../later", "say ran").success();
    committing.end();
    earlier.end();
    assert_eq!(["earlier", "later"].map(report), ["partial"; 2]);
    assert_eq!((&*planned(), open_runs(&rig)), ("enforced", 0));
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn what_a_command_made_in_a_forgotten_workspace_is_closed_to_later_runs() {
    let rig = set_up();
    let steps = "mkdir made + write made/file + mkdir made/.git + write ../Documents/extra";
    probe(&rig, "--write ../Documents", steps).success();
    let forgotten = upkeep(&rig, "forget .");
    assert!(forgotten.success().stdout.contains("review its config"));
    probe(&rig, "--workspace src", "say ran").success();
    for made in ["made", "made/file", "../Documents/extra"] {
        let mut changes = Operation::CHANGES.into_iter();
        assert!(!changes.any(|it| rig.allows(&rig.last_token(), it, made)));
    }
    assert_ne!(rig.descriptor("made/.git").owner, Some(stock::ANN));
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn a_change_that_windows_did_not_report_is_mended_by_the_next_run_that_needs_the_guard() {
    let rig = set_up();
    let listings = || {
        rig.wait_until_idle();
        probe(&rig, "", "say ran").success().listed_folders
    };
    listings();
    let (strict, warm) = (rig.last_token(), listings());
    for flags in ["--git-write", "--git-write --workspace src"] {
        let session = Session::start(&rig, flags);
        change_acl(&rig, ".git/refs", drop_denials);
        session.end();
        assert!(rig.allows(&strict, Operation::Write, ".git/refs"));
        // A run that writes nothing needs no guard, and must not take the tree for checked.
        probe(&rig, "--mode read-only", "say ran").success();
        assert!(listings() > warm);
        assert!(!rig.allows(&strict, Operation::Write, ".git/refs"));
        assert_eq!(listings(), warm);
    }
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn the_first_run_in_a_folder_around_a_workspace_mends_its_guards_too() {
    let rig = set_up();
    rig.write("app/.git/HEAD", "ref: refs/heads/main\n");
    rig.write("app/.git/objects/1", "");
    rig.write("app/.git/refs/heads/main", "");
    let session = Session::start(&rig, "--workspace app --git-write");
    let account = rig.last_token().user.sid;
    change_acl(&rig, "app/.git/refs", |it| {
        let own = Descriptor::of(&format!("D:(A;;0x1301bf;;;{account})")).dacl;
        it.dacl.as_mut().unwrap().splice(..0, own.unwrap());
    });
    session.end();
    let run = probe(&rig, "", "say ran + write app/.git/refs/new");
    assert_eq!((run.code, &*run.stdout), (1, "ran\n"));
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn a_protected_tree_with_a_root_inside_is_not_gone_through_again() {
    let rig = set_up();
    (0..20).for_each(|number| rig.write(format!("lib/a/b/{number}/file"), ""));
    rig.write("lib/out/file", "");
    let listings = |flags| {
        probe(&rig, flags, "say ran").success();
        rig.wait_until_idle();
        probe(&rig, flags, "say ran").success().listed_folders
    };
    assert!(listings("--protect lib --write lib/out") < listings("") + 20);
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn protect_is_stated_as_partial_beside_a_commit_under_the_other_backend() {
    let rig = set_up();
    let planned = || protect_in(&penfold(&rig, "plan", &["--json"]).success().stdout);
    probe(&rig, "", "say ran").success();
    let committing = Session::start(&rig, "--git-write --backend windows-unelevated");
    assert_eq!(planned(), "partial");
    committing.end();
    assert_eq!((&*planned(), open_runs(&rig)), ("enforced", 0));
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn a_run_of_the_other_backend_mends_after_a_killed_one_too() {
    let rig = set_up();
    let unelevated = |steps: &str| {
        let line = format!("run --backend windows-unelevated -- probe {steps}");
        rig.penfold(&words(&line))
    };
    probe(&rig, "", "say guarded").success();
    unelevated("say guarded").success();
    let strict = rig.last_token();
    let session = Session::start(&rig, "--git-write");
    change_acl(&rig, ".git/refs", drop_denials);
    kill(&rig, session);
    assert!(rig.allows(&strict, Operation::Write, ".git/refs"));
    let run = unelevated("say ran + write .git/refs/new");
    assert_eq!((run.code, &*run.stdout), (1, "ran\n"));
    assert_eq!(open_runs(&rig), 0);
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn forgetting_a_folder_that_holds_a_live_run_changes_nothing() {
    let rig = set_up();
    probe(&rig, "", "say ran").success();
    let mut session = Session::start(&rig, "--workspace src");
    assert!(session.can("write made"));
    let owner = rig.descriptor("src/made").owner;
    assert_eq!(rig.penfold(&["forget", "."]).code, 125);
    assert_eq!(rig.descriptor("src/made").owner, owner);
    assert_ne!(owner, Some(stock::ANN));
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn what_a_command_made_is_closed_too_when_a_folder_around_its_workspace_is_restored() {
    let rig = set_up();
    rig.write("../Documents/app/file", "");
    probe(&rig, "--workspace ../Documents/app", "write made").success();
    probe(&rig, "--read ../Documents", "say ran").success();
    upkeep(&rig, "forget .").success();
    probe(&rig, "--workspace src", "say ran").success();
    let mut changes = Operation::CHANGES.into_iter();
    assert!(!changes.any(|it| rig.allows(&rig.last_token(), it, "../Documents/app/made")));
}
