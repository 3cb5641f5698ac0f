//! The layers over the user's package caches, tried with the probe.

use std::fs::File;
use std::os::unix::fs::MetadataExt;

use crate::harness::linux::needs_namespaces;
use crate::harness::*;

const CACHE: &str = "../home/.cargo";

fn with_a_cache(scene: &Scene) {
    needs_namespaces();
    for file in ["registry/a", "registry/b", "git/db/c"] {
        scene.put(format!("{CACHE}/{file}"), "the user's");
    }
}

fn in_cache(steps: &str) -> String {
    steps.replace('@', &format!("{CACHE}/"))
}

#[apply(case)]
fn an_index_keeps_additions_and_replacements_and_none_reaches_the_user(scene: &mut Scene) {
    with_a_cache(scene);
    let before = scene.snapshot();
    for steps in [
        "write @registry/a changed + remove @registry/b",
        "remove @git/db + write @git/db/fresh new",
        "write @draft/d moved + rename @draft @registry/final",
        "set-mode @registry/final 555 + write @registry/b back + remove @registry/b",
    ] {
        let done = scene.probe("", in_cache(steps));
        assert_eq!(done.exits(0).stderr, "");
    }
    let look =
        in_cache("list @registry + list @git/db + read @registry/a + read @registry/final/d");
    assert_eq!(
        scene.probe("", look).ok(),
        "a b final\nc fresh\nchanged\nmoved"
    );
    scene.is_unchanged_since(&before, "the runs");
    scene.cli("forget .").ok();
    assert_eq!(scene.probe("", in_cache("list @registry")).ok(), "a b");
}

#[apply(case)]
fn what_overlapping_runs_add_is_all_kept(scene: &mut Scene) {
    with_a_cache(scene);
    let mut runs = [(); 4].map(|()| scene.enter(""));
    for (n, inside) in runs.iter_mut().enumerate() {
        inside.does(in_cache(&format!("write @registry/new/{n}")));
    }
    runs.into_iter()
        .for_each(|inside| assert_eq!(inside.leave().stderr, ""));
    assert_eq!(
        scene.probe("", in_cache("list @registry/new")).ok(),
        "0 1 2 3"
    );
}

#[apply(case)]
fn a_long_run_keeps_its_cache_while_others_come_and_go(scene: &mut Scene) {
    with_a_cache(scene);
    scene.probe("", in_cache("write @registry/kept/first")).ok();
    let mut long = scene.enter("");
    long.does(in_cache("list @registry/kept"));
    scene
        .probe("", in_cache("write @registry/kept/second"))
        .ok();
    long.does(in_cache("read @registry/kept/first"));
    long.does(in_cache("write @registry/kept/third"));
    long.does(in_cache("write @registry/kept/second again"));
    long.leave();
    assert_eq!(
        scene.probe("", in_cache("list @registry/kept")).ok(),
        "first second third"
    );
}

#[apply(case)]
fn what_the_user_fetches_between_runs_is_seen(scene: &mut Scene) {
    with_a_cache(scene);
    scene.probe("", in_cache("write @registry/own")).ok();
    scene.put(in_cache("@registry/fetched"), "later");
    assert_eq!(
        scene.probe("", in_cache("read @registry/fetched")).ok(),
        "later"
    );
}

#[apply(case)]
fn additions_survive_a_killed_launcher(scene: &mut Scene) {
    with_a_cache(scene);
    let mut inside = scene.enter("");
    inside.does(in_cache("write @registry/new"));
    inside.process.kill();
    inside.process.finish();
    eventually("a run sees it", || {
        scene
            .probe("", in_cache("read @registry/new"))
            .status
            .success()
    });
}

#[apply(case)]
fn additions_survive_a_launcher_that_was_killed_beside_another_run(scene: &mut Scene) {
    with_a_cache(scene);
    let (first, mut second) = (scene.enter(""), scene.enter(""));
    second.does(in_cache("write @registry/new"));
    second.process.kill();
    second.process.finish();
    first.leave();
    eventually("a run sees it", || {
        let done = scene.probe("", in_cache("read @registry/new"));
        done.status.success()
    });
}

#[apply(case)]
fn a_part_of_a_cache_that_is_linked_elsewhere_is_overlaid_there(scene: &mut Scene) {
    needs_namespaces();
    scene.put("../out/big/old", "the user's");
    scene.mkdir(CACHE);
    scene.link("../../out/big", &format!("{CACHE}/registry"));
    scene.probe("", in_cache("write @registry/new")).ok();
    assert_eq!(scene.probe("", in_cache("list @registry/")).ok(), "new old");
    assert_eq!(scene.names("../out/big"), ["old"]);
    scene.stops("", &["write ../out/new"]);
}

#[apply(case)]
fn no_run_gets_an_upper_folder_that_an_earlier_one_wrote(scene: &mut Scene) {
    with_a_cache(scene);
    let mut earlier: Vec<File> = Vec::new();
    for is_killed in [false, true, false] {
        let mut inside = scene.enter("");
        inside.does(in_cache(&format!("write @registry/new{}", earlier.len())));
        let found = scene.host((
            "find",
            Scene::STATE,
            "-name work -prune -o -path */upper/* -name .cargo -print",
        ));
        let upper = scene.path(found);
        for folder in &earlier {
            assert_ne!(
                folder.metadata().unwrap().ino(),
                upper.metadata().unwrap().ino()
            );
        }
        earlier.push(File::open(&upper).unwrap());
        if is_killed {
            inside.process.kill();
            let slot = upper.ancestors().find(|up| up.ends_with("0"));
            File::open(slot.unwrap()).unwrap().lock().unwrap();
        } else {
            inside.leave();
        }
    }
    let listed = scene.probe("", in_cache("list @registry")).ok();
    assert_eq!(listed, "a b new0 new1 new2");
}

#[apply(case)]
fn a_token_in_a_cache_stays_hidden_whatever_earlier_runs_did(scene: &mut Scene) {
    with_a_cache(scene);
    scene
        .probe(
            "",
            in_cache("symlink ../../out/keep @credentials.toml + write @registry/new"),
        )
        .ok();
    let files = [in_cache("@credentials.toml"), in_cache("@credentials")];
    scene.hides("", &files);
    let mut inside = scene.enter("");
    for step in [
        "rename @credentials @shown",
        "hard-link @credentials @shown",
    ] {
        let _ = inside.tries(in_cache(step));
        assert_ne!(inside.tries(in_cache("read @shown")).as_deref(), Ok(SECRET));
    }
    assert_eq!(inside.does("read ../out/keep"), "kept");
}

/// `cargo login` on the host, while an agent works.
#[apply(case)]
fn a_token_that_appears_in_a_cache_during_a_run_is_hidden(scene: &mut Scene) {
    with_a_cache(scene);
    let mut inside = scene.enter("");
    scene.put(in_cache("@credentials.toml"), SECRET);
    eventually("it is hidden", || {
        inside.tries(in_cache("read @credentials.toml")).as_deref() != Ok(SECRET)
    });
}

#[apply(case)]
fn a_cache_in_home_opens_nothing_else_there(scene: &mut Scene) {
    with_a_cache(scene);
    scene.put("../home/.npm/entry", "");
    scene.hides("", &["../home/.ssh/id"]);
    let mut inside = scene.enter("");
    inside.cannot(in_cache("read @../.ssh/id"));
    scene.stops_in(
        &mut inside,
        &[
            in_cache("write @../new"),
            in_cache("rename @ ../home/moved"),
        ],
    );
}

#[apply(case)]
fn write_on_a_cache_makes_it_the_users_own_again(scene: &mut Scene) {
    with_a_cache(scene);
    scene.allows("--write ~/.cargo", &[in_cache("write @registry/new")]);
    scene.allows("--write ~/.cargo/git", &[in_cache("write @git/new")]);
}

#[apply(case)]
fn why_and_explain_know_that_a_cache_takes_writes(scene: &mut Scene) {
    with_a_cache(scene);
    scene.cli(in_cache("why write @registry/new")).exits(0);
    scene.probe(EXPLAIN, in_cache("write @registry/new")).ok();
    assert_eq!(scene.denials(), [""; 0]);
}

#[apply(case)]
fn a_file_that_one_run_adds_and_another_removes_is_not_listed(scene: &mut Scene) {
    with_a_cache(scene);
    for steps in ["write @own/a + write @own/b", "remove @own/a"] {
        scene.probe("", in_cache(steps)).ok();
    }
    assert_eq!(scene.probe("", in_cache("list @own")).ok(), "b");
}

#[apply(case)]
fn what_a_killed_run_left_does_not_replace_a_newer_file(scene: &mut Scene) {
    with_a_cache(scene);
    let (mut first, mut second) = (scene.enter(""), scene.enter(""));
    second.does(in_cache("write @registry/entry old"));
    second.does(in_cache("write @registry/other"));
    second.process.kill();
    second.process.finish();
    // Longer than a tick of the file system's clock.
    std::thread::sleep(std::time::Duration::from_millis(30));
    first.does(in_cache("write @registry/entry new"));
    first.leave();
    let _first_slot = scene.enter("");
    eventually("the killed run's files are kept", || {
        scene
            .probe("", in_cache("read @registry/other"))
            .status
            .success()
    });
    assert_eq!(
        scene.probe("", in_cache("read @registry/entry")).ok(),
        "new"
    );
}

#[apply(case)]
fn a_link_on_the_way_to_an_absent_token_does_not_stop_later_runs(scene: &mut Scene) {
    with_a_cache(scene);
    scene.mkdir("../home/.cache");
    scene
        .probe("", "symlink /usr ../home/.cache/huggingface")
        .ok();
    // Enough to look at for the launch to check the absent names again.
    (0..5000).for_each(|number| scene.mkdir(format!("many/{number}")));
    scene.probe("", "exit 0").ok();
}

/// Before Linux 6.6, tmpfs cannot mark a folder as replaced, so there the tool is moved.
#[apply(case)]
fn a_folder_can_be_replaced_with_the_state_on_tmpfs(scene: &mut Scene) {
    with_a_cache(scene);
    scene.needs_tool("unshare -Urm true");
    scene.mkdir(Scene::STATE);
    let mount = format!(
        "mount -t tmpfs state {}; exec \"$@\"",
        scene.shown(Scene::STATE)
    );
    scene.wrap(["unshare", "-Urm", "sh", "-ec", &mount, "sh"]);
    let script = "d=${CARGO_HOME:-~/.cargo}/git; rm -rf $d && mkdir -p $d/new && ls $d";
    assert_eq!(scene.sh("", script).ok(), "new");
}

#[apply(case)]
fn a_run_that_only_closes_a_cache_leaves_it_open_for_the_next(scene: &mut Scene) {
    with_a_cache(scene);
    scene.mkdir(format!("{CACHE}/bin"));
    for steps in ["exit 0", "set-mode @ 0", "exit 0", "write @registry/new"] {
        scene.probe("", in_cache(steps)).ok();
    }
    let listed = scene.probe("", in_cache("list @registry")).ok();
    assert_eq!(listed, "a b new");
}
