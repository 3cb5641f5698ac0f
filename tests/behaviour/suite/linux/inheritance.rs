//! What the command gets from its caller, and what it must not.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;

use crate::harness::*;

fn status_field(scene: &Scene, flags: &str, name: &str) -> String {
    let status = scene.probe(flags, "read /proc/self/status").ok();
    let line = status.lines().find_map(|line| line.strip_prefix(name));
    line.unwrap().trim_matches([':', '\t']).to_owned()
}

#[apply(case)]
fn no_descriptor_is_inherited_or_leaked(scene: &mut Scene) {
    scene.wrap_in_shell("exec 3>>../out/keep 9<../out 700>>../out/keep");
    let control = scene.host([
        "bash",
        "-c",
        &format!("exec 9<../out; {:?} descriptors", probe_path()),
    ]);
    assert!(control.split(' ').any(|open| open == "9"));
    for flags in [
        "",
        "--explain --report ../report --timeout 600",
        "--net --git-write",
    ] {
        assert_eq!(scene.probe(flags, "descriptors").ok(), "0 1 2", "{flags}");
    }
    scene.needs_flags("--allow-host a.test");
    let flags = (
        "--allow-host a.test --publish",
        free_port(),
        "--host-port",
        free_port(),
    );
    assert_eq!(scene.probe(flags, "descriptors").ok(), "0 1 2");
}

#[apply(case)]
fn a_closed_stream_does_not_become_one_of_penfolds_files(scene: &mut Scene) {
    scene.wrap_in_shell("exec <&- >&- 2>&-");
    let done = scene.sh(
        "--report ../report",
        "echo out || :; echo err >&2 || :; echo ran > new",
    );
    done.exits(0);
    assert_eq!(scene.text("new"), "ran\n");
    assert!(scene.text("../report").starts_with('{'));
}

#[apply(case)]
fn there_are_no_capabilities_and_no_way_to_gain_any(scene: &mut Scene) {
    for flags in ["", "--net"] {
        for set in ["CapInh", "CapPrm", "CapEff", "CapAmb"] {
            assert_eq!(status_field(scene, flags, set), "0000000000000000", "{set}");
        }
        assert_eq!(status_field(scene, flags, "NoNewPrivs"), "1");
    }
}

#[apply(case)]
fn the_user_umask_limits_and_priority_are_the_callers(scene: &mut Scene) {
    let (set, show) = (
        "umask 027; ulimit -Sn 300; renice -n 19 $$ >/dev/null",
        "id -u; id -g; umask; ulimit -Sn; nice",
    );
    let expected = scene.host(["bash", "-c", &format!("{set}; {show}")]);
    scene.wrap_in_shell(set);
    assert_eq!(scene.sh("", &format!("{show}; : > new")).ok(), expected);
    let [new, old] = ["new", "file"].map(|name| scene.path(name).metadata().unwrap());
    assert_eq!(
        (new.uid(), new.gid(), new.mode() & 0o777),
        (old.uid(), old.gid(), 0o640)
    );
}

#[apply(case)]
fn the_processors_are_the_callers(scene: &mut Scene) {
    scene.needs_tool("taskset --version");
    let show = "grep Cpus_allowed_list /proc/self/status";
    let all = scene.host(show);
    for flags in ["", "--net", "--explain"] {
        assert_eq!(scene.run(flags, show).ok(), all, "{flags}");
    }
    let last = all.rsplit(['-', ',', '\t']).next().unwrap();
    scene.wrap(("taskset -c", last));
    assert!(scene.run("", show).ok().ends_with(&format!("\t{last}")));
}

#[apply(case)]
fn a_strict_umask_does_not_break_the_start(scene: &mut Scene) {
    scene.put("../home/.ssh/id", SECRET);
    scene.put("../home/.cargo/old", "");
    scene.wrap_in_shell("umask 077");
    scene.sh("", "mktemp; cat file").ok();
}

/// A container's root often works on a checkout that belongs to the user outside.
#[apply(case)]
fn root_works_in_a_workspace_that_another_user_owns(scene: &mut Scene) {
    if !rustix::process::geteuid().is_root() {
        skip("needs root");
    }
    for path in [".", "file"] {
        std::os::unix::fs::chown(scene.path(path), Some(12345), Some(12345)).unwrap();
    }
    let done = scene.probe("", "read file + append file + write new");
    assert!(
        done.status.success() || done.stderr.contains("penfold: "),
        "failed in silence: {done}"
    );
}

#[apply(case)]
fn dev_stdout_and_dev_stderr_work_for_pipes_and_files(scene: &mut Scene) {
    let script = "cat /dev/stdin >> /dev/stdout; echo err >> /dev/stderr; echo fd >> /dev/fd/1";
    assert_eq!(scene.sh("", script).mentions(&["err"]).ok(), "fd");
    let log = |name| {
        File::options()
            .create(true)
            .append(true)
            .open(scene.path(name))
            .unwrap()
    };
    let mut command = scene.penfold(["run", "-c", script]);
    command.stdin(File::open(scene.path("../out/keep")).unwrap());
    Done::of(command.stdout(log("../out/1")).stderr(log("../out/2"))).ok();
    assert_eq!(scene.text("../out/1"), "keptfd\n");
    assert!(scene.text("../out/2").starts_with("err\n"));
}

#[apply(case)]
fn a_file_given_as_input_cannot_be_reopened_for_writing(scene: &mut Scene) {
    let input = || File::open(scene.path("../out/keep")).unwrap();
    let steps = "say started + append /proc/self/fd/0";
    Done::of(scene.probe_command("", steps).stdin(input())).prints(&["started"]);
    assert_eq!(scene.text("../out/keep"), "kept");
    Done::of(scene.command((probe_path(), steps)).stdin(input())).ok();
}

#[apply(case)]
fn a_folder_given_as_input_is_no_way_out(scene: &mut Scene) {
    scene.put("../home/.ssh/id", SECRET);
    scene.git_folder(".git");
    let mut steps = vec!["write /dev/stdin/out/new", "read /dev/stdin/home/.ssh/id"];
    steps.extend(is_enforced("protect").then_some("write /dev/stdin/ws/.git/hooks/new"));
    for step in steps {
        let input = || File::open(&scene.root).unwrap();
        let done = Done::of(scene.probe_command("", step).stdin(input()));
        assert!(!done.status.success(), "{done}");
        Done::of(scene.command((probe_path(), step)).stdin(input())).ok();
    }
}

#[apply(case)]
fn input_that_the_command_leaves_unread_is_left_for_the_caller(scene: &mut Scene) {
    let line = scene.penfold_line("run -- true").texts().join(" ");
    let script = format!("printf 'a\\nb\\n' | while read -r word; do {line}; echo $word; done");
    assert_eq!(scene.host_sh(&script), "a\nb");
}

#[apply(case)]
fn closing_stdout_gives_the_reader_its_end_at_once(scene: &mut Scene) {
    let (reader, writer) = std::io::pipe().unwrap();
    let mut run = Running::start(
        scene
            .penfold(["run", "-c", "echo all; exec >&-; read _"])
            .stdout(writer),
    );
    let reading = std::thread::spawn(|| std::io::read_to_string(reader).unwrap());
    eventually("the reader has seen the end", || reading.is_finished());
    run.send("\n");
    run.finish().ok();
}

#[apply(case)]
fn pwd_names_the_starting_folder(scene: &mut Scene) {
    scene.set("PWD", scene.path("."));
    assert_eq!(
        scene.probe("--cwd ../out", "variable PWD").ok(),
        scene.shown("../out")
    );
}

#[apply(case)]
fn scripts_start_as_they_do_from_a_shell(scene: &mut Scene) {
    for (name, text) in [
        ("good", "#!/bin/sh\necho $0 $1"),
        ("orphan", "#!/no/such/shell\n"),
    ] {
        scene.put(name, text);
        scene.chmod(name, 0o755);
    }
    assert_eq!(scene.run("", "./good word").ok(), "./good word");
    let done = scene.run("", "./orphan");
    assert!(
        matches!(done.mentions(&["orphan"]).status.code(), Some(126 | 127)),
        "{done}"
    );
}

#[apply(case)]
fn it_starts_with_no_path_and_needs_no_other_program(scene: &mut Scene) {
    scene.set("PATH", scene.path("../absent"));
    scene.probe("", "write new").ok();
    scene.cli("check").ok();
    scene.wrap("/usr/bin/env -u PATH");
    scene.run("", "true").ok();
}

#[apply(case)]
fn a_protected_file_given_as_input_is_read_from_its_offset_and_cannot_be_changed(
    scene: &mut Scene,
) {
    needs("protect");
    scene.put(".mcp.json", "first\nsecond\n");
    scene.wrap_in_shell("exec < .mcp.json; read _");
    let done = scene.sh("", "cat; echo changed >> /dev/stdin || echo stopped");
    assert_eq!(done.ok(), "second\nstopped");
    assert_eq!(scene.text(".mcp.json"), "first\nsecond\n");
}

#[apply(case)]
fn a_report_on_standard_output_is_added_to_a_log_in_the_workspace(scene: &mut Scene) {
    scene.put("log", "earlier\n");
    scene.wrap_in_shell("exec >> log");
    scene.sh("--report /dev/stdout", "echo output").ok();
    scene
        .sh("--report /proc/self/fd/1 --write ../absent", "true")
        .exits(125);
    let log = scene.text("log");
    assert!(
        log.starts_with("earlier\noutput\n{") && log.contains(": 125"),
        "{log}"
    );
}

#[apply(case)]
fn a_report_reaches_a_socket_on_standard_output(scene: &mut Scene) {
    let (ours, theirs) = UnixStream::pair().unwrap();
    Done::of(
        scene
            .probe_command("--report /dev/stdout", "exit 0")
            .stdout(OwnedFd::from(theirs)),
    )
    .ok();
    assert!(std::io::read_to_string(ours).unwrap().contains("exit_code"));
}

#[apply(case)]
fn a_report_in_the_workspace_keeps_its_mode_and_its_folders(scene: &mut Scene) {
    scene.put("logs/report", "");
    scene.chmod("logs/report", 0o600);
    scene.sh("--report logs/report", "chmod 700 logs").ok();
    assert_eq!(scene.host("stat -c %a logs logs/report"), "700\n600");
    scene
        .sh("--report logs/report", "rm -r logs; echo data > logs")
        .exits(0)
        .mentions(&["logs/report"]);
    assert_eq!(scene.text("logs"), "data\n");
}

#[apply(case)]
fn a_file_on_standard_input_cannot_be_changed_and_is_left_where_the_command_stopped(
    scene: &mut Scene,
) {
    crate::harness::linux::needs_namespaces();
    let in_tmp = tempfile::NamedTempFile::new_in("/tmp").unwrap();
    let mut wrappers = vec![String::new()];
    // A faked kernel takes the one listener that --explain needs.
    if !is_explaining() {
        let probe = probe_path().display().to_string();
        wrappers.push(format!("{probe} wrap without=landlock"));
        wrappers.extend((scene.landlock_abi() > 2).then(|| format!("{probe} wrap landlock=2")));
    }
    let run = scene.penfold_line("run --hide hidden").texts().join(" ");
    let attempt = r#"read line; echo $line; python3 -c "import os; os.truncate('/dev/stdin', 0)"; echo changed >> /dev/stdin; true"#;
    scene.needs_tool("python3 --version");
    scene.set("attempt", attempt);
    for wrapper in wrappers {
        for file in [
            "../out/keep",
            ".mcp.json",
            "hidden",
            in_tmp.path().to_str().unwrap(),
        ] {
            scene.put(file, "first\nsecond\n");
            let script =
                format!("{{ {wrapper} {run} -c \"$attempt\" 2> /dev/null; cat; }} < {file}");
            assert_eq!(scene.host_sh(&script), "first\nsecond", "{wrapper} {file}");
            assert_eq!(scene.text(file), "first\nsecond\n", "{wrapper} {file}");
        }
    }
    scene.host_sh(&format!("sh -c \"$attempt\" < {}", in_tmp.path().display()));
    assert_eq!(scene.text(in_tmp.path()), "changed\n");
}

#[apply(case)]
fn plan_and_report_state_the_same_guarantees_whatever_is_on_standard_input(scene: &mut Scene) {
    needs_enforced("protect");
    scene.put("secret", SECRET);
    scene.wrap_in_shell("exec < secret");
    let (_, report) = scene.reported("--hide secret", "exit 0");
    assert_eq!(
        report["guarantees"],
        scene.plan("--hide secret")["guarantees"]
    );
    assert_eq!(report["guarantees"]["protect"]["level"], "enforced");
}

#[apply(case)]
fn nothing_can_be_copied_out_of_a_placeholder(scene: &mut Scene) {
    needs_enforced("protect");
    scene.needs_tool("git --version");
    scene.host_sh("git init -q .");
    let script =
        "test -d .codex; cp -r .codex .agents $TMPDIR; cd $TMPDIR; find .codex .agents -mindepth 1";
    assert_eq!(scene.sh("", script).ok(), "");
}
