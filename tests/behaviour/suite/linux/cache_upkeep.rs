//! How the workspace's caches and the user's meet, shown without any tool.

use std::fs::File;
use std::time::{Duration, SystemTime};

use crate::harness::linux::needs_namespaces;
use crate::harness::*;

const MOVED: &str = "--backend linux-landlock";

const LOCK_FILE: &str = "[[package]]\nname = 'leaf'\nversion = '1.0.0'\nsource = 'registry+x'\n";
const ARCHIVE: &str = "registry/cache/r/leaf-1.0.0.crate";

/// A cargo home with one locked and one other package.
fn fetch_by_hand(scene: &Scene) {
    scene.needs_flags(MOVED);
    scene.put("Cargo.lock", LOCK_FILE);
    for (file, contents) in [
        ("config.toml", "# the user's"),
        ("registry/index/r/.cache/le/af/leaf", "entry"),
        (ARCHIVE, "archive"),
        ("registry/cache/r/other-1.0.0.crate", "other"),
    ] {
        scene.put(format!("../home/.cargo/{file}"), contents);
    }
}

fn keep_the_state_on_a_small_disk(scene: &mut Scene) {
    scene.needs_tool("unshare -Urm true");
    scene.mkdir(Scene::STATE);
    let state = scene.shown(Scene::STATE);
    let mount = format!("mount -t tmpfs -o size=256k full {state}; exec \"$@\"");
    scene.wrap(["unshare", "-Urm", "sh", "-ec", &mount, "sh"]);
}

/// The clock of a file system is too coarse to order what a case does in a row.
fn put_later(scene: &Scene, relative: &str, contents: &str) {
    scene.put(relative, contents);
    let later = SystemTime::now() + Duration::from_secs(60);
    let file = File::open(scene.path(relative)).unwrap();
    file.set_modified(later).unwrap();
}

#[apply(case)]
fn any_tools_folder_in_dot_cache_is_read_and_written(scene: &mut Scene) {
    needs_namespaces();
    scene.put("../home/.cache/tool/old", "old");
    let script = "cd ~/.cache; echo ' more' >> tool/old; mkdir other; cp tool/old other/new";
    scene.sh("", script).ok();
    let seen = scene.sh("", "cd ~/.cache; cat tool/old other/new").ok();
    assert_eq!(seen, "oldold more");
    assert_eq!(scene.text("../home/.cache/tool/old"), "old");
    assert_eq!(scene.names("../home/.cache"), ["tool"]);
}

#[apply(case)]
fn with_no_cache_of_the_users_the_xdg_folder_is_the_workspaces(scene: &mut Scene) {
    scene.sh("", "echo kept > $XDG_CACHE_HOME/entry").ok();
    assert_eq!(scene.sh("", "cat $XDG_CACHE_HOME/entry").ok(), "kept");
    assert!(!scene.has("../home/.cache"));
}

#[apply(case)]
fn a_workspace_inside_a_cache_gains_no_writable_neighbours(scene: &mut Scene) {
    scene.put("../home/.cache/trees/one/file", "one");
    scene.cd("../home/.cache/trees/one");
    let script = "echo two > file; touch $XDG_CACHE_HOME/entry; touch ../beside || echo refused";
    assert_eq!(scene.sh("", script).ok(), "refused");
    assert_eq!(scene.text("../home/.cache/trees/one/file"), "two\n");
}

#[apply(case)]
fn a_cache_of_another_users_is_copied_from(scene: &mut Scene) {
    scene.needs_tool("chown 1:1 ../out/keep");
    fetch_by_hand(scene);
    scene.host_sh("chown -R 1:1 ~/.cargo; chmod -R a+w ~/.cargo");
    let script = format!("cd ${{CARGO_HOME:-~/.cargo}}; touch registry/new; cat {ARCHIVE}");
    assert_eq!(scene.sh("", &script).ok(), "archive");
}

#[apply(case)]
fn the_newer_of_the_users_file_and_the_kept_one_wins(scene: &mut Scene) {
    needs_namespaces();
    for name in ["changed", "deleted", "ours"] {
        scene.put(format!("../home/.cargo/registry/{name}"), "first ");
    }
    let change =
        "cd ~/.cargo/registry; rm deleted; sleep 0.02; printf 'kept ' | tee changed ours new";
    scene.sh("", change).ok();
    let read = "cd ~/.cargo/registry; cat *";
    assert_eq!(scene.sh("", read).ok().trim(), "kept first kept kept");
    for file in ["registry/changed", "registry/deleted"] {
        put_later(scene, &format!("../home/.cargo/{file}"), "later ");
    }
    assert_eq!(scene.sh("", read).ok().trim(), "later later kept kept");
}

#[apply(case)]
fn a_file_that_was_only_opened_for_writing_does_not_hide_the_users(scene: &mut Scene) {
    needs_namespaces();
    scene.put("../home/.cache/uv/db", "first");
    scene.sh("", "true >> ~/.cache/uv/db").ok();
    scene.sh("", "true").ok();
    scene.put("../home/.cache/uv/db", "later");
    assert_eq!(scene.sh("", "cat ~/.cache/uv/db").ok(), "later");
}

#[apply(case)]
fn a_clean_takes_the_workspaces_files_for_good_and_the_users_for_that_run(scene: &mut Scene) {
    needs_namespaces();
    for cache in [".cargo/registry", ".cache/uv", "go/pkg/mod/cache"] {
        scene.put(format!("../home/{cache}/users"), "");
        let sh = |script: &str| scene.sh("", &format!("d=~/{cache}; {script}")).ok();
        sh("touch $d/early");
        assert_eq!(sh("rm -r $d; mkdir $d; touch $d/late; ls $d"), "late");
        assert_eq!(sh("ls $d"), "late\nusers", "{cache}");
        sh("rm -r $d");
        assert_eq!(sh("ls $d"), "users", "{cache}");
    }
}

#[apply(case)]
fn a_folder_that_was_made_anew_is_not_mixed_with_the_users(scene: &mut Scene) {
    needs_namespaces();
    scene.put("../home/.cache/one/old", "");
    let script = "d=~/.cache/one; rm -r $d; mkdir -p $d/sub; touch $d/new; ls $d";
    assert_eq!(scene.sh("", script).ok(), "new\nsub");
    assert_eq!(scene.sh("", "ls ~/.cache/one").ok(), "old");
}

#[apply(case)]
fn the_harmless_part_of_npmrc_shows_in_its_place(scene: &mut Scene) {
    needs_namespaces();
    let settings = format!("ignore-scripts=true\n//npm.test/:_authToken={SECRET}\n");
    scene.put("../home/.npmrc", &settings);
    let seen = scene.sh("", "cat ~/.npmrc; ! echo more >> ~/.npmrc").ok();
    assert_eq!(seen, "ignore-scripts=true");
    assert_eq!(scene.text("../home/.npmrc"), settings);
    scene
        .enter("--hide ../home/.npmrc")
        .cannot("read ../home/.npmrc");
}

#[apply(case)]
fn status_counts_the_space_that_is_used_and_not_the_length_of_files(scene: &mut Scene) {
    scene.sh("", "truncate -s 5G $XDG_CACHE_HOME/sparse").ok();
    let status = scene.cli("status").ok();
    assert!(
        status.contains(&scene.shown(".")) && !status.contains("GiB"),
        "{status}"
    );
}

#[apply(case)]
fn a_moved_cargo_home_gets_the_locked_packages_and_the_config(scene: &mut Scene) {
    fetch_by_hand(scene);
    let read = "cd $CARGO_HOME; cat config.toml registry/cache/r/* registry/index/r/.cache/*/*/*";
    assert_eq!(scene.sh(MOVED, read).ok(), "# the user'sarchiveentry");
    put_later(scene, "../home/.cargo/config.toml", "# changed");
    assert_eq!(scene.sh(MOVED, read).ok(), "# changedarchiveentry");
}

#[apply(case)]
fn seeding_follows_no_link_that_a_run_has_left(scene: &mut Scene) {
    fetch_by_hand(scene);
    let out = scene.shown("../out");
    let plants = [
        format!("rm -r $CARGO_HOME; ln -s {out} $CARGO_HOME"),
        format!("cd $CARGO_HOME; rm -r .p* registry; ln -s {out} registry"),
        format!(
            "cd $CARGO_HOME; rm -r .p*; ln -sf {out}/keep {ARCHIVE}; ln -s {out} .penfold-seeded"
        ),
        format!("cd $CARGO_HOME; rm -r .p* {ARCHIVE}; mkfifo {ARCHIVE}"),
    ];
    for plant in plants {
        scene.sh(MOVED, &plant).ok();
        let read = format!("cat $CARGO_HOME/{ARCHIVE}");
        assert_eq!(scene.sh(MOVED, &read).ok(), "archive", "{plant}");
        assert_eq!(scene.names("../out"), ["keep"]);
        assert_eq!(scene.text("../out/keep"), "kept");
    }
}

#[apply(case)]
fn a_moved_go_gets_the_locked_modules_once_the_user_has_them(scene: &mut Scene) {
    scene.needs_flags(MOVED);
    scene.put("go.sum", "a.test/Leaf v1.0.0 h1:x\n");
    let folder = "cache/download/a.test/!leaf/@v";
    scene.put(format!("../home/go/pkg/mod/{folder}/list"), "v1.0.0");
    let list = format!("cd $GOMODCACHE; echo {folder}/* $GOPROXY");
    assert_eq!(scene.sh(MOVED, &list).ok(), format!("{folder}/*"));
    scene.put(format!("../home/go/pkg/mod/{folder}/v1.0.0.zip"), "");
    assert_eq!(scene.sh(MOVED, &list).ok(), format!("{folder}/v1.0.0.zip"));
}

#[apply(case)]
fn cargos_config_is_not_copied_where_cargo_would_read_both(scene: &mut Scene) {
    fetch_by_hand(scene);
    scene.put("../home/.gradle/init.d/a.gradle", "");
    scene.mkdir("../home/project");
    scene.cd("../home/project");
    let script = "test ! -e $CARGO_HOME/config.toml && ls $GRADLE_USER_HOME/init.d";
    assert_eq!(scene.sh(MOVED, script).ok(), "a.gradle");
}

#[apply(case)]
fn a_copy_that_an_earlier_run_got_goes_when_its_original_is_hidden(scene: &mut Scene) {
    needs_namespaces();
    fetch_by_hand(scene);
    let copy = scene.sh(MOVED, "ls $CARGO_HOME/config.toml").ok();
    scene.probe("", ("read", &*copy)).ok();
    scene
        .enter("--hide ../home/.cargo/config.toml")
        .cannot(("read", &*copy));
}

#[apply(case)]
fn seeding_copies_no_hidden_file(scene: &mut Scene) {
    fetch_by_hand(scene);
    scene.put("../home/.cargo/credentials.toml", SECRET);
    scene.link("credentials.toml", "../home/.cargo/config");
    let copies = "cd $CARGO_HOME; echo config* credentials*";
    assert_eq!(scene.sh(MOVED, copies).ok(), "config.toml credentials*");
    let flags = (MOVED, "--hide ../home/.cargo/config.toml");
    assert_eq!(scene.sh(flags, copies).ok(), "config* credentials*");
}

#[apply(case)]
fn a_command_that_fills_the_disk_under_an_overlay_gets_one_line(scene: &mut Scene) {
    needs_namespaces();
    scene.mkdir("../home/.npm");
    keep_the_state_on_a_small_disk(scene);
    let done = scene.sh("", "head -c 1M /dev/zero 2>&- >~/.npm/large");
    done.exits(1).mentions(&["is full", "penfold forget"]);
    // `--explain` adds that it saw no denial.
    assert_eq!(
        done.stderr.lines().count(),
        1 + usize::from(is_explaining())
    );
    assert_eq!(scene.sh("", "true").exits(0).stderr, "");
}

#[apply(case)]
fn a_full_disk_under_the_caches_gets_one_line(scene: &mut Scene) {
    fetch_by_hand(scene);
    scene.put(format!("../home/.cargo/{ARCHIVE}"), vec![0; 1 << 20]);
    keep_the_state_on_a_small_disk(scene);
    let done = scene.sh(MOVED, "true");
    done.fails_in_one_line(0, &["No space left", "penfold forget"]);
}
