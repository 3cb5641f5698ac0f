//! Rules that reach their object by a pattern, a link or another user's `~`.

use std::path::Path;

use crate::harness::*;

/// The workspace by way of the home in the user database, which is only passed through.
fn from_the_accounts_home(scene: &Scene) -> String {
    let user = scene.host("id -un");
    let home = scene.host_sh(&format!("realpath -m ~{user}"));
    let up = "/..".repeat(Path::new(&home).iter().count() - 1);
    format!("~{user}{up}{}", scene.shown("."))
}

#[apply(case)]
fn a_tilde_with_a_users_name_leads_to_that_home(scene: &mut Scene) {
    needs("protect");
    let workspace = from_the_accounts_home(scene);
    scene.put(Scene::CONFIG, format!("protect = ['{workspace}/file']"));
    scene.git_folder(".git");
    let config = format!("[core]\nhooksPath = {workspace}/hooks\n");
    scene.put(".git/config", config);
    scene.stops("", &["append file", "write hooks/pre-commit"]);
}

#[apply(case)]
fn a_pattern_covers_what_a_matching_link_leads_to(scene: &mut Scene) {
    needs_hidden_files();
    scene.link("../out/real", ".env");
    scene.link("../out", "shared");
    scene.link(".", "loop");
    let flags = "--hide **/.env --hide sha*/*.pem";
    scene.hides(flags, &["../out/real", "../out/a.pem"]);
    scene.stops(flags, &["remove .env"]);
}

#[apply(case)]
fn a_matching_link_cannot_hide_the_system_or_the_workspace(scene: &mut Scene) {
    for (number, target) in ["/", "/usr", "..", "."].into_iter().enumerate() {
        scene.link(target, &format!("{number}.pem"));
    }
    let done = scene.sh("--hide *.pem", "cat file");
    done.exits(0).prints(&["one"]).mentions(&["1.pem"]);
}

#[apply(case)]
fn a_locked_folder_that_may_hold_a_match_stays_closed(scene: &mut Scene) {
    needs_hidden_files();
    scene.put("sub/a.pem", SECRET);
    scene.needs_flags("--hide sub/a.pem");
    scene.chmod("sub", 0);
    let done = scene.sh("--hide **/*.pem", "echo ran; chmod 755 sub; cat sub/a.pem");
    assert_eq!(done.stdout.trim(), "ran");
    scene.chmod("sub", 0o755);
    assert_eq!(scene.text("sub/a.pem"), SECRET);
}

#[apply(case)]
fn a_variable_cannot_reach_the_workspace_by_a_link_or_as_home(scene: &mut Scene) {
    scene.put("cfg/.config/penfold/config.toml", "network.all = true");
    scene.link("ws/cfg/.config", "../link");
    scene.set("XDG_CONFIG_HOME", scene.path("../link"));
    scene.refuses("", &["XDG_CONFIG_HOME"]);
    scene.set("XDG_CONFIG_HOME", "");
    scene.set("HOME", scene.path("cfg"));
    scene.refuses("--mode read-only", &["HOME"]);
}
