//! Variables and the starting folder.

use serde_json::Value;

use crate::harness::*;

const SECRETS: &str = "GITHUB_TOKEN GH_TOKEN NPM_TOKEN OPENAI_API_KEY ANTHROPIC_API_KEY HF_TOKEN \
    AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN CARGO_REGISTRY_TOKEN PGPASSWORD DB_PASSWORD \
    my_secret TWINE_PASSWORD AZURE_CLIENT_SECRET";

fn variables(scene: &Scene, flags: impl Words) -> Value {
    scene.probe(flags, "variables").json()
}

#[apply(case)]
fn ordinary_variables_arrive(scene: &mut Scene) {
    let names = "EDITOR CI GIT_AUTHOR_NAME TOKENIZERS_PARALLELISM KEYBOARD_LAYOUT RUST_LOG";
    let value = "a=b \"c\" 测试\nmore";
    names.split(' ').for_each(|name| scene.set(name, value));
    let seen = variables(scene, "");
    for name in names.split(' ') {
        assert_eq!(seen[name], value, "{name}");
    }
    assert_eq!(seen["HOME"], scene.shown("../home"));
}

#[apply(case)]
fn secret_variables_are_withheld(scene: &mut Scene) {
    needs("hide");
    SECRETS
        .split_whitespace()
        .for_each(|name| scene.set(name, SECRET));
    let seen = variables(scene, "");
    assert!(!seen.to_string().contains(SECRET), "{seen}");
    assert!(scene.host((probe_path(), "variables")).contains(SECRET));
}

#[apply(case)]
fn env_passes_one_withheld_variable(scene: &mut Scene) {
    scene.set("ONE_TOKEN", "passed");
    scene.set("OTHER_TOKEN", SECRET);
    let seen = variables(scene, "--env ONE_TOKEN");
    assert_eq!(
        (&seen["ONE_TOKEN"], &seen["OTHER_TOKEN"]),
        (&"passed".into(), &Value::Null)
    );
}

#[apply(case)]
fn env_sets_a_variable_and_the_last_flag_wins(scene: &mut Scene) {
    scene.set("OLD", "caller");
    let seen = variables(
        scene,
        "--env OLD=new --env A=1 --env A=x=y,z --env MY_KEY=set",
    );
    assert_eq!(
        [&seen["OLD"], &seen["A"], &seen["MY_KEY"]],
        ["new", "x=y,z", "set"]
    );
}

#[apply(case)]
fn env_of_an_unset_variable_leaves_it_unset(scene: &mut Scene) {
    assert!(variables(scene, "--env NEVER_SET")["NEVER_SET"].is_null());
}

#[apply(case)]
fn env_without_a_name_is_refused(scene: &mut Scene) {
    scene.refuses("--env =value", &["NAME"]);
}

#[apply(case)]
fn a_large_environment_arrives(scene: &mut Scene) {
    (0..200).for_each(|n| scene.set(&format!("V{n}"), "x".repeat(1000)));
    assert_eq!(variables(scene, "")["V199"], "x".repeat(1000));
}

#[apply(case)]
fn no_output_of_penfold_shows_an_inherited_value(scene: &mut Scene) {
    scene.set("ONE_TOKEN", SECRET);
    scene.set("OTHER_TOKEN", SECRET);
    scene
        .probe("--env ONE_TOKEN --report ../out/report", "exit 0")
        .ok();
    assert!(!scene.text("../out/report").contains(SECRET));
    for command in [
        "plan --env ONE_TOKEN",
        "plan --json --env ONE_TOKEN",
        "config show",
    ] {
        assert!(!scene.cli(command).ok().contains(SECRET), "{command}");
    }
}

#[apply(case)]
fn the_command_can_tell_that_it_is_confined(scene: &mut Scene) {
    assert_eq!(variables(scene, "")["PENFOLD_SANDBOX"], backend());
}

#[apply(case)]
fn the_command_starts_where_the_caller_is(scene: &mut Scene) {
    assert_eq!(scene.probe("", "cwd").ok(), scene.shown("."));
    scene.mkdir("sub");
    scene.cd("sub");
    assert_eq!(
        scene.probe("--workspace ..", "cwd").ok(),
        scene.shown("sub")
    );
}

#[apply(case)]
fn cwd_chooses_the_starting_folder(scene: &mut Scene) {
    assert_eq!(
        scene.probe("--cwd ../out", "cwd").ok(),
        scene.shown("../out")
    );
    scene.refuses("--cwd absent", &["absent"]);
    scene.refuses("--cwd file", &["file"]);
}

#[apply(case)]
fn an_offline_run_of_the_unelevated_tier_discourages_the_network(scene: &mut Scene) {
    if backend() != "windows-unelevated" {
        skip("only windows-unelevated relies on variables");
    }
    let seen = variables(scene, "");
    for name in ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "GIT_HTTPS_PROXY"] {
        assert_eq!(seen[name], "http://127.0.0.1:9");
    }
    assert_eq!(seen["NO_PROXY"], "localhost,127.0.0.1,::1");
    assert_eq!(seen["GIT_SSH_COMMAND"], "cmd /c exit 1");
    assert!(variables(scene, "--net")["HTTP_PROXY"].is_null());
}
