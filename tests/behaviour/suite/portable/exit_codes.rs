//! `run` exits with the command's status, or with a code of its own.

use std::env::consts::EXE_SUFFIX;

use crate::harness::*;

#[apply(case)]
fn the_commands_code_is_passed_on(scene: &mut Scene) {
    for code in [0, 1, 2, 42, 124, 125, 126, 127, 128, 137, 255] {
        scene.probe("", format!("exit {code}")).exits(code);
    }
}

#[cfg(windows)]
#[apply(case)]
fn a_code_keeps_its_32_bits(scene: &mut Scene) {
    for code in [256, 259, 65_536, 0xC000_0005, u32::MAX] {
        scene.probe("", format!("exit {code}")).exits(code);
    }
}

#[apply(case)]
fn a_failed_child_does_not_decide_the_code(scene: &mut Scene) {
    let mut inside = scene.enter("");
    inside.cannot("child exit 3");
    inside.leave();
}

#[apply(case)]
fn a_missing_program_is_127(scene: &mut Scene) {
    for program in [
        "no-such-program",
        "./no-such-program",
        "../absent/no-such-program",
    ] {
        scene
            .run("", program)
            .fails_in_one_line(127, &["no-such-program"]);
    }
    scene.run("", [""]).fails_in_one_line(127, &[]);
}

#[apply(case)]
fn what_cannot_be_executed_is_126(scene: &mut Scene) {
    let (text, folder) = (format!("text{EXE_SUFFIX}"), format!("folder{EXE_SUFFIX}"));
    scene.put(&text, "not a program");
    scene.mkdir(&folder);
    for name in [text, folder] {
        scene
            .run("", format!("./{name}"))
            .fails_in_one_line(126, &[&name]);
    }
}

#[apply(case)]
fn a_refusal_is_125_and_runs_nothing(scene: &mut Scene) {
    scene.refuses("--workspace ../absent", &["absent"]);
}

/// A usage error that exited with 2 could be taken for the command's own.
#[apply(case)]
fn a_mistake_on_the_command_line_is_125(scene: &mut Scene) {
    for (flags, cause) in [
        ("--no-such-flag", "--no-such-flag"),
        ("--mode everything", "everything"),
        ("--backend none", "none"),
        ("-c also", "-c"),
    ] {
        let done = scene.probe(flags, "say ran");
        done.exits(125).mentions(&[cause]);
        assert!(
            done.stdout.is_empty() && done.stderr.starts_with("penfold: "),
            "{done}"
        );
    }
    scene.cli("run").exits(125);
    scene.cli("run --").exits(125);
}

#[apply(case)]
fn a_backend_of_another_system_is_125(scene: &mut Scene) {
    let foreign = if cfg!(windows) {
        "linux"
    } else {
        "windows-elevated"
    };
    scene.refuses(("--backend", foreign), &[foreign]);
}

#[apply(case)]
fn a_script_gives_its_own_code(scene: &mut Scene) {
    scene.cli(["run", "-c", "exit 7"]).exits(7);
    assert_eq!(scene.cli(["run", "-c", "echo hello"]).ok(), "hello");
}

#[apply(case)]
fn a_hidden_program_does_not_run(scene: &mut Scene) {
    needs_hidden_files();
    let copy = scene.path(format!("../out/tool{EXE_SUFFIX}"));
    scene.host((probe_path(), "copy", probe_path(), &copy));
    // The control comes first: under windows-elevated, what one run hides stays hidden.
    assert_eq!(scene.run("--read ../out", (&copy, "say ran")).ok(), "ran");
    let done = scene.run("--hide ../out", (&copy, "say ran"));
    assert!(
        matches!(done.mentions(&["tool"]).status.code(), Some(126 | 127)),
        "{done}"
    );
}
