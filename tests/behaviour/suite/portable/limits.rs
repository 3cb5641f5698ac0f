//! Input past a limit gets one short line that names the file.

use crate::harness::*;

#[track_caller]
fn is_refused(scene: &Scene, file: &str) {
    let done = scene.probe("", "say ran");
    done.fails_in_one_line(125, &[file, "limit"]);
    assert!(done.stderr.len() < 2000, "{} bytes", done.stderr.len());
}

fn submodules(paths: impl Iterator<Item = String>) -> String {
    let entry = |path| format!("[submodule \"x\"]\npath={path}\n");
    paths.map(entry).collect()
}

#[apply(case)]
fn each_list_of_the_config_has_one(scene: &mut Scene) {
    let many = |count: u16| Vec::from_iter((1..=count).map(|number| format!("a{number}")));
    for text in [
        format!("hide = ['{}']", "a/".repeat(1_500_000)),
        format!("hide = ['{}']", "a/".repeat(600)),
        format!("env = {:?}", many(10_001)),
        format!("network.allow_hosts = {:?}", many(10_001)),
        format!("network.publish = {:?}", Vec::from_iter(1..=1001)),
        format!(
            "hide = {:?}",
            Vec::from_iter(many(1001).iter().map(|it| format!("{it}*")))
        ),
    ] {
        scene.put(Scene::CONFIG, text);
        is_refused(scene, "config.toml");
    }
}

#[apply(case)]
fn the_workspaces_file_is_named_too(scene: &mut Scene) {
    let text = format!("protect = ['{}']", "a/".repeat(100_000));
    scene.put(".penfold/config.toml", text);
    is_refused(scene, ".penfold");
}

#[apply(case)]
fn a_path_that_git_could_not_check_out_is_named_and_stops_nothing(scene: &mut Scene) {
    needs("protect");
    scene.git_folder(".git");
    scene.git_folder("deep/down/in/lib/.git");
    let paths = ["a/".repeat(400_000), "deep/down/in/lib".to_owned()];
    scene.put(".gitmodules", submodules(paths.into_iter()));
    let done = scene.probe("", "append file");
    done.exits(0).mentions(&[".gitmodules", "limit"]);
    scene.stops("", &["append deep/down/in/lib/.git/config"]);
}

#[apply(case)]
fn gits_files_have_them(scene: &mut Scene) {
    scene.git_folder(".git");
    let numbers = || (0..20_001).map(|number| number.to_string());
    for text in [submodules(numbers()), "#".repeat(5 << 20)] {
        scene.put(".gitmodules", text);
        is_refused(scene, ".gitmodules");
    }
    scene.remove(".gitmodules");
    let includes = numbers().map(|name| format!("path={name}\n"));
    scene.git_folder("nested/.git");
    let text = "[include]\n".to_owned() + &includes.collect::<String>();
    scene.put("nested/.git/config", text);
    is_refused(scene, "nested");
}
