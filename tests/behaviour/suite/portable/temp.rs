//! Each workspace has its own temp folder and caches.

use std::path::PathBuf;

use crate::harness::*;

/// The names are unique, in case a failed guard shares the host's temp folder.
fn file_in(scene: &Scene, folder: String) -> PathBuf {
    PathBuf::from(folder).join(scene.root.with_extension("note").file_name().unwrap())
}

#[apply(case)]
fn the_temp_variables_name_a_writable_folder_in_every_mode(scene: &mut Scene) {
    for flags in ["", "--mode read-only"] {
        let mut inside = scene.enter(flags);
        let file = file_in(scene, inside.does("temp"));
        inside.does(("write", &file));
        inside.does(("remove", &file));
    }
}

#[apply(case)]
fn the_callers_temp_folder_is_not_granted(scene: &mut Scene) {
    needs("write");
    let names = ["TMPDIR", "TMP", "TEMP"];
    names
        .iter()
        .for_each(|name| scene.set(name, scene.path("../out")));
    let mut inside = scene.enter("");
    let temp = inside.does("temp");
    for name in names.iter().skip(usize::from(cfg!(windows))) {
        assert_eq!(
            PathBuf::from(inside.does(["variable", name])),
            PathBuf::from(&temp),
            "{name}"
        );
    }
    scene.stops_in(&mut inside, &["write ../out/new"]);
}

#[apply(case)]
fn it_is_kept_between_runs_and_shared_with_no_other_workspace(scene: &mut Scene) {
    let file = file_in(scene, scene.probe("", "temp").ok());
    scene.probe("", ("write", &file, SECRET)).ok();
    assert_eq!(scene.probe("", ("read", &file)).ok(), SECRET);
    let mut other = scene.enter("--workspace ../out");
    let same_name = file_in(scene, other.does("temp"));
    other.cannot(("read", same_name));
    let _ = other.tries(("append", &file));
    assert_eq!(scene.probe("", ("read", &file)).ok(), SECRET);
}

#[apply(case)]
fn runs_at_the_same_time_share_it(scene: &mut Scene) {
    let (mut first, mut second) = (scene.enter(""), scene.enter("--mode read-only"));
    let file = file_in(scene, first.does("temp"));
    first.does(("write", &file, "shared"));
    assert_eq!(second.does(("read", &file)), "shared");
}

#[apply(case)]
fn a_cache_keeps_what_a_workspace_adds_and_the_users_never_changes(scene: &mut Scene) {
    scene.put("../home/.cargo/registry/old", "the user's");
    let entry = |inside: &mut Session| {
        let moved = inside.tries("variable CARGO_HOME").map(PathBuf::from);
        moved
            .unwrap_or(scene.path("../home/.cargo"))
            .join("registry/new")
    };
    let mut inside = scene.enter("--mode read-only");
    let new = entry(&mut inside);
    inside.does(("write", new, "added"));
    inside.leave();
    assert_eq!(scene.names("../home/.cargo/registry"), ["old"]);
    for (flags, expected) in [("", Some("added")), ("--workspace ../out", None)] {
        let mut inside = scene.enter(flags);
        let new = entry(&mut inside);
        assert_eq!(inside.tries(("read", new)).ok().as_deref(), expected);
    }
}
