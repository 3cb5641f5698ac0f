//! Starting a command, its streams and its status.

use std::fs::{self, File};
use std::io::{BufRead, Write};

use penfold::{Backend, Command, Exit, Stdio};

use crate::fixture::{printed, rest, start, text};
use crate::runner::{apply, isolated};

#[apply(isolated)]
fn output_keeps_the_streams_apart_and_gives_the_status() {
    let script = "cat; echo out; echo err >&2; exit 3";
    let output = Command::shell(script).output().unwrap();
    assert_eq!(text(&output.stdout), "out\n");
    assert_eq!(text(&output.stderr), "err\n");
    assert_eq!(output.outcome.exit, Exit::Code(3));
    assert_eq!(output.outcome.backend, Backend::Linux);
}

#[apply(isolated)]
fn output_takes_more_than_a_pipe_holds_from_both_streams() {
    let script = "head -c 3000000 /dev/zero >&2; head -c 2000000 /dev/zero";
    let output = Command::shell(script).output().unwrap();
    assert_eq!(output.stdout.len(), 2_000_000);
    assert_eq!(output.stderr.len(), 3_000_000);
}

#[apply(isolated)]
fn pipes_carry_a_conversation_and_wait_ends_it() {
    let (mut child, mut output) = start(&mut Command::shell("echo ready; cat; echo bye"));
    for question in ["one\n", "two\n"] {
        write!(child.stdin.as_ref().unwrap(), "{question}").unwrap();
        let mut answer = String::new();
        output.read_line(&mut answer).unwrap();
        assert_eq!(answer, question);
    }
    assert!(child.wait().unwrap().exit.success());
    assert_eq!(rest(output), "bye\n");
}

#[apply(isolated)]
fn one_commands_output_can_be_anothers_input() {
    let mut first = Command::shell("echo b; echo a");
    let mut first = first.stdout(Stdio::piped()).spawn().unwrap();
    let sorted = printed(Command::new("sort").stdin(first.stdout.take().unwrap()));
    assert_eq!(sorted, "a\nb\n");
}

#[apply(isolated)]
fn a_file_outside_can_be_handed_in_and_the_command_used_again() {
    let mut command = Command::shell("echo line");
    command.stdout(File::create("../outside/log").unwrap());
    for _ in 0..2 {
        assert!(command.status().unwrap().exit.success());
    }
    assert_eq!(
        fs::read_to_string("../outside/log").unwrap(),
        "line\nline\n"
    );
}

#[apply(isolated)]
fn arguments_variables_and_the_folder_arrive_as_given() {
    fs::create_dir("sub").unwrap();
    let script = r#"printf '%s|' "$@" "$MADE_UP_TOKEN" "${HOME-none}" "${PWD##*/}""#;
    let mut command = Command::new("sh");
    command.args(["-c", script, "sh", "a b", "", "$x"]);
    command.env("MADE_UP_TOKEN", "set").env_remove("HOME");
    assert_eq!(printed(command.current_dir("sub")), "a b||$x|set|none|sub|");
}

#[apply(isolated)]
fn a_signal_is_told_from_an_exit_code() {
    let exit = |script| Command::shell(script).status().unwrap().exit;
    assert_eq!(exit("kill -TERM $$"), Exit::Signal(15));
    assert_eq!(exit("exit 143"), Exit::Code(143));
}

#[apply(isolated)]
fn a_program_that_cannot_start_is_an_error() {
    for (program, code) in [("no-such-program", 127), ("./README", 126)] {
        let error = Command::new(program).spawn().unwrap_err();
        assert_eq!(error.exit_code(), code, "{error}");
        assert!(error.to_string().contains(program), "{error}");
    }
    let error = Command::new("echo").arg("a\0b").spawn().unwrap_err();
    assert!(error.to_string().contains("NUL"), "{error}");
}
