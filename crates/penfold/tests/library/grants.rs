//! Denials, the grants that they suggest, and looking before running.

use std::fs;
use std::path::Path;

use penfold::{Command, Denial, Level, Mode, Operation, Policy, Question, Stdio};

use crate::fixture::{fetch, printed, serve};
use crate::runner::{apply, isolated};

/// Runs a script that must fail for one denial, and adds what that suggests to the policy.
fn deny_then_grant(script: &str, policy: &mut Policy) -> Denial {
    let mut command = Command::shell(script);
    let outcome = command
        .policy(policy)
        .explain(true)
        .output()
        .unwrap()
        .outcome;
    assert!(!outcome.exit.success());
    let [denial] = <[Denial; 1]>::try_from(outcome.denials).unwrap();
    for grant in &denial.allow_with {
        policy.grant(grant);
    }
    denial
}

#[apply(isolated)]
fn a_denied_write_suggests_the_grant_that_allows_it() {
    let (script, mut policy) = ("echo made > ../outside/file", Policy::new());
    let denial = deny_then_grant(script, &mut policy);
    assert_eq!(denial.operation, Operation::Write);
    assert!(!Path::new(&denial.target).exists());

    printed(Command::shell(script).policy(&policy));
    assert_eq!(fs::read_to_string(denial.target).unwrap(), "made\n");
}

#[apply(isolated)]
fn why_suggests_the_grant_that_opens_a_hidden_file() {
    fs::write("../home/notes", "made up").unwrap();
    fs::create_dir_all("../home/.config/penfold").unwrap();
    fs::write("../home/.config/penfold/config.toml", "hide = ['~/notes']").unwrap();
    let (mut command, mut policy) = (Command::shell("cat ~/notes || true"), Policy::new());
    assert_eq!(printed(&mut command), "");

    let question = Question::Read("~/notes".into());
    for grant in &policy.plan().unwrap().why(&question).unwrap().allow_with {
        policy.grant(grant);
    }
    assert_eq!(printed(command.policy(&policy)), "made up");
}

#[apply(isolated)]
fn a_denied_connection_suggests_the_grant_that_allows_it() {
    let (script, mut policy) = (fetch(serve()), Policy::new());
    assert_eq!(
        deny_then_grant(&script, &mut policy).operation,
        Operation::Connect
    );
    assert_eq!(printed(Command::shell(script).policy(&policy)), "hello");
}

#[apply(isolated)]
fn without_explain_the_outcome_says_what_went_unobserved() {
    let outcome = Command::shell("touch ../outside/file")
        .output()
        .unwrap()
        .outcome;
    assert_eq!(outcome.exit.code(), 1);
    assert_eq!(outcome.denials, []);
    assert!(outcome.unobserved.contains(&Operation::Write));
}

#[apply(isolated)]
fn the_users_config_applies_and_the_policy_is_laid_over_it() {
    let config = Policy::new().config().unwrap().users_file;
    fs::create_dir_all(config.parent().unwrap()).unwrap();
    fs::write(config, "mode = 'read-only'").unwrap();
    let mut command = Command::shell("touch made; ls");
    assert_eq!(printed(&mut command), "README\n");
    command.policy(Policy::new().mode(Mode::WorkspaceWrite));
    assert_eq!(printed(&mut command), "README\nmade\n");
}

#[apply(isolated)]
fn prepare_runs_and_changes_nothing_until_spawn() {
    let count = |folder: &str| fs::read_dir(folder).unwrap().count();
    let mut command = Command::shell("echo ran >> log");
    drop(command.prepare().unwrap());
    let prepared = command.prepare().unwrap();
    assert_eq!((count("."), count("../home")), (1, 0));

    let stated = prepared.plan().guarantees().clone();
    assert_eq!(stated.network, Level::Enforced);
    assert_eq!(prepared.spawn().unwrap().wait().unwrap().guarantees, stated);
    assert_eq!(fs::read_to_string("log").unwrap(), "ran\n");
}

#[apply(isolated)]
fn a_root_that_was_replaced_after_prepare_is_refused() {
    let mut command = Command::shell("touch ran");
    let prepared = command.policy(Policy::new().write("../outside")).prepare();
    fs::rename("../outside", "../moved").unwrap();
    fs::create_dir("../outside").unwrap();

    let error = prepared.unwrap().spawn().unwrap_err();
    assert!(error.to_string().contains("outside"), "{error}");
    assert!(!Path::new("ran").exists());
    printed(&mut command);
}

#[apply(isolated)]
fn a_credential_file_that_appears_between_preparing_and_spawning_is_hidden() {
    let mut command = Command::shell("echo started; cat ~/.netrc");
    let prepared = command
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .prepare()
        .unwrap();
    fs::write("../home/notes", "made up").unwrap();
    fs::create_dir_all("../home/.config/penfold").unwrap();
    fs::write("../home/.config/penfold/config.toml", "hide = ['~/notes']").unwrap();
    std::thread::sleep(std::time::Duration::from_millis(10));
    let output = prepared.spawn().unwrap().wait_with_output().unwrap();
    assert_eq!(output.stdout, b"started\n");
}
