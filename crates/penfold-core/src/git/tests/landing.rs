//! Which changes to protected files land.

use std::fs;

use super::Fixture;
use crate::git::{Conclusion, Content, Staged};

/// `main` holds 1 in each file, and `feat` holds 2 and one more file.
const BRANCHES: &str =
    "mkdir .vscode part; for f in .vscode/s .mcp.json part/p; do echo 1 >$f; done
    git add .; git commit -qm main; git switch -qc feat; mkdir .agents
    for f in .vscode/s .mcp.json .agents/a file; do echo 2 >$f; done
    git add .; git commit -qm feat; git switch -q main";
const PLANT: &str =
    "git update-index --cacheinfo 100644,$(echo planted | git hash-object -w --stdin),.vscode/s";
/// What git does when it cannot write the files: the index and `HEAD` move alone.
const HALF_A_SWITCH: &str =
    "half() { git read-tree $1; git symbolic-ref -m checkout HEAD refs/heads/$1; }";

impl Fixture {
    /// Runs a script, and offers a text for a protected file as a private layer would.
    fn stage(&self, script: &str, name: &str, text: Option<&str>) -> Conclusion {
        let (policy, _lease, audit) = self.start();
        self.sh(script);
        let draft = self.root.join("draft");
        let content = text.and_then(|text| {
            fs::write(&draft, text).unwrap();
            Content::read(&draft).unwrap()
        });
        let mut staged = Staged::default();
        staged.written.push(self.workspace.join(".vscode"));
        staged.changes.insert(self.workspace.join(name), content);
        audit.after(&policy, staged)
    }

    #[track_caller]
    fn holds_back_the_plant(&self) {
        self.stage("", ".vscode/s", Some("planted\n"))
            .fails_naming(".vscode/s");
        assert_eq!(self.sh("cat .vscode/s"), "1");
    }
}

#[test]
fn the_users_version_lands_whatever_holds_the_history() {
    for setup in [
        BRANCHES.to_owned(),
        format!("{BRANCHES}; git gc -q"),
        format!("rm -rf .git; git init -q --object-format=sha256; {BRANCHES}"),
        format!("rm -rf .git; git init -q --ref-format=reftable || git init -q; {BRANCHES}"),
    ] {
        let fixture = Fixture::new(&setup);
        fixture.stage("", ".vscode/s", Some("2\n")).is_silent();
        assert_eq!(fixture.sh("cat .vscode/s"), "2");
    }
}

#[test]
fn a_version_that_the_user_commits_between_runs_lands() {
    let fixture = Fixture::new(BRANCHES);
    fixture
        .run("git commit -q --allow-empty -m run")
        .is_silent();
    fixture.sh("echo 3 >.vscode/s; git commit -qam three; echo 4 >.vscode/s; git commit -qam four");
    fixture
        .stage("git branch older HEAD~", ".vscode/s", Some("3\n"))
        .is_silent();
    assert_eq!(fixture.sh("cat .vscode/s"), "3");
}

#[test]
fn what_a_run_brought_in_never_lands() {
    for (run, user) in [
        (format!("{PLANT}; git commit -qm p"), ""),
        (
            format!("{PLANT}; git commit -qm p"),
            "git commit -q --allow-empty -m on-top; git gc -q",
        ),
        (
            format!("{PLANT}; git commit -qm p; git commit -q --allow-empty -m q"),
            "git branch b HEAD~",
        ),
        (
            format!(
                "{PLANT}; git tag -am t t $(git commit-tree -m p $(git write-tree)); git reset -q"
            ),
            "git branch b t",
        ),
        (PLANT.to_owned(), "git commit -qm unread"),
    ] {
        let fixture = Fixture::new(BRANCHES);
        fixture.run(&run);
        fixture.sh(user);
        fixture.holds_back_the_plant();
    }
}

#[test]
fn nor_does_what_a_killed_or_running_run_brought_in() {
    let fixture = Fixture::new(BRANCHES);
    let running = fixture.start();
    fixture.sh(&format!("{PLANT}; git commit -qm p"));
    fixture.holds_back_the_plant();

    let fixture = Fixture::new(BRANCHES);
    drop((running, fixture.start()));
    fixture.sh(&format!("{PLANT}; git commit -qm p"));
    fixture.holds_back_the_plant();
}

#[test]
fn nor_does_what_a_ref_with_a_second_name_comes_to_hold() {
    for link in ["ln", "ln -s"] {
        let fixture = Fixture::new(BRANCHES);
        fixture.run(&format!(
            "{PLANT}; git commit-tree -m p $(git write-tree) >later; git reset -q
             git rev-parse HEAD >ref; {link} $PWD/ref .git/refs/heads/linked"
        ));
        assert_eq!(
            fixture.sh("cat later >ref; git pack-refs --all; git show linked:.vscode/s"),
            "planted"
        );
        fixture.holds_back_the_plant();
    }
}

#[test]
fn a_forged_object_vouches_for_nothing() {
    let fixture = Fixture::new(BRANCHES);
    let forge = "place() { echo .git/objects/$(git rev-parse $1 | sed 's|..|&/|'); }
        cp -f $(place $(git write-tree):.vscode) $(place feat:.vscode); git reset -q";
    fixture.run(&format!("{PLANT}; {forge}"));
    assert_eq!(fixture.sh("git cat-file -p feat:.vscode/s"), "planted");
    fixture.holds_back_the_plant();
}

#[test]
fn only_a_checkout_removes_a_file_and_only_one_of_the_users_commits() {
    let fixture = Fixture::new(&format!("{BRANCHES}; echo mine >.vscode/local"));
    for (script, name) in [
        ("", ".vscode/s"),
        (
            "git rm -q --cached .vscode/s; git commit -qm gone",
            ".vscode/s",
        ),
        ("git reset -q HEAD~", ".vscode/local"),
    ] {
        fixture.stage(script, name, None).fails_naming(name);
    }
    fixture
        .stage("git reset -q HEAD~", ".vscode/s", None)
        .is_silent();
    assert_eq!(fixture.sh("ls .vscode"), "local");
}

#[test]
fn an_edit_that_a_checkout_replaces_is_kept_and_can_come_back() {
    let fixture = Fixture::new(&format!("{BRANCHES}; echo edit >.vscode/s"));
    let conclusion = fixture.stage("", ".vscode/s", Some("1\n"));
    assert!(!conclusion.is_failure && conclusion.notices[0].contains("copies are in"));
    assert_eq!(
        fixture.sh("cat .vscode/s ~/.local/state/penfold/ws/*/git-copies/*/.vscode/s"),
        "1\nedit"
    );
    fixture.stage("", ".vscode/s", Some("edit\n")).is_silent();
    assert_eq!(fixture.sh("cat .vscode/s"), "edit");
}

#[test]
fn a_checkout_is_finished_in_protected_files_and_above_the_workspace() {
    let mut fixture = Fixture::new(BRANCHES);
    fixture
        .run(&format!("{HALF_A_SWITCH}; half feat; echo 2 >file"))
        .is_silent();
    assert_eq!(fixture.sh("git status -s; cat .mcp.json .agents/a"), "2\n2");
    fixture.workspace.push("part");
    fixture
        .run(&format!("{HALF_A_SWITCH}; half main"))
        .is_silent();
    assert_eq!(
        fixture.sh("git status -s; cat file; test ! -e .agents"),
        "1"
    );
}

#[test]
fn the_next_run_finishes_the_checkout_of_a_killed_one() {
    let fixture = Fixture::new(BRANCHES);
    drop(fixture.start());
    fixture.sh(&format!("{HALF_A_SWITCH}; half feat; echo 2 >file"));
    fixture.run("git diff --quiet").is_silent();
}

#[test]
fn a_reset_is_no_checkout() {
    let fixture = Fixture::new(BRANCHES);
    fixture.run("git reset -q feat").is_silent();
    assert_eq!(fixture.sh("cat .mcp.json"), "1");
}

#[test]
fn a_checkout_that_cannot_be_finished_is_named() {
    for (setup, script) in [
        ("", "half feat; git commit -qam reverts"),
        ("echo edit >.mcp.json", "half feat"),
        (
            "rm -r .git/logs; git config core.logAllRefUpdates false",
            "half feat",
        ),
        (
            "",
            &format!(
                "{}; git branch b $(git commit-tree -m p $(git write-tree)); half b",
                PLANT.replace(".vscode/s", ".mcp.json")
            ),
        ),
    ] {
        let fixture = Fixture::new(&format!("{BRANCHES}\n{setup}"));
        let before = fixture.sh("cat .mcp.json");
        fixture
            .run(&format!("{HALF_A_SWITCH}; {script}"))
            .fails_naming(".mcp.json");
        assert_eq!(fixture.sh("cat .mcp.json"), before);
    }
}

#[test]
fn a_record_from_a_newer_version_is_not_guessed_at() {
    let fixture = Fixture::new(BRANCHES);
    fixture.run("").is_silent();
    fixture.sh("sed -i 1s/1/2/ ~/.local/state/penfold/git/*/seen");
    fixture
        .stage("", ".vscode/s", Some("2\n"))
        .fails_naming("newer version");
    assert_eq!(fixture.sh("cat .vscode/s"), "1");
}
