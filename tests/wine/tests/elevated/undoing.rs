//! Undoing what no record describes any more.

use std::fs;

use crate::*;

#[test]
fn a_workspace_that_was_moved_is_restored_even_after_uninstall() {
    let Some(rig) = with_repository() else { return };
    let before = ["src", "src/main.rs"].map(|path| rig.descriptor(path));
    rig.set_up_for(TIER[1]);
    probe(&rig, "--workspace src", "append main.rs").success();
    rig.wait_until_idle();
    let moved = rig.drive().join("moved");
    fs::rename(rig.workspace().join("src"), &moved).unwrap();
    assert!(upkeep(&rig, "uninstall").stdout.contains("on its new path"));
    let after = || [moved.clone(), moved.join("main.rs")].map(|path| rig.descriptor(path));
    assert_ne!(after(), before);
    rig.penfold(&["forget", &rig.windows_path(&moved)])
        .success();
    assert_eq!(after(), before);
}

#[test]
fn a_hidden_path_whose_record_is_lost_is_still_listed_and_restored() {
    let Some(rig) = set_up() else { return };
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
