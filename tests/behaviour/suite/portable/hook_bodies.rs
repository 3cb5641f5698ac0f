//! What a git hook runs is protected, however git is told of it.

use crate::harness::*;

fn set_hooks_path(scene: &Scene, value: &str) {
    scene.git_folder(".git");
    scene.put(".git/config", format!("[core]\n\thooksPath = {value}\n"));
}

#[apply(case)]
fn huskys_scripts_are_protected_present_or_absent(scene: &mut Scene) {
    needs("protect");
    set_hooks_path(scene, "web/.husky/_");
    scene.put("web/.husky/_/pre-commit", "stub");
    scene.put("web/.husky/pre-commit", "true");
    let steps = ["append web/.husky/pre-commit", "write web/.husky/pre-push"];
    scene.stops("", &steps);
    scene.allows("", &["write web/new"]);
    scene.allows("--write web/.husky", &steps[..1]);
}

#[apply(case)]
fn scripts_at_the_top_of_the_tree_do_not_close_all_of_it(scene: &mut Scene) {
    needs("protect");
    set_hooks_path(scene, "_");
    scene.put("_/pre-commit", "stub");
    scene.put("pre-commit", "true");
    scene.stops("", &["append pre-commit"]);
    let done = scene.probe("", "append file + write pre-push");
    done.exits(0).mentions(&["pre-push", "appeared"]);
}

#[apply(case)]
fn a_managers_config_is_protected_once_its_hook_is_installed(scene: &mut Scene) {
    needs("protect");
    scene.git_folder(".git");
    let files = [
        "ci/checks.yaml",
        "lefthook.yml",
        ".lefthook/pre-push/run.sh",
    ];
    files.iter().for_each(|file| scene.put(file, "old"));
    let steps = files.map(|file| format!("append {file}"));
    scene.allows("", &steps);
    let stub = "ARGS=(hook-impl --config=ci/checks.yaml --hook-type=pre-commit)\r\n";
    scene.put(".git/hooks/pre-commit", stub);
    scene.put(".git/hooks/pre-push", "call_lefthook run pre-push");
    scene.stops("", &steps);
    let done = scene.probe("", "write lefthook-local.yml");
    done.exits(0).mentions(&["lefthook-local.yml", "appeared"]);
}

#[apply(case)]
fn hooks_and_includes_that_variables_name_are_protected(scene: &mut Scene) {
    needs("protect");
    scene.git_folder(".git");
    scene.put("counted/pre-commit", "");
    scene.put("included", "[core]\n\thooksPath = by-include\n");
    scene.set("GIT_CONFIG_COUNT", "1");
    scene.set("GIT_CONFIG_KEY_0", "core.hooksPath");
    scene.set("GIT_CONFIG_VALUE_0", "counted");
    let quoted = format!("'include.path'='{}'", scene.shown("included"));
    scene.set("GIT_CONFIG_PARAMETERS", quoted);
    let steps = [
        "append counted/pre-commit",
        "write by-include/pre-commit",
        "append included",
    ];
    scene.stops("", &steps);
}

#[apply(case)]
fn a_hooks_path_from_gits_prefix_is_protected(scene: &mut Scene) {
    needs("protect");
    set_hooks_path(scene, "%(prefix)/share/hooks");
    scene.put(format!("tools/bin/git{}", std::env::consts::EXE_SUFFIX), "");
    scene.put("tools/share/hooks/pre-commit", "");
    scene.set("PATH", scene.path("tools/bin"));
    scene.stops("", &["append tools/share/hooks/pre-commit"]);
}
