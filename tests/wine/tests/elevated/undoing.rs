//! Undoing what no record describes any more.

use std::fs;
use std::path::Path;

use crate::*;

#[test]
fn a_workspace_that_was_moved_is_restored_even_after_uninstall() {
    let Some(rig) = set_up() else { return };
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
