//! The caller's console, its signals and its keys, and a caller that has none.

use penfold_wine::{Fault, Output, Rig};

use crate::{AT_CTRL_BREAK, AT_CTRL_C, BACKEND, assert_refused, exists, helper, with_repository};

const RUN: &str = "penfold run --backend windows-unelevated";
const PSEUDOCONSOLE: &str = "CreatePseudoConsole";

fn with_helper() -> Rig {
    let rig = with_repository();
    rig.compile("tests/common/helper.c");
    rig
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn ctrl_c_and_ctrl_break_reach_the_command_and_penfold_stays_to_clean_up() {
    for (signal, code) in [("interrupt", AT_CTRL_C), ("break", AT_CTRL_BREAK)] {
        let rig = with_helper();
        let run = helper(&rig, signal, &format!("{RUN} -- helper wait"));
        assert_eq!(run.code, code, "{signal}: {}", run.stderr);
        assert_eq!(run.count(PSEUDOCONSOLE), 0);
        assert!(!exists(&rig, ".codex"));
    }
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn a_caller_with_no_console_gets_an_unseen_one_and_keeps_its_streams() {
    let rig = with_helper();
    let line = format!("{RUN} -- helper chatter");
    let run = helper(&rig, "detach", &line);
    assert_eq!(run.success().stdout.trim(), "chattered");
    assert_eq!(run.count(PSEUDOCONSOLE), 1);
    rig.wait_until_idle();

    rig.on_call(PSEUDOCONSOLE, Fault::Fail(1450));
    let refused = helper(&rig, "detach", &line);
    assert_refused(&refused, 125, "give the command a console");
    assert!(!exists(&rig, ".codex"));
}

/// Wine hides the cursor around each write.
fn screen(terminal: &Output) -> String {
    let shown = &terminal.success().stdout;
    shown.replace("\x1b[?25l", "").replace("\x1b[?25h", "")
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn keys_that_the_command_queues_do_not_reach_the_shell() {
    let rig = with_helper();
    let left_by = |line: &str| {
        let shell = rig.command("helper");
        rig.run(rig.at_a_terminal(&shell).args(["count", line]))
    };
    let control = left_by("helper type abc");
    assert!(screen(&control).contains("left-3"), "{control:?}");
    let confined = left_by(&format!("{RUN} -- helper type abc"));
    for expected in ["left-0", "discarded"] {
        assert!(screen(&confined).contains(expected), "{}", confined.stdout);
    }
    assert!(!screen(&left_by(&format!("{RUN} -- probe say x"))).contains("discarded"));
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn a_caller_that_keeps_its_console_to_itself_keeps_its_keys() {
    let rig = with_helper();
    let line = format!("cmd /c {RUN} -- helper type abc <nul >nul 2>nul");
    let shell = rig.command("helper");
    let agent = rig.run(rig.at_a_terminal(&shell).args(["count", &line]));
    assert!(screen(&agent).contains("left-3"), "{}", agent.stdout);
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn a_long_walk_shows_its_progress_on_a_terminal_and_nowhere_else() {
    let rig = Rig::start();
    for number in 0..6000 {
        rig.write(format!("{}/{}/{number}", number % 2, number % 50), "");
    }
    let walk = |workspace| {
        let words = ["--workspace", workspace, "--", "probe", "exit", "0"];
        [&["run"], &BACKEND[..], &words].concat()
    };
    assert_eq!(rig.penfold(&walk("0")).success().stderr, "");
    let shown = rig.run(rig.at_a_terminal(&rig.command("penfold")).args(walk("1")));
    assert!(screen(&shown).contains("ACLs"), "{}", shown.stdout);
}
