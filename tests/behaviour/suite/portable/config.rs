//! The user's config file, and the workspace's.

use crate::harness::*;

const WORKSPACE_CONFIG: &str = ".penfold/config.toml";

#[apply(case)]
fn paths_in_a_file_start_at_the_workspace_or_at_home(scene: &mut Scene) {
    scene.mkdir("../home/notes");
    scene.mkdir("deep/down");
    scene.put(Scene::CONFIG, "writable_roots = ['../out/', '~/notes']");
    scene.cd("deep/down");
    let steps = ["../out/new", "../home/notes/new"].map(|path| ("write", scene.path(path)));
    scene.allows("--workspace ../..", &steps);
}

#[apply(case)]
fn every_key_has_the_effect_of_its_flag(scene: &mut Scene) {
    scene.put("../home/.ssh/id", SECRET);
    for (line, flags) in [
        ("mode = 'read-only'", "--mode read-only"),
        ("writable_roots = ['../out']", "--write ../out"),
        ("protect = ['file']", "--protect file"),
        ("hide = ['../out']", "--hide ../out"),
        ("read = ['~/.ssh']", "--read ~/.ssh"),
        ("git_write = true", "--git-write"),
        ("env = ['A=1']", "--env A=1"),
        ("network.all = true", "--net"),
        (
            "network.allow_hosts = ['a.test:1']",
            "--allow-host a.test:1",
        ),
        ("network.host_ports = [50001]", "--host-port 50001"),
        ("network.publish = [50002]", "--publish 50002"),
    ] {
        scene.put("../c.toml", line);
        let shown = |flags| scene.cli(("config show", flags)).ok();
        let settings = |text: String| -> Vec<String> {
            text.lines()
                .filter(|line| !line.starts_with('#') && !line.is_empty())
                .map(Into::into)
                .collect()
        };
        assert_eq!(
            settings(shown("--config ../c.toml")),
            settings(shown(flags))
        );
        assert_ne!(settings(shown("")), settings(shown(flags)), "{flags}");
    }
}

#[apply(case)]
fn flags_win_over_the_file(scene: &mut Scene) {
    scene.put(
        Scene::CONFIG,
        "mode = 'read-only'\nenv = ['A=file', 'B=file']\nprotect = ['file']",
    );
    let flags = "--mode workspace-write --env A=flag --write file";
    let done = scene.probe(flags, "append file + variable A + variable B");
    assert_eq!(done.ok(), "flag\nfile");
}

#[apply(case)]
fn config_replaces_the_users_file(scene: &mut Scene) {
    scene.put(Scene::CONFIG, "env = ['A=user']");
    scene.put("../other.toml", "env = ['B=other']");
    let seen = scene.probe("--config ../other.toml", "variables").json();
    assert!(seen["A"].is_null() && seen["B"] == "other", "{seen}");
    scene.refuses("--config ../absent.toml", &["absent.toml"]);
    scene.refuses("--config ../out", &["out"]);
}

#[apply(case)]
fn a_file_as_an_editor_saves_it_means_the_same(scene: &mut Scene) {
    scene.put(
        Scene::CONFIG,
        "\u{feff}# mine\r\nenv = [\r\n  'A=1',\r\n]\r\n[network]\r\n",
    );
    assert_eq!(scene.probe("", "variable A").ok(), "1");
    let wide = "\u{feff}env = []".encode_utf16().flat_map(u16::to_le_bytes);
    scene.put(Scene::CONFIG, wide.collect::<Vec<u8>>());
    scene.refuses("", &["config.toml", "UTF-8"]);
}

#[apply(case)]
fn an_empty_list_means_none(scene: &mut Scene) {
    let lists = "writable_roots = []\nread = []\n[network]\nallow_hosts = []\nhost_ports = []";
    scene.put(Scene::CONFIG, lists);
    scene.cli("why write ../out/new").exits(1);
    if is_enforced("network") {
        scene.cli("why connect a.test:443").exits(1);
    }
}

#[apply(case)]
fn an_unknown_key_gets_its_file_its_line_and_the_nearest_key(scene: &mut Scene) {
    for (text, cause) in [
        (
            "\n\nwriteable_roots = []",
            ["config.toml:3", "writeable_roots", "`writable_roots`"],
        ),
        (
            "[network]\nallow_host = []",
            ["config.toml:2", "allow_host", "allow_hosts"],
        ),
        (
            "git-write = true",
            ["config.toml:1", "git-write", "git_write"],
        ),
        ("[netwrok]", ["config.toml:1", "netwrok", "network"]),
    ] {
        for file in [Scene::CONFIG, WORKSPACE_CONFIG] {
            scene.put(file, text);
            scene.refuses("", &cause);
            scene.remove(file);
        }
    }
}

#[apply(case)]
fn a_damaged_file_stops_the_run_and_names_the_line(scene: &mut Scene) {
    for text in [
        "mode = 'everything'",
        "hide = 'not a list'",
        "hide = [",
        "network.publish = [70000]",
        "network.allow_hosts = ['https://a.test/']",
        "version = 99",
        "\0\0\0",
        &format!("hide = {}", "[".repeat(100_000)),
    ] {
        scene.put(Scene::CONFIG, format!("# first\n{text}"));
        scene.refuses("", &["config.toml:2"]);
    }
}

#[apply(case)]
fn an_enormous_file_is_refused(scene: &mut Scene) {
    scene.put(WORKSPACE_CONFIG, "");
    let file = std::fs::File::create(scene.path(WORKSPACE_CONFIG)).unwrap();
    file.set_len(64 << 20).unwrap();
    scene.refuses("", &["config.toml", "MiB"]);
}

#[apply(case)]
fn a_workspaces_config_tightens(scene: &mut Scene) {
    needs_enforced("protect");
    scene.put(WORKSPACE_CONFIG, "protect = ['file']\nhide = ['.env']");
    scene.hides("", &[".env"]);
    scene.stops("", &["append file"]);
    scene.put(WORKSPACE_CONFIG, "mode = 'read-only'");
    scene.stops("", &["write new"]);
}

#[apply(case)]
fn a_workspaces_config_cannot_widen_and_each_key_gets_a_notice(scene: &mut Scene) {
    needs("write");
    scene.set("MY_TOKEN", SECRET);
    scene.put(Scene::CONFIG, "mode = 'read-only'");
    let lines = [
        "mode = 'workspace-write'",
        "writable_roots = ['../out']",
        "read = ['~/.ssh']",
        "git_write = true",
        "env = ['MY_TOKEN', 'PATH=.']",
        "backend = 'linux-landlock'",
        "network.all = true",
        "network.allow_hosts = ['a.test']",
        "network.host_ports = [1]",
        "network.publish = [2]",
        "network.sockets = ['../out/keep']",
    ];
    let before = scene.plan("");
    scene.put(WORKSPACE_CONFIG, lines.join("\n"));
    let done = scene.probe("", "variables");
    done.mentions(&lines.map(|line| line.split(' ').next().unwrap()));
    assert!(!done.ok().contains(SECRET));
    assert_eq!(scene.plan("")["guarantees"], before["guarantees"]);
    scene.stops("", &["write new", "write ../out/new"]);
}

#[apply(case)]
fn a_workspaces_config_names_only_paths_in_the_workspace(scene: &mut Scene) {
    scene.put(WORKSPACE_CONFIG, "hide = ['../out']\nprotect = ['../out']");
    let done = scene.probe("--write ../out", "read ../out/keep + append ../out/keep");
    assert_eq!(done.mentions(&["hide", "protect"]).ok(), "kept");
}

#[apply(case)]
fn what_config_show_prints_is_a_config_with_the_same_effect(scene: &mut Scene) {
    scene.put(
        Scene::CONFIG,
        "writable_roots = ['../out']\nenv = ['A=\"1\"']",
    );
    scene.put("../shown.toml", scene.cli("config show").ok());
    scene.remove(Scene::CONFIG);
    let done = scene.probe("--config ../shown.toml", "write ../out/new + variable A");
    assert_eq!(done.ok(), "\"1\"");
}

#[apply(case)]
fn a_missing_root_below_a_protected_folder_is_a_notice(scene: &mut Scene) {
    needs("protect");
    scene.mkdir("part");
    scene.put(
        Scene::CONFIG,
        "protect = ['part']\nwritable_roots = ['part/build']",
    );
    scene
        .probe("", "exit 0")
        .exits(0)
        .mentions(&["build", "does not exist"]);
}

#[apply(case)]
fn a_variable_in_a_granted_path_is_a_notice(scene: &mut Scene) {
    scene.put(Scene::CONFIG, "writable_roots = ['$HOME/x']");
    scene
        .probe("", "exit 0")
        .exits(0)
        .mentions(&["$HOME", "not expanded"]);
}
