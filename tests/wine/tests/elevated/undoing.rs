//! Undoing what no record describes any more.

use std::fs;
use std::path::Path;

use crate::*;

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn a_workspace_that_was_moved_is_restored_even_after_uninstall() {
    let rig = set_up();
    let [old, new] = ["old", "new"].map(|name| rig.drive().join(name));
    let acls = |top: &Path| [top, &top.join("file")].map(|path| rig.descriptor(path));
    rig.write(old.join("file"), "");
    let (before, flags) = (
        acls(&old),
        format!("--workspace {}", rig.windows_path(&old)),
    );
    probe(&rig, &flags, "append file").success();
    rig.wait_until_idle();
    fs::rename(old, &new).unwrap();
    assert!(upkeep(&rig, "uninstall").stdout.contains("on its new path"));
    assert_ne!(acls(&new), before);
    rig.penfold(&["forget", &rig.windows_path(&new)]).success();
    assert_eq!(acls(&new), before);
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn a_hidden_path_whose_record_is_lost_is_still_listed_and_restored() {
    let rig = set_up();
    let file = rig.drive().join("data/private/file");
    rig.write(&file, "made-up");
    let (before, hidden) = (rig.descriptor(&file), rig.drive().join("data/private"));
    let hidden = rig.windows_path(hidden);
    probe(&rig, &format!("--hide {hidden}"), "say started").success();
    rig.wait_until_idle();
    assert_ne!(rig.descriptor(&file), before);
    fs::remove_dir_all(state(&rig).join("journal")).unwrap();
    assert!(upkeep(&rig, "status").stdout.contains(&hidden));
    upkeep(&rig, "uninstall").success();
    assert_eq!(rig.descriptor(&file), before);
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn a_file_that_was_linked_into_a_root_is_restored_after_that_link_has_gone() {
    let rig = set_up();
    let at = |name: &str| rig.drive().join(name);
    let store = ["store/kept", "store/dropped"].map(at);
    for (is_refs, undo) in [
        (false, r"forget \app"),
        (true, "repair"),
        (false, "uninstall"),
    ] {
        rig.edit(|machine| machine.needs_long_ids = is_refs);
        rig.write(at("app/index.js"), "");
        for (file, link) in store.iter().zip(["app/a", "app/b"]) {
            rig.write(file, "");
            fs::hard_link(file, at(link)).unwrap();
        }
        let before = rig.descriptor(&store[0]);
        probe(&rig, r"--workspace \app", "read a").success();
        rig.wait_until_idle();
        assert_ne!(rig.descriptor(&store[0]), before);
        fs::remove_dir_all(at("app")).unwrap();
        fs::remove_file(&store[1]).unwrap();
        upkeep(&rig, undo).success();
        assert_eq!(rig.descriptor(&store[0]), before, "{undo}");
    }
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn a_file_that_is_linked_into_two_roots_stays_readable_when_one_is_forgotten() {
    let rig = set_up();
    let (file, other) = (rig.drive().join("store/file"), rig.drive().join("app"));
    rig.write(&file, "");
    rig.write(other.join("index.js"), "");
    rig.set_descriptor(&file, "D:P(A;;0x1f01ff;;;S-1-5-21-1111-2222-3333-1001)");
    rig.edit(|machine| {
        let mut inheriting = machine.files.descriptor(&file);
        inheriting.protected = false;
        machine.files.set(&file, inheriting);
    });
    for root in [&other, &rig.workspace()] {
        fs::hard_link(&file, root.join("link")).unwrap();
    }
    for flags in [r"--workspace \app", ""] {
        probe(&rig, flags, "read link").success();
    }
    upkeep(&rig, "forget .").success();
    probe(&rig, r"--workspace \app", "read link").success();
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn a_grant_on_a_folder_of_the_path_is_restored_although_its_record_is_lost() {
    let rig = set_up();
    let (tools, file) = (rig.drive().join("tools"), rig.drive().join("tools/file"));
    rig.write(&file, "");
    rig.set_descriptor(
        &tools,
        "D:P(A;OICI;0x1f01ff;;;S-1-5-21-1111-2222-3333-1001)",
    );
    let before = rig.descriptor(&tools);
    let flags = format!("--env PATH={}", rig.windows_path(&tools));
    penfold(&rig, "run", &[&words(&flags)[..], &["-c", "exit"]].concat()).success();
    rig.wait_until_idle();
    assert_ne!(rig.descriptor(&tools), before);
    fs::remove_dir_all(state(&rig).join("journal")).unwrap();
    upkeep(&rig, "uninstall").success();
    assert_eq!(rig.descriptor(&tools), before);
}
