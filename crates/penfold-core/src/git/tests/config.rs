//! Which changes to a config may land.

use std::fs;

use super::Fixture;
use crate::git::{ConfigRefusal, check_config, ignore_placeholders};

const USERS_KEYS: &str = "git config core.hooksPath hooks; git config include.path ../shared
    git config core.fsmonitor false; git remote add origin ../lib
    git config remote.origin.uploadpack mine; git config branch.main.mergeOptions --no-ff";

/// Judges what each script does to the config, which is put back in between.
fn verdicts(scripts: &[&str]) -> Vec<(String, Result<(), ConfigRefusal>)> {
    let fixture = Fixture::new(USERS_KEYS);
    let (policy, file) = (fixture.policy(), fixture.workspace.join(".git/config"));
    let old = fs::read(&file).unwrap();
    let judge = |script: &&str| {
        fixture.sh(script);
        let new = fs::read(&file).unwrap();
        assert_ne!(old, new, "{script}");
        fs::write(&file, &old).unwrap();
        (
            script.to_string(),
            check_config(&policy, &policy.open_git_dirs[0], &old, &new),
        )
    };
    scripts.iter().map(judge).collect()
}

#[test]
fn what_everyday_commands_write_is_harmless() {
    for (script, verdict) in verdicts(&[
        "git remote add a https://user@example.test:8443/a.git",
        "git remote add --no-tags -t main a git@example.test:a/b.git",
        "git remote add a ssh://git@[::1]:22/a",
        "git remote add a file://$PWD.elsewhere",
        "git remote rename origin other",
        "git remote remove origin",
        "git push -qu origin main:pushed",
        "git branch -c 'odd\"#;name'",
        "git branch --track follower main",
        "git config user.name ' Zoë \"Q\" #1\\'",
        "git config branch.main.description 'two\nlines'",
        "git config extensions.worktreeConfig true",
        "git config submodule.lib.url ./lib; git config submodule.lib.active true",
    ]) {
        assert_eq!(verdict, Ok(()), "{script}");
    }
}

#[test]
fn nothing_that_names_a_program_or_a_config_is() {
    for (script, verdict) in verdicts(&[
        "git config a.b c",
        "git config core.fsmonitor planted",
        "git config --add CORE.HooksPath planted",
        "git config --unset core.hooksPath",
        "git config --add include.path planted",
        "git config includeIf.onbranch:main.path planted",
        "git config core.worktree ../elsewhere",
        "git config extensions.partialClone origin",
        "git config remote.origin.uploadpack planted",
        "git config remote.origin.vcs planted",
        "git config remote.origin.push +HEAD:main",
        "git config url.planted::.insteadOf https://",
        "git config submodule.lib.update '!planted'",
        "git config branch.main.mergeOptions '-s planted'",
        "git remote add a 'ext::sh -c planted'",
        "git remote add a planted://host/a",
        "git remote add a ssh://-oProxyCommand=planted/a",
        "git remote add a 'me@`planted`:a'",
        "git remote add a planted.git",
        "git remote add a ../ws/planted",
        "git remote add a absent/../../lib",
        "git remote add a /proc/self/cwd/planted",
        "git remote add a file://${PWD%s}%73/planted",
        "ln -s ../lib link; git remote add a link",
        "git config branch.main.remote planted",
        "git config --unset core.fsmonitor; printf '[core]\\nfsmonitor = false\\n' >>.git/config",
        r"printf '[user]\nname = a\rb\n' >>.git/config",
        r"printf '[user] name = a\n' >>.git/config",
        r"printf '[user]\nname = a\\\n[core]\n' >>.git/config",
        r"printf '[user]\nname = a\0\n' >>.git/config",
        r"printf '[remote.a]\nurl = ../lib\n' >>.git/config",
    ]) {
        assert!(verdict.is_err(), "{script}");
    }
}

/// Git itself says what an accepted text means.
#[test]
fn no_accepted_text_shows_git_another_key() {
    const PARTS: [&str; 20] = [
        "[user]\n",
        "[core]\n",
        "[branch \"a\"]\n",
        "\tname = ",
        "\tdescription = ",
        "pager = x\n",
        "\tname = a\n",
        "\n",
        "\n",
        "\n",
        "\r",
        "\\",
        "\"",
        "#",
        ";",
        " ",
        "[",
        "]",
        "\\n",
        "a",
    ];
    let fixture = Fixture::new("git config core.pager mine");
    let policy = fixture.policy();
    let old = fs::read_to_string(fixture.workspace.join(".git/config")).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let mut accepted = std::collections::BTreeSet::new();
    for _ in 0..3000 {
        let parts = (0..random.usize(2..7)).map(|_| PARTS[random.usize(..PARTS.len())]);
        let parts: String = parts.collect();
        let mut new = old.clone();
        let anywhere = random.usize(..=old.len());
        new.insert_str(if random.bool() { old.len() } else { anywhere }, &parts);
        let verdict = check_config(
            &policy,
            &policy.open_git_dirs[0],
            old.as_bytes(),
            new.as_bytes(),
        );
        accepted.extend(verdict.is_ok().then_some(new));
    }
    assert!(accepted.len() > 30, "{}", accepted.len());
    for (number, text) in accepted.iter().enumerate() {
        fs::write(fixture.root.join(format!("text-{number}")), text).unwrap();
    }
    let seen = fixture.sh("for f in ../text-*; do git config -f $f --get-all core.pager; done");
    assert_eq!(
        seen.lines().collect::<Vec<_>>(),
        vec!["mine"; accepted.len()]
    );
}

#[test]
fn git_passes_placeholders_by_and_keeps_the_users_own_patterns() {
    let fixture = Fixture::new(
        "printf '*.log' >~/ignore; git config -f ~/included core.excludesFile '~/ignore'
         git config --global include.path included; git config include.path '../not [here]'",
    );
    let setting = || {
        let (mut policy, _lease, _audit) = fixture.start();
        ignore_placeholders(&mut policy);
        policy
            .environment
            .get("GIT_CONFIG_PARAMETERS")
            .map(ToOwned::to_owned)
    };
    let set = format!(
        "export GIT_CONFIG_PARAMETERS=\"{}\"",
        setting().unwrap().display()
    );
    let script = "mkdir .codex ../lib/.codex; touch 'not [here]' a.log junk; git clean -nd; git -C ../lib clean -nd";
    let seen = fixture.sh(&format!("{set}; {script}"));
    assert_eq!(seen, "Would remove junk\nWould remove .codex/");

    fixture.sh("git config --global includeIf.onbranch:main.path included");
    assert!(setting().is_none());
}
