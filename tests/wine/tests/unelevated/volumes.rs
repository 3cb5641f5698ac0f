//! Volumes that are not plain NTFS drives: ReFS, and a `subst` drive.

use std::fs;

use penfold_model::Operation::Write;
use penfold_wine::Rig;

use crate::{BACKEND, Session, eventually, exists, probe, with_repository, words};

/// Every file has the same 64-bit ID there, which is the worst that ReFS allows.
fn on_refs() -> Rig {
    let rig = with_repository();
    rig.edit(|machine| machine.needs_long_ids = true);
    rig
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn on_refs_two_files_linked_from_outside_are_not_taken_for_one() {
    let rig = on_refs();
    let at = |path| rig.workspace().join(path);
    rig.write("../Documents/second", "old");
    let outside = ["../Documents/notes.txt", "../Documents/second"];
    for (file, link) in outside.into_iter().zip(["a", "b"]) {
        fs::hard_link(at(file), at(link)).unwrap();
    }
    fs::hard_link(at("src/main.rs"), at("twin")).unwrap();
    probe(&rig, "", "append twin").success();
    let writable = outside.map(|file| rig.allows(&rig.last_token(), Write, file));
    assert_eq!(writable, [false; 2]);
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn on_refs_a_replaced_name_and_a_replaced_root_are_noticed() {
    let rig = on_refs();
    let at = |path| rig.workspace().join(path);
    let session = Session::start(&rig, "");
    rig.write("draft", "new");
    fs::rename(at("draft"), at(".mcp.json")).unwrap();
    eventually(|| !rig.allows(&rig.last_token(), Write, ".mcp.json"));
    session.end();

    probe(&rig, "--workspace src", "append main.rs").success();
    fs::rename(at("src"), at("moved")).unwrap();
    rig.write("src/main.rs", "old");
    probe(&rig, "--workspace src", "append main.rs").success();
    assert!(!rig.allows(&rig.last_token(), Write, "moved/main.rs"));
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn a_subst_drive_names_the_same_root_as_its_folder() {
    let rig = with_repository();
    probe(&rig, "--workspace src", "append main.rs").success();
    let (token, drive) = (rig.last_token(), rig.subst("src"));
    let root = format!(r"{}:\", drive.letter);
    probe(&rig, &format!("--workspace {root}"), "write named").success();
    assert_eq!(rig.last_token(), token);

    let mut from_there = rig.command("penfold");
    from_there.current_dir(rig.workspace().join("src"));
    from_there.arg("run").args(BACKEND);
    rig.run(from_there.args(words("-- probe write current")))
        .success();
    assert_eq!(rig.last_token(), token);
    assert!(exists(&rig, "src/named") && exists(&rig, "src/current"));
}
