//! What a workspace keeps of its runs' changes to the caches, and what it must not.

use std::fs;

use crate::harness::linux::needs_namespaces;
use crate::harness::*;

/// Adds rows to a database in WAL mode, prints their number, and with `die` leaves it unclosed.
const ADD_ROWS: &str = "import os, sqlite3, sys
db = sqlite3.connect(os.path.expanduser(sys.argv[1]))
db.execute('pragma journal_mode=wal')
db.execute('create table if not exists t(k primary key)')
db.executemany('insert into t values(randomblob(99))', [()] * int(sys.argv[2]))
db.commit()
assert db.execute('pragma integrity_check').fetchall() == [('ok',)]
print(db.execute('select count(*) from t').fetchone()[0], flush=True)
os._exit(0) if sys.argv[3:] else db.close()";

const PNPM_INDEX: &str = "~/.local/share/pnpm/store/v11/index.db";

fn add_rows(file: &str, arguments: &str) -> impl Words {
    (
        ["python3", "-c", ADD_ROWS, file].map(str::to_owned),
        arguments.to_owned(),
    )
}

fn with_a_tool(scene: &Scene) {
    needs_namespaces();
    scene.put("../home/.cache/tool/old", "old");
    scene.put("../home/.npm/_cacache/content-v2/old", "old");
}

/// The folder of the workspace's layers, once a run has made it.
fn layers(scene: &Scene) -> String {
    scene.host(("find", Scene::STATE, "-name layers -prune"))
}

#[apply(case)]
fn a_new_folder_is_kept_until_the_user_has_one_of_its_name(scene: &mut Scene) {
    with_a_tool(scene);
    scene
        .sh(
            "",
            "cd ~/.cache/tool; echo more >> old; touch loose; mkdir v1; touch v1/a v1/b",
        )
        .ok();
    scene.sh("", "cd ~/.cache/tool/v1; rm a; touch c").ok();
    let list = "cd ~/.cache/tool; echo * v1/*; cat old";
    assert_eq!(scene.sh("", list).ok(), "old v1 v1/b v1/c\nold");
    scene.put("../home/.cache/tool/v1/users", "");
    assert_eq!(scene.sh("", list).ok(), "old v1 v1/users\nold");
    scene.remove("../home/.cache/tool/v1");
    assert_eq!(scene.sh("", list).ok(), "old v1/*\nold");
}

#[apply(case)]
fn a_kept_folder_does_not_hide_a_link_that_the_user_puts_above_it(scene: &mut Scene) {
    with_a_tool(scene);
    scene.sh("", "mkdir ~/.cache/tool/v1").ok();
    scene.host_sh("cd ~/.cache; mv tool moved; ln -s moved tool");
    assert_eq!(scene.sh("", "ls ~/.cache/tool/").ok(), "old");
}

#[apply(case)]
fn a_database_and_its_side_files_come_from_one_side(scene: &mut Scene) {
    needs_namespaces();
    scene.needs_tool("python3 --version");
    scene.host_sh("cd; mkdir -p .cache/tool .cache/uv .local/share/pnpm/store/v11");
    for (file, is_kept) in [
        ("~/.cache/tool/db", false),
        ("~/.cache/uv/db", true),
        (PNPM_INDEX, true),
    ] {
        let inside = |arguments| scene.run("", add_rows(file, arguments)).ok();
        assert_eq!(inside("5 die"), "5");
        assert_eq!(scene.host(add_rows(file, "2000")), "2000");
        assert_eq!(inside("50 die"), "2050");
        assert_eq!(inside("1"), if is_kept { "2051" } else { "2001" });
        assert_eq!(inside("0 die"), if is_kept { "2051" } else { "2000" });
        assert_eq!(scene.host(add_rows(file, "2000 die")), "4000");
        assert_eq!(inside("1"), "4001");
    }
}

#[apply(case)]
fn a_kept_database_does_not_meet_a_log_that_the_user_begins_during_a_run(scene: &mut Scene) {
    needs_namespaces();
    scene.needs_tool("python3 --version");
    scene.mkdir("../home/.local/share/pnpm/store/v11");
    scene.host(add_rows(PNPM_INDEX, "1"));
    scene.run("", add_rows(PNPM_INDEX, "1")).ok();
    let mut inside = scene.enter("");
    scene.host(add_rows(PNPM_INDEX, "9 die"));
    assert_eq!(
        inside.does("list ../home/.local/share/pnpm/store/v11"),
        "index.db"
    );
}

#[apply(case)]
fn installed_programs_cannot_be_written(scene: &mut Scene) {
    needs_namespaces();
    let folders = [
        ".cargo/bin",
        ".dotnet/tools",
        ".local/share/uv/tools",
        ".local/share/pnpm",
        "go/bin",
    ];
    scene.host_sh("cd; mkdir -p .cargo .dotnet .local/share/pnpm/store go/pkg");
    for are_there in [false, true] {
        for folder in folders {
            if are_there {
                scene.put(format!("../home/{folder}/.lock"), "");
            }
            let script = format!(
                "echo started; d=~/{folder}; mkdir -p $d && echo x > $d/new || echo refused"
            );
            assert_eq!(scene.sh("", &script).ok(), "started\nrefused", "{folder}");
            scene
                .cli(format!("why write ../home/{folder}/new"))
                .exits(1);
        }
    }
    scene
        .sh(
            "",
            "exec 3<> ~/.local/share/uv/tools/.lock; touch ~/.cargo/.package-cache",
        )
        .ok();
    scene.allows("--write ~/.cargo/bin", &["write ../home/.cargo/bin/new"]);
}

#[apply(case)]
fn settings_in_a_cache_cannot_be_changed(scene: &mut Scene) {
    needs_namespaces();
    scene.put("../home/.cargo/config.toml", "# the user's");
    scene.put("../home/.gradle/gradle.properties", "# the user's");
    scene.link("../../out", "../home/.cargo/bin");
    scene.stops(
        "",
        &[
            "append ../home/.cargo/config.toml",
            "remove ../home/.gradle/gradle.properties",
            "write ../home/.cargo/bin/new",
        ],
    );
    scene.enter("").cannot("append ../home/.cargo/config.toml");
}

#[apply(case)]
fn overlapping_runs_have_separate_copies_of_which_one_is_kept(scene: &mut Scene) {
    with_a_tool(scene);
    let folder = "../home/.cache/own";
    for (round, expected) in [("a", "a2"), ("b", "a2 b1")] {
        let (mut first, mut second) = (scene.enter(""), scene.enter(""));
        first.does(format!("write {folder}/{round}1"));
        second.does(format!("write {folder}/{round}2"));
        first.leave();
        assert!(!second.does(format!("list {folder}")).contains('1'));
        second.leave();
        assert_eq!(scene.probe("", format!("list {folder}")).ok(), expected);
    }
}

#[apply(case)]
fn a_live_run_keeps_its_copy_of_a_folder_that_another_makes_anew(scene: &mut Scene) {
    with_a_tool(scene);
    let folder = "../home/.cache/own";
    scene.probe("", format!("write {folder}/old")).ok();
    let mut live = scene.enter("");
    let replace = format!("remove {folder} + write {folder}/new");
    scene.probe("", replace).ok();
    assert_eq!(live.does(format!("list {folder}")), "old");
    live.does(format!("write {folder}/more"));
    live.leave();
    assert_eq!(scene.probe("", format!("list {folder}")).ok(), "new");
}

#[apply(case)]
fn an_interrupted_run_keeps_its_downloads_and_no_half_made_folder(scene: &mut Scene) {
    with_a_tool(scene);
    scene
        .sh("", "mkdir ~/.cache/done; touch ~/.cache/done/a")
        .ok();
    let ends = [
        ("", "kill -9 $$"),
        ("", "exit 130"),
        ("--timeout 2", "sleep 60"),
    ];
    for (number, (flags, end)) in ends.into_iter().enumerate() {
        let script = format!(
            "cd; mkdir .cache/half; touch .cache/done/b .npm/_cacache/content-v2/{number}; {end}"
        );
        assert!(!scene.sh(flags, &script).status.success());
    }
    let mut inside = scene.enter("");
    inside.does("write ../home/.cache/half/a");
    inside.does("write ../home/.npm/_cacache/content-v2/3");
    inside.process.kill();
    inside.process.finish();
    let list = "cd ~/.npm/_cacache/content-v2; echo *; cd ~/.cache; echo */*";
    eventually("the killed run's download is kept", || {
        scene.sh("", list).ok().contains('3')
    });
    assert_eq!(scene.sh("", list).ok(), "0 1 2 3 old\ndone/a tool/old");
}

#[apply(case)]
fn renaming_a_folder_of_the_users_fails_before_it_changes_anything(scene: &mut Scene) {
    with_a_tool(scene);
    let mut inside = scene.enter("");
    inside.cannot("rename ../home/.cache/tool ../home/.cache/other");
    assert_eq!(inside.does("list ../home/.cache"), "tool");
    assert_eq!(
        scene.sh("", "cd ~/.cache; mv tool other; echo */*").ok(),
        "other/old"
    );
}

#[apply(case)]
fn after_a_restart_only_what_reached_the_disk_is_kept(scene: &mut Scene) {
    with_a_tool(scene);
    let add = |name| format!("cd; mkdir .cache/{name}; touch .npm/_cacache/content-v2/{name}");
    scene.sh("", &add("early")).ok();
    // While this has the first layer mounted, the second is not merged into it.
    let inside = scene.enter("");
    scene.sh("", &add("late")).ok();
    let file = format!("{}/v2/catalog.json", layers(scene));
    let mut catalog: serde_json::Value = serde_json::from_str(&scene.text(&file)).unwrap();
    (catalog["boot"], catalog["first_unsynced"]) = ("earlier".into(), 1.into());
    scene.put(&file, catalog.to_string());
    inside.leave();
    let list = "cd ~/.cache; echo *; cd ~/.npm/_cacache/content-v2; echo *";
    assert_eq!(scene.sh("", list).ok(), "early tool\nearly old");
    scene.put(&file, "\0\0");
    assert_eq!(scene.sh("", list).ok(), "tool\nold");
}

#[apply(case)]
fn a_folder_is_kept_by_moving_it_and_what_is_dropped_is_deleted_later(scene: &mut Scene) {
    with_a_tool(scene);
    let fill = "mkdir $d; cd $d; seq -f f%g 300 | xargs touch; mkdir -p $(seq -s/ 200); chmod -R a-w .; stat -c %i .";
    let inode = scene.sh("", &format!("d=~/.cache/big; {fill}")).ok();
    assert_eq!(
        scene.host(("find", layers(scene), "-name big -prune -printf %i")),
        inode
    );
    assert_eq!(
        scene
            .sh("", "stat -c %A ~/.cache/big | grep -c w || :")
            .ok(),
        "0"
    );
    scene.mkdir("../home/.cache/big");
    eventually("it is deleted", || {
        scene.sh("", "sleep 0.05").ok();
        scene
            .host(("find", layers(scene), "-name 199 -prune"))
            .is_empty()
    });
}

/// Version 0.1.0 had one layer over the user's caches, and numbered slots.
#[apply(case)]
fn what_the_first_release_kept_still_opens(scene: &mut Scene) {
    with_a_tool(scene);
    scene.needs_tool("python3 --version");
    scene.sh("", "true").ok();
    let (root, home) = (layers(scene), scene.shown("../home"));
    fs::remove_dir_all(scene.path(format!("{root}/v2"))).unwrap();
    scene.host(add_rows("~/.cache/tool/db", "7"));
    for (layer, file) in [
        ("kept", ".cache/tool/loose"),
        ("kept", ".cache/tool/stale"),
        ("kept", ".cache/tool/db-wal"),
        ("kept", ".cache/own/deep/file"),
        ("kept", ".npm/_cacache/content-v2/kept"),
        ("1/upper", ".npm/_cacache/content-v2/killed"),
    ] {
        scene.put(format!("{root}/{layer}{home}/{file}"), "kept");
    }
    scene.mkdir(format!("{root}/0/upper"));
    scene.mkdir(format!("{root}/1/work0/work"));
    // Longer than a tick of the file system's clock.
    scene.host_sh("sleep 0.02; echo newer > ~/.cache/tool/stale");
    let list = "cd; find .cache .npm -type f -printf '%f\n' | sort | xargs; cat .cache/tool/stale";
    for _ in 0..2 {
        assert_eq!(
            scene.sh("", list).ok(),
            "db file kept killed loose old old stale\nnewer"
        );
    }
    assert_eq!(scene.names(&root), ["v2"]);
}

#[apply(case)]
fn a_full_disk_does_not_stop_a_run_that_frees_it(scene: &mut Scene) {
    with_a_tool(scene);
    scene.needs_tool("unshare -Urm true");
    scene.mkdir(Scene::STATE);
    let state = scene.shown(Scene::STATE);
    let lines = format!(
        "mount -t tmpfs -o size=1m small {state}; p=$1
        $p run -- sh -c 'cat /dev/zero > $TMPDIR/large' 2>&- && exit 9
        $p run -- sh -c 'rm $TMPDIR/large'; exec \"$@\""
    );
    scene.wrap(["unshare", "-Urm", "sh", "-ec", &lines, "sh"]);
    assert_eq!(
        scene
            .sh("", "test ! -e $TMPDIR/large; cat ~/.cache/tool/old")
            .ok(),
        "old"
    );
}

#[apply(case)]
fn gradle_looks_for_no_daemon_of_the_users(scene: &mut Scene) {
    scene.mkdir("../home/.gradle/daemon");
    let options = scene.sh("", "echo $GRADLE_OPTS").ok();
    let (_, register) = options
        .split_once("-Dorg.gradle.daemon.registry.base=")
        .unwrap();
    scene.sh("", &format!("mkdir -p {register}")).ok();
    assert_eq!(scene.names("../home/.gradle"), ["daemon"]);
    assert_eq!(scene.names("../home/.gradle/daemon"), [""; 0]);
}
