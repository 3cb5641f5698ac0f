//! What the tokens and ACLs that penfold really made allow, in the model.

use std::fs;
use std::os::unix::fs::symlink;

use penfold_model::Operation::{ChangeAcl, ChangeAttributes, Create, Read, Write};
use penfold_model::{Descriptor, stock};
use penfold_wine::Rig;

use crate::{SYNTHETIC, Session, assert_refused, changes_since, contents, probe, with_repository};

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn a_command_writes_in_its_roots_and_nowhere_else() {
    let rig = with_repository();
    let temp = rig.descriptor("../AppData/Local/Temp");
    let mut session = Session::start(&rig, "");
    for step in [
        "append src/main.rs",
        "mkdir new",
        "write new/file",
        "remove new/file",
        "read .git/HEAD",
    ] {
        assert!(session.can(step), "{step}");
    }
    for step in [
        "write ../new",
        "append ../Documents/notes.txt",
        "write ../AppData/Local/Temp/new",
        "append .git/hooks/pre-commit",
        "write .git/new",
        "append .mcp.json",
        "write .codex/config.toml",
        "rename .git moved",
        "remove .codex",
    ] {
        assert!(!session.can(step), "{step}");
    }
    session.end();
    assert_eq!(contents(&rig, ".git/hooks/pre-commit"), "old");
    assert_eq!(rig.descriptor("../AppData/Local/Temp"), temp);
    let token = rig.last_token();
    for path in ["src/main.rs", ".git/config", "../Documents/notes.txt"] {
        assert!(
            rig.works(&token, Read, path) && !rig.allows(&token, ChangeAcl, path),
            "{path}"
        );
    }
    assert!(!rig.allows(&token, ChangeAttributes, "../Documents/notes.txt"));
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn modes_change_the_token_and_not_the_tree() {
    let rig = with_repository();
    probe(
        &rig,
        "--git-write",
        "append .git/HEAD + write .git/objects/2",
    )
    .success();
    let committing = rig.last_token();
    probe(&rig, "", "say started").success();
    let (ordinary, before) = (rig.last_token(), rig.snapshot());
    probe(&rig, "--git-write", "say started").success();
    let output = probe(&rig, "--mode read-only", "temp");
    let reading = rig.last_token();
    assert_eq!(changes_since(&rig, &before), [""; 0]);

    let writes =
        |path| [&ordinary, &committing, &reading].map(|token| rig.allows(token, Write, path));
    assert_eq!(writes("src/main.rs"), [true, true, false]);
    assert_eq!(writes(".git/objects/2"), [false, true, false]);
    assert_eq!(writes(".git/config"), [false; 3]);
    assert_eq!(writes(".git/hooks/pre-commit"), [false; 3]);
    let in_temp = format!(r"write {}\new", output.success().stdout.trim());
    probe(&rig, "--mode read-only", &in_temp).success();
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn the_most_specific_rule_wins_in_whatever_order_the_marks_were_made() {
    for (first, is_flagged) in [
        ("", true),
        ("--workspace a/b/c", true),
        ("--protect a/b", false),
        ("--workspace a/b/c", false),
    ] {
        let rig = Rig::start();
        if !is_flagged {
            let user = stock::ANN;
            let bare = Descriptor::of(&format!("O:{user}D:(A;OICI;0x1f01ff;;;{user})"));
            rig.edit(|machine| machine.files.set(&rig.workspace(), bare));
        }
        let files = ["a/file", "a/b/file", "a/b/c/file", "a/b/c/d/file"];
        files.iter().for_each(|file| rig.write(file, "old"));
        probe(&rig, first, "say started").success();
        rig.write("a/b/later", "old");
        probe(
            &rig,
            "--protect a/b --write a/b/c --protect a/b/c/d",
            "say started",
        )
        .success();
        let writable = |file| rig.allows(&rig.last_token(), Write, file);
        assert_eq!(
            files.map(writable),
            [true, false, true, false],
            "after {first:?}"
        );
        assert!(!writable("a/b/later"));
    }
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn one_workspace_is_closed_to_the_next_even_at_the_same_path() {
    let rig = Rig::start();
    rig.write("first/file", "old");
    probe(&rig, "--workspace first", "append file").success();
    fs::rename(rig.workspace().join("first"), rig.workspace().join("moved")).unwrap();
    rig.write("first/file", "old");
    probe(&rig, "--workspace first", "append file").success();
    assert!(!rig.allows(&rig.last_token(), Write, "moved/file"));
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn the_walk_opens_nothing_through_a_link() {
    let rig = with_repository();
    let (workspace, documents) = (rig.workspace(), rig.home().join("Documents"));
    fs::hard_link(documents.join("notes.txt"), workspace.join("shared")).unwrap();
    fs::hard_link(workspace.join("src/main.rs"), workspace.join("twin")).unwrap();
    symlink(&documents, workspace.join("junction")).unwrap();
    let output = probe(&rig, "", "append twin");
    assert!(
        output.success().stderr.contains("1 hard-linked"),
        "{}",
        output.stderr
    );
    for path in ["../Documents", "../Documents/notes.txt"] {
        assert!(
            !rig.descriptor(path).to_string().contains(SYNTHETIC),
            "{path}"
        );
    }
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn repair_mends_moved_files_and_broken_inheritance() {
    let rig = with_repository();
    rig.write("private/key", "old");
    rig.write("hook", "old");
    rig.set_descriptor("private", &format!("D:P(A;OICI;0x1f01ff;;;{})", stock::ANN));
    let output = probe(&rig, "", "say started");
    assert!(
        output.success().stderr.contains("`penfold repair`"),
        "{}",
        output.stderr
    );
    let token = rig.last_token();
    for (from, to) in [
        ("../Documents/notes.txt", "moved-in"),
        ("hook", ".git/hooks/moved"),
        (".mcp.json", "was-guarded"),
    ] {
        fs::rename(rig.workspace().join(from), rig.workspace().join(to)).unwrap();
    }
    let writable = || {
        ["moved-in", "private/key", "was-guarded", ".git/hooks/moved"]
            .map(|path| rig.allows(&token, Write, path))
    };
    assert_eq!(writable(), [false, false, false, true]);
    rig.penfold(&["repair"]);
    assert_eq!(writable(), [true, true, true, false]);
    assert!(rig.works(&token, Create, "private") && rig.descriptor("private").protected);
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn first_runs_that_race_both_get_their_guards() {
    let rig = with_repository();
    let files: Vec<String> = (0..300)
        .map(|number| format!("{}/{}/{number}", ["a", "b"][number % 2], number % 20))
        .collect();
    files.iter().for_each(|file| rig.write(file, "old"));
    let mut sessions = ["--protect a", "--protect b"].map(|flags| Session::begin(&rig, flags));
    sessions.iter_mut().for_each(Session::await_start);
    for launch in rig.launches() {
        let writable: Vec<bool> = files
            .iter()
            .map(|file| rig.allows(&launch.token, Write, file))
            .collect();
        assert!(writable.windows(2).all(|pair| pair[0] != pair[1]));
    }
    sessions.into_iter().for_each(Session::end);
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn a_guard_wins_over_a_files_own_grant_to_everyone() {
    let rig = with_repository();
    rig.set_descriptor(".git/config", "D:(A;;0x1f01ff;;;WD)");
    let before = rig.snapshot();
    assert_eq!(
        probe(&rig, "", "say started + append .git/config")
            .stdout
            .trim(),
        "started"
    );
    assert_eq!(contents(&rig, ".git/config"), "[core]\n");
    rig.penfold(&["forget", "."]).success();
    assert_eq!(changes_since(&rig, &before), [""; 0]);
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn a_null_dacl_is_refused_in_a_protected_tree_and_left_alone_elsewhere() {
    let rig = with_repository();
    let set = |path: &str, descriptor| {
        rig.edit(|machine| machine.files.set(&rig.workspace().join(path), descriptor));
    };
    set("src/main.rs", Descriptor::default());
    for path in [".git/hooks/pre-commit", ".mcp.json"] {
        let original = rig.descriptor(path);
        set(path, Descriptor::default());
        let refused = probe(&rig, "", &format!("append {path}"));
        assert_refused(&refused, 125, "NULL DACL");
        assert!(refused.stderr.contains(&rig.windows_path(path)));
        set(path, original);
    }
    probe(&rig, "", "append src/main.rs").success();
    assert!(!rig.allows(&rig.last_token(), Write, ".git/hooks/pre-commit"));
    assert_eq!(rig.descriptor("src/main.rs").dacl, None);
}
