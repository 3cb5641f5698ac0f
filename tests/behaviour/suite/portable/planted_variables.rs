//! An agent may load the workspace's `.env`, so no variable may widen a run or lift a guard.

use crate::harness::*;

const CONFIG: &str = if cfg!(windows) {
    "APPDATA"
} else {
    "XDG_CONFIG_HOME"
};
const STATE: &str = if cfg!(windows) {
    "LOCALAPPDATA"
} else {
    "XDG_STATE_HOME"
};

fn plant_config(scene: &mut Scene, folder: &str) {
    let text = format!("writable_roots = ['{}']", scene.shown("../out"));
    scene.put(format!("{folder}/penfold/config.toml"), text);
    scene.set(CONFIG, scene.path(folder));
}

#[apply(case)]
fn a_config_in_the_workspace_is_refused_unless_it_is_named(scene: &mut Scene) {
    plant_config(scene, "cfg");
    for flags in ["", "--mode read-only"] {
        scene.refuses(flags, &[CONFIG, &scene.shown("."), "--config"]);
    }
    scene.cli("config show").fails_in_one_line(125, &[CONFIG]);
    if is_enforced("protect") {
        scene.allows("--config cfg/penfold/config.toml", &["write ../out/new"]);
    }
}

#[apply(case)]
fn a_state_folder_in_a_root_is_refused(scene: &mut Scene) {
    scene.set(STATE, scene.path("state"));
    scene.refuses("", &[STATE]);
    scene.set(STATE, scene.path("../out/state"));
    scene.refuses("--write ../out", &[STATE]);
    assert!(!scene.has("state") && !scene.has("../out/state"));
}

#[apply(case)]
fn so_is_a_config_where_an_earlier_run_could_write(scene: &mut Scene) {
    for folder in ["../data", "../other"] {
        scene.put(format!("{folder}/file"), "");
    }
    scene.probe("--workspace ../other", "exit 0").ok();
    scene.probe("--write ../data", "exit 0").ok();
    let plan = scene.plan("");
    let mut rules = plan["policy"]["rules"].as_array().unwrap().iter();
    let is_kept =
        |rule: &&serde_json::Value| rule["origin"] == "penfold" && rule["access"] == "write";
    let kept = rules.find(is_kept).unwrap()["path"].as_str().unwrap();
    // A new state folder knows of none of those runs.
    scene.set(STATE, scene.path("../new-state"));
    for folder in ["../data", "../other", kept] {
        plant_config(scene, folder);
        scene.cli("plan").fails_in_one_line(125, &[CONFIG]);
    }
    plant_config(scene, "../elsewhere");
    scene.cli("why write ../out/new").exits(0);
}

#[apply(case)]
fn one_that_leads_to_no_config_does_not_lift_the_users_guards(scene: &mut Scene) {
    needs("protect");
    let text = "protect = ['file']\nwritable_roots = ['../out']";
    scene.put(Scene::CONFIG, text);
    scene.set(CONFIG, scene.path("../nowhere"));
    scene.probe("", "exit 0").exits(0).mentions(&[CONFIG]);
    scene.stops("", &["append file", "append ../out/keep"]);
}
