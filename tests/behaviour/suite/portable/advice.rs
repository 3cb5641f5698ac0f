//! Advice offers nothing that would end the sandbox.

use crate::harness::*;

#[track_caller]
fn offers_nothing(scene: &Scene, question: &str) {
    let done = scene.cli(("why", question));
    let offers = done.exits(1).stdout.contains("allow with");
    assert!(!offers && !done.stdout.contains("--write"), "{done}");
}

#[apply(case)]
fn no_place_from_which_programs_start_is_offered(scene: &mut Scene) {
    needs("protect");
    scene.git_folder(".git");
    scene.put("../home/.bashrc", "");
    for folder in [".config/autostart", ".local/bin", ".deno/bin"] {
        scene.mkdir(format!("../home/{folder}"));
    }
    scene.mkdir("../tools/bin");
    scene.set("PATH", scene.path("../tools/bin"));
    for path in [
        "~/.bashrc",
        "~/.config/new-tool/settings",
        "~/.config/autostart/new",
        "~/.local/bin/new",
        "~/.local/new",
        "~/.deno/new",
        "../tools/bin/new",
        "../tools/new",
        ".git/hooks/new",
    ] {
        offers_nothing(scene, &format!("write {path}"));
    }
}

#[apply(case)]
fn no_credential_store_is_offered_nor_a_folder_that_holds_one(scene: &mut Scene) {
    needs("hide");
    scene.put("../home/.gnupg/key", SECRET);
    scene.put("../home/.terraform.d/credentials.tfrc.json", SECRET);
    for question in [
        "write ~/.gnupg/key",
        "write ~/.gnupg/new",
        "write ~/.terraform.d/new",
    ] {
        offers_nothing(scene, question);
    }
    // That backend stops no read, and says so.
    if backend() != "windows-unelevated" {
        offers_nothing(scene, "read ~/.gnupg/key");
    }
    let opened = "--read ~/.gnupg write ~/.gnupg/new";
    if backend() == "windows-elevated" {
        // There a grant would bind every run, so it is refused.
        scene.cli(("why", opened)).exits(125);
    } else {
        offers_nothing(scene, opened);
    }
}

#[apply(case)]
fn a_tools_own_folder_and_a_neighbouring_project_are_offered(scene: &mut Scene) {
    scene.mkdir("../home/.config/tool");
    scene.git_folder("../out/.git");
    if is_enforced("hide") {
        scene.put("../out/.env", SECRET);
    }
    for folder in ["../home/.config/tool", "../out"] {
        let done = scene.cli(format!("why write {folder}/new"));
        done.exits(1).prints(&["--write", &scene.shown(folder)]);
    }
}
