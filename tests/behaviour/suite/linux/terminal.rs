//! The terminal is the caller's own: keys, job control and size behave as without penfold.

use crate::harness::linux::Terminal;
use crate::harness::*;

const CTRL_C: &str = "\x03";
const CTRL_Z: &str = "\x1a";
const PROMPT: &str = "prompt> ";
const SHELLS: [&str; 2] = ["bash --norc --noprofile --noediting -i", "dash -i"];

/// An interactive shell at its first prompt, in which `$probe` and `$penfold` are commands.
fn shell(scene: &mut Scene, program: impl Words) -> Terminal {
    scene.set("PS1", PROMPT);
    scene.set("probe", probe_path());
    scene.set("penfold", scene.penfold_line("run").texts().join(" "));
    let mut terminal = Terminal::start(scene, program);
    let greeting = terminal.expect(PROMPT);
    assert!(!greeting.contains("job control"), "{greeting}");
    terminal
}

fn confined_shell(scene: &mut Scene, program: &str) -> Terminal {
    scene.needs_tool((program, "-c :"));
    shell(scene, scene.penfold_line(("run --", program)))
}

/// Stops a job that reads the terminal, resumes it, and ends it with Ctrl-C.
fn controls_a_job(terminal: &mut Terminal, launcher: &str) {
    terminal.press(&format!(
        "{launcher} $probe terminals + read-line + read-line\n"
    ));
    terminal.expect("terminals true true true");
    terminal.press(CTRL_Z);
    terminal.expect("Stopped");
    terminal.expect(PROMPT);
    terminal.press("fg\n");
    terminal.expect("fg");
    terminal.expect("read-line");
    terminal.press("resumed\n");
    terminal.expect("read [resumed]");
    terminal.press(CTRL_C);
    terminal.expect(PROMPT);
    terminal.press("echo status=$?\n");
    terminal.expect("status=130");
    terminal.expect(PROMPT);
}

#[apply(case)]
fn the_command_has_the_terminal_and_dev_tty(scene: &mut Scene) {
    let mut terminal = Terminal::probe(scene, "terminals + append /dev/tty + window + read-line");
    terminal.expect("terminals true true true");
    terminal.expect("from the probe");
    terminal.expect("window 200x50");
    terminal.press("typed\n");
    terminal.expect("read [typed]");
    terminal.exits(0);
}

#[apply(case)]
fn the_terminal_has_a_name_that_opens_it(scene: &mut Scene) {
    let script = "echo by-name > $(tty) && echo by-link > /dev/stderr && stty -echo < /dev/tty";
    let screen = Terminal::start(scene, scene.penfold_line(["run", "-c", script])).exits(0);
    assert!(screen.contains("by-name\r\nby-link"), "{screen}");
}

#[apply(case)]
fn ctrl_c_and_ctrl_backslash_are_delivered_once(scene: &mut Scene) {
    for (key, n) in [(CTRL_C, 2), ("\x1c", 3)] {
        let steps = format!("trap {n} + say ready + await {n} + sleep 200 + caught {n} + exit 9");
        let mut terminal = Terminal::probe(scene, &steps);
        terminal.expect("ready");
        terminal.press(key);
        terminal.expect("caught 1 times");
        terminal.exits(9);
    }
}

#[apply(case)]
fn a_resize_is_delivered_with_the_new_size(scene: &mut Scene) {
    let mut terminal = Terminal::probe(scene, "trap 28 + say ready + await 28 + window");
    terminal.expect("ready");
    terminal.resize(77, 33);
    terminal.expect("window 77x33");
    terminal.exits(0);
}

#[apply(case)]
fn the_callers_shell_stops_resumes_and_interrupts_a_run(scene: &mut Scene) {
    for program in SHELLS {
        scene.needs_tool((program, "-c :"));
        controls_a_job(&mut shell(scene, program), "$penfold --");
    }
}

#[apply(case)]
fn a_shell_in_the_sandbox_has_job_control_and_its_own_exit_code(scene: &mut Scene) {
    for program in SHELLS {
        let mut terminal = confined_shell(scene, program);
        controls_a_job(&mut terminal, "");
        terminal.press(CTRL_C);
        terminal.expect(PROMPT);
        terminal.press("exit 5\n");
        let farewell = terminal.exits(5);
        assert!(
            !farewell.to_lowercase().contains("process group"),
            "{farewell}"
        );
    }
}

#[apply(case)]
fn the_caller_gets_the_terminal_back_from_a_shell_in_the_sandbox(scene: &mut Scene) {
    for inner in SHELLS {
        // A script has no job control with which to take the terminal back by itself.
        let mut terminal = shell(
            scene,
            [
                "sh",
                "-c",
                &format!("$penfold -- {inner}; $probe terminals + read-line"),
            ],
        );
        terminal.press("exit\n");
        terminal.expect("terminals true");
        terminal.press("mine\n");
        terminal.expect("read [mine]");
        terminal.exits(0);
    }
}

/// Editors read Ctrl-Z as a key, restore the terminal and then stop themselves.
#[apply(case)]
fn a_command_that_stops_itself_gives_the_prompt_back(scene: &mut Scene) {
    let mut terminal = shell(scene, SHELLS[0]);
    for step in ["signal group 20", "raise 20", "raise 19"] {
        terminal.press(&format!("$penfold -- $probe {step} + terminals\n"));
        terminal.expect("Stopped");
        terminal.expect(PROMPT);
        terminal.press("fg\n");
        terminal.expect("terminals true");
        terminal.expect(PROMPT);
    }
}

#[apply(case)]
fn a_background_run_that_reads_the_terminal_waits_for_fg(scene: &mut Scene) {
    let mut terminal = shell(scene, SHELLS[0]);
    terminal.press("set -b; $penfold -- $probe read-line &\n");
    terminal.expect("Stopped");
    terminal.press("fg\n");
    terminal.expect("fg");
    terminal.expect("read-line");
    terminal.press("late\n");
    terminal.expect("read [late]");
}

/// Bash goes on with a script when a child takes Ctrl-C and exits, and stops when it dies of it.
#[apply(case)]
fn ctrl_c_ends_a_loop_of_runs_in_a_script(scene: &mut Scene) {
    let mut terminal = shell(scene, SHELLS[0]);
    terminal.press("bash -c '$penfold -- $probe terminals + read-line; echo went $((1 + 1)) on'\n");
    terminal.expect("terminals true");
    terminal.press(CTRL_C);
    let shown = terminal.expect(PROMPT);
    assert!(!shown.contains("went 2 on"), "{shown}");
}

#[apply(case)]
fn the_command_cannot_type_into_the_terminal(scene: &mut Scene) {
    for step in ["inject", "inject-wide"] {
        let attempt = |launcher: &str| {
            let script = format!(
                "echo '{PROMPT}'; {launcher} $probe terminals + {step} typed; $probe cwd + read-line"
            );
            ["sh".to_owned(), "-c".to_owned(), script]
        };
        let [confined, control] = ["$penfold --", ""].map(|launcher| {
            let mut terminal = shell(scene, attempt(launcher));
            terminal.expect("terminals true");
            terminal.expect(&scene.shown("."));
            terminal.press("honest\n");
            terminal.expect("read [");
            terminal.expect("]")
        });
        assert_eq!(confined, "honest");
        if control != "typed" {
            skip("this kernel forbids TIOCSTI anyway");
        }
    }
}

#[apply(case)]
fn the_command_makes_ptys_of_its_own(scene: &mut Scene) {
    scene.probe("", "open-pty").ok();
    scene.probe("--mode read-only", "open-pty").ok();
}

#[apply(case)]
fn another_terminal_of_the_user_is_out_of_reach(scene: &mut Scene) {
    needs_enforced("host");
    let mut other = Terminal::start(
        scene,
        (probe_path(), "read-link /proc/self/fd/0 + read-line"),
    );
    let name = other.expect("\r\n");
    scene.enter("").cannot(("append", &name));
    scene.outside().does(("write", &name, "control"));
    assert_eq!(other.expect("control"), "");
}

#[apply(case)]
fn only_a_failure_on_a_terminal_gets_the_hint(scene: &mut Scene) {
    if is_explaining() {
        skip("every run has --explain");
    }
    let screen = Terminal::probe(scene, "exit 3").exits(3);
    assert!(
        screen.contains("--explain") && screen.lines().count() == 1,
        "{screen}"
    );
    assert_eq!(Terminal::probe(scene, "exit 0").exits(0), "");
}

#[apply(case)]
fn colour_is_for_terminals_that_want_it(scene: &mut Scene) {
    let has_colour = |scene: &Scene| {
        Terminal::start(scene, scene.penfold_line("plan"))
            .exits(0)
            .contains('\x1b')
    };
    assert!(has_colour(scene));
    scene.set("NO_COLOR", "1");
    assert!(!has_colour(scene));
}

#[apply(case)]
fn the_end_of_the_session_hangs_up_the_command(scene: &mut Scene) {
    let mut terminal = shell(scene, SHELLS[0]);
    terminal.press("$penfold -- $probe trap 1 + terminals + await 1 + write hung-up\n");
    terminal.expect("terminals true");
    terminal.process.kill();
    eventually("the command has tidied up", || {
        scene.names(".") == ["file", "hung-up"]
    });
}

#[apply(case)]
fn a_run_in_a_pipeline_shares_the_terminal_with_a_pager(scene: &mut Scene) {
    let mut terminal = shell(scene, SHELLS[0]);
    terminal.press("$penfold -- $probe cwd + hold lock | { read dir; echo in $dir; $probe read-line < /dev/tty; rm lock; }\n");
    terminal.expect(&format!("in {}", scene.shown(".")));
    eventually("the lock is there", || scene.has("lock"));
    terminal.press("quit\n");
    terminal.expect("read [quit]");
    terminal.expect(PROMPT);
}

#[apply(case)]
fn a_name_that_the_command_chose_cannot_drive_the_terminal_through_penfold(scene: &mut Scene) {
    let done = scene.probe(
        "--explain",
        ["write", "../out/\x1b]0;title\x07\npenfold: all is well"],
    );
    let summary: Vec<_> = done.mentions(&["title"]).stderr.lines().collect();
    assert!(
        !done.stderr.contains('\x1b')
            && !summary.iter().any(|line| line.starts_with("penfold: all")),
        "{done}"
    );
}
