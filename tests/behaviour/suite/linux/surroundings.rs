//! Unusual machines, homes and workspaces.

use crate::harness::linux::needs_namespaces;
use crate::harness::*;

/// Runs a script as root of mounts of its own, in which `$run` is `penfold run`.
#[track_caller]
fn with_own_mounts(scene: &mut Scene, script: &str) -> Done {
    scene.needs_tool((probe_path(), "wrap own-mounts mount -t tmpfs none ../out"));
    scene.set("run", scene.penfold_line("run").texts().join(" "));
    Done::of(&mut scene.command((probe_path(), "wrap own-mounts", ["sh", "-ec", script])))
}

#[apply(case)]
fn a_file_system_mounted_in_or_beside_the_workspace_follows_the_policy(scene: &mut Scene) {
    let script = "mkdir volume; mount -t tmpfs -o nosuid,nodev,noexec none volume
        mount -t tmpfs none ../out; $run -c 'touch volume/in ../out/in; echo ran'; ls volume ../out";
    assert_eq!(
        with_own_mounts(scene, script).ok().texts(),
        ["ran", "../out:", "volume:", "in"]
    );
}

#[apply(case)]
fn one_that_the_host_mounts_during_a_run_is_not_writable(scene: &mut Scene) {
    needs_enforced("write");
    let script = "mount --make-rshared /; mkfifo started mounted
        $run -c ': > started; : < mounted; touch ../out/new; chmod 711 ../out; echo ran' &
        : < started; mount -t tmpfs -o mode=755 none ../out; : > mounted; wait; stat -c %a ../out; ls ../out";
    assert_eq!(with_own_mounts(scene, script).ok(), "ran\n755");
}

#[apply(case)]
fn a_workspace_on_a_read_only_file_system_can_be_read(scene: &mut Scene) {
    let script = "mount --bind -o ro . .; cd \"$PWD\"; $run -- cat file";
    assert_eq!(with_own_mounts(scene, script).ok(), "one");
}

#[apply(case)]
fn a_workspace_that_the_user_may_not_write_can_be_read_and_stays_guarded(scene: &mut Scene) {
    scene.chmod(".", 0o555);
    assert_eq!(scene.probe("", "read file").ok(), "one");
    needs("protect");
    let done = scene.probe("", "set-mode . 755 + write .codex/config.toml");
    assert!(
        !scene.has(".codex/config.toml") || done.stderr.contains(".codex"),
        "{done}"
    );
}

#[apply(case)]
fn a_full_disk_under_the_state_gets_one_line_or_no_trouble(scene: &mut Scene) {
    scene.put("../home/.cargo/registry/entry", "");
    for earlier in [":", "$run -- true"] {
        let script = format!(
            "export XDG_STATE_HOME=$(realpath ../out); mount -t tmpfs -o size=256k,nr_inodes=64 none ../out
             {earlier}; ! cp /dev/zero ../out/fill 2> /dev/null; ! touch $(seq -f ../out/%g 64) 2> /dev/null
             $run -- cat file"
        );
        let done = with_own_mounts(scene, &script);
        if done.stdout != "one" {
            done.fails_in_one_line(125, &["space"]);
        }
        assert_eq!(scene.names("."), ["file"]);
    }
}

#[apply(case)]
fn a_first_run_can_free_a_full_disk_and_its_state_is_whole_afterwards(scene: &mut Scene) {
    let script = "mount -t tmpfs -o size=256k none ../out; cd ../out; mkdir state project
        export XDG_STATE_HOME=$PWD/state; cd project; ! cp /dev/zero fill 2> /dev/null
        $run -- rm fill; ls -A; grep -lF \"$PWD\" ../state/penfold/ws/*/workspace | wc -l";
    assert_eq!(with_own_mounts(scene, script).ok(), "1");
}

#[apply(case)]
fn a_run_can_free_the_space_that_an_earlier_one_has_filled(scene: &mut Scene) {
    needs_enforced("protect");
    let script = "export XDG_STATE_HOME=$(realpath ../out); mount -t tmpfs -o size=256k none ../out
        $run -c '! cp /dev/zero $TMPDIR/fill 2> /dev/null'; $run --protect new -c 'rm $TMPDIR/fill; echo freed'";
    assert_eq!(with_own_mounts(scene, script).ok(), "freed");
}

/// A full disk is when the user most needs to run `rm`.
#[apply(case)]
fn a_name_whose_placeholder_did_not_fit_does_not_appear_in_silence(scene: &mut Scene) {
    // Once there is room, the command races the placeholder, and is ended if it wins.
    let script = "mount -t tmpfs -o nr_inodes=8 none ../out; cd ../out
        ! touch $(seq 8) 2> /dev/null; $run -c 'echo ran; rm 1 2 3; mkdir .codex' || true; ls -A";
    let done = with_own_mounts(scene, script);
    assert!(done.ok().starts_with("ran\n"), "{done}");
    if is_enforced("protect") && done.stdout.contains(".codex") {
        done.mentions(&[".codex appeared"]);
    }
}

#[apply(case)]
fn tmp_itself_can_be_the_workspace_or_a_root(scene: &mut Scene) {
    if penfold_path().starts_with("/tmp") || scene.root.starts_with("/tmp") {
        skip("the case covers /tmp, where the suite lies");
    }
    let script = "mount -t tmpfs none /tmp; $run --write /tmp -- touch /tmp/a
        cd /tmp; $run -c 'touch b; rm $(mktemp)'; ls -A";
    assert_eq!(with_own_mounts(scene, script).ok(), "a\nb");
}

/// Docker covers parts of `/proc`, and the kernel then refuses to mount a fresh one.
#[apply(case)]
fn a_covered_proc_works_or_gets_the_remedy(scene: &mut Scene) {
    needs_namespaces();
    let done = with_own_mounts(
        scene,
        "mount --bind /dev/null /proc/version; unshare -Ur $run -- cat file",
    );
    if done.stdout != "one" {
        done.fails_in_one_line(125, &["linux-landlock"]);
    }
}

#[apply(case)]
fn a_home_that_does_not_exist_works(scene: &mut Scene) {
    scene.remove("../home");
    scene.probe("", "write new").ok();
}

#[apply(case)]
fn a_home_that_cannot_be_written_gets_the_remedy_which_works(scene: &mut Scene) {
    let script = "mount --bind -o ro ../home ../home; $run -- cat file ||
        XDG_STATE_HOME=$(realpath ../out) $run -- cat file";
    let done = with_own_mounts(scene, script);
    assert!(
        done.ok() == "one" && (done.stderr.is_empty() || done.stderr.contains("XDG_STATE_HOME")),
        "{done}"
    );
}

#[apply(case)]
fn the_xdg_variables_move_the_config_and_the_state(scene: &mut Scene) {
    scene.put("../config/penfold/config.toml", "env = ['A=moved']");
    scene.set("XDG_CONFIG_HOME", scene.path("../config"));
    scene.set("XDG_STATE_HOME", scene.path("../state"));
    assert_eq!(scene.probe("", "variable A").ok(), "moved");
    assert!(scene.has("../state/penfold") && scene.names("../home").is_empty());
    // The specification says that a relative value is to be ignored.
    scene.set("XDG_STATE_HOME", "relative");
    scene.probe("", "exit 0").ok();
    assert_eq!(scene.names("."), ["file"]);
}

#[apply(case)]
fn a_current_directory_that_was_removed_gets_one_line_unless_a_workspace_is_named(
    scene: &mut Scene,
) {
    scene.wrap_in_shell("mkdir ../gone; cd ../gone; rmdir ../gone");
    scene.refuses("", &["current directory"]);
    scene
        .probe(("--workspace", scene.path(".")), "write new")
        .ok();
}

#[apply(case)]
fn too_few_descriptors_get_one_line_and_never_a_weaker_sandbox(scene: &mut Scene) {
    scene.git_folder(".git");
    scene.put("../home/.ssh/id", SECRET);
    scene.put("../home/.cargo/registry/entry", "");
    let script = "echo started; cat ../home/.ssh/id; touch ../out/new .git/new .codex/new; exit 0";
    for limit in 4..32 {
        scene.wrap_in_shell(&format!("exec 3>&-; ulimit -n {limit}"));
        let done = scene.run("", ["sh", "-c", script]);
        if done.stdout.is_empty() {
            done.fails_in_one_line(125, &[]);
        }
        let leaked = done.stdout.contains(SECRET) || scene.has("../out/new");
        assert!(
            !(leaked || is_enforced("protect") && scene.has(".git/new")),
            "limit {limit}: {done}"
        );
    }
    scene.wrap("");
    scene.probe("", "exit 0").ok();
    assert!(!scene.has(".codex"));
}

/// The kernel counts these for each user, against the sender's limit on open files. Root is exempt.
#[apply(case)]
fn too_many_descriptors_in_flight_never_make_a_run_hang(scene: &mut Scene) {
    scene.needs_tool("python3 --version");
    scene.put("../home/.cargo/registry/entry", "");
    let fill = "import os, resource, socket, sys
entrance, queue = socket.socketpair()
socket.send_fds(entrance, [b'!'], [0] * 100)
queue.set_inheritable(True)
resource.setrlimit(resource.RLIMIT_NOFILE, (90, 90))
os.execv(sys.argv[1], sys.argv[1:])";
    scene.wrap(["python3", "-c", fill]);
    for flags in ["", "--explain"] {
        let done = scene.probe(flags, "say started");
        if done.stdout.is_empty() {
            done.fails_in_one_line(125, &["limit on open files"]);
        } else {
            done.exits(0);
        }
    }
}

/// An editor or 128 other runs may have taken every inotify instance of the user.
#[apply(case)]
fn without_inotify_it_runs_and_says_what_is_lost_or_still_guards(scene: &mut Scene) {
    needs_namespaces();
    scene.put(".mcp.json", "{}");
    scene.wrap((probe_path(), "wrap without=inotify_init1"));
    let done = scene.probe("", "say ran");
    if done.ok() == "ran" && !done.stderr.contains("penfold: ") {
        let mut inside = scene.enter("");
        std::fs::rename(scene.path("file"), scene.path(".mcp.json")).unwrap();
        eventually("the replacement is guarded", || {
            inside.tries("append .mcp.json").is_err()
        });
    }
}

#[apply(case)]
fn the_report_can_go_to_a_descriptor_or_a_pipe(scene: &mut Scene) {
    scene
        .probe("--report /dev/stderr", "exit 4")
        .exits(4)
        .mentions(&["\"exit_code\""]);
    scene.wrap_in_shell("exec 5> ../out/report");
    scene.probe("--report /dev/fd/5", "exit 0").ok();
    assert!(scene.text("../out/report").contains("\"exit_code\""));
    scene.probe("--report /dev/null", "exit 0").ok();
}

#[apply(case)]
fn explain_sees_what_real_tools_are_denied(scene: &mut Scene) {
    needs_enforced("write");
    scene.put("../out/tree/leaf", "");
    scene.link("../out/keep", "link");
    for (script, target) in [
        ("rm -r ../out/tree", "../out/tree/leaf"),
        ("cd ../out; ln -s keep new", "../out/new"),
        ("chmod 600 link", "../out/keep"),
        ("truncate -s 0 link", "../out/keep"),
        ("exec 3<> ../out/keep", "../out/keep"),
        ("mv ../out/keep taken", "../out/keep"),
        ("mv file ../out/", "../out/file"),
        ("mkdir -p ../out/a/b", "../out/a"),
        ("mkfifo ../out/pipe", "../out/pipe"),
        ("cp file ../out/tree/", "../out/tree/file"),
    ] {
        assert!(!scene.sh(EXPLAIN, script).status.success(), "{script}");
        assert_eq!(
            scene.denials(),
            [format!("write {}", scene.shown(target))],
            "{script}"
        );
    }
}

#[apply(case)]
fn explain_learns_a_name_without_giving_the_run_an_address(scene: &mut Scene) {
    needs_namespaces();
    if is_explaining() {
        skip("every run has --explain");
    }
    scene.needs_tool("python3 --version");
    scene.put("../resolv.conf", "nameserver 192.0.2.53\n");
    scene.put(
        "look.py",
        "import socket
print(open('/proc/net/route').read(), socket.if_nameindex())
for call, address in [('bind', ('192.0.2.53', 0)), ('connect', ('192.0.2.53', 80))]:
    try: getattr(socket.socket(), call)(address)
    except OSError as error: print(error.errno)
try: socket.getaddrinfo('made-up.test', 80)
except OSError as error: print(error.errno)",
    );
    let script = "mount --bind ../resolv.conf /etc/resolv.conf
        unshare -n $run -- python3 look.py > ../plain; unshare -n $run --explain -- python3 look.py > ../explained";
    with_own_mounts(scene, script)
        .exits(0)
        .mentions(&["--allow-host made-up.test"]);
    assert_eq!(scene.text("../explained"), scene.text("../plain"));
}

/// Mounts a FUSE file system that never answers on a new folder, for as long as the script runs.
const HANG: &str = r#"mkdir hung; exec 9<> /dev/fuse
    mount -i -t fuse -o fd=9,rootmode=40000,user_id=0,group_id=0 none hung"#;

fn needs_fuse(scene: &mut Scene) {
    if !with_own_mounts(scene, HANG).status.success() {
        skip("needs /dev/fuse");
    }
    scene.remove("hung");
}

#[apply(case)]
fn a_start_that_a_hung_mount_holds_up_ends_with_the_timeout(scene: &mut Scene) {
    needs_fuse(scene);
    let script = format!("{HANG}; $run --timeout 0.1 --report ../report -- touch ran");
    let done = with_own_mounts(scene, &script);
    done.fails_in_one_line(124, &["timeout", "hung"]);
    assert!(scene.text("../report").contains("\"timed_out\": true"));
    assert_eq!(scene.names("."), ["file", "hung"]);
}

#[apply(case)]
fn a_start_that_a_hung_mount_holds_up_ends_with_sigterm(scene: &mut Scene) {
    needs_fuse(scene);
    let script = format!("{HANG}; $run -- touch ran & sleep 0.5; kill $!; wait $! || echo $?");
    assert_eq!(with_own_mounts(scene, &script).ok(), "143");
    assert_eq!(scene.names("."), ["file", "hung"]);
}

#[apply(case)]
fn a_program_that_is_looked_for_on_a_hung_mount_ends_with_the_timeout(scene: &mut Scene) {
    needs_fuse(scene);
    let script = format!(
        "cd ../out; {HANG}; cd - > /dev/null; $run --timeout 0.5 --env PATH=../out/hung -- absent"
    );
    with_own_mounts(scene, &script).exits(124);
}

#[apply(case)]
fn a_full_disk_under_the_workspace_does_not_stop_the_run_that_frees_it(scene: &mut Scene) {
    needs_enforced("protect");
    let script =
        "mount -t tmpfs -o nr_inodes=8 none ../out; cd ../out; ! touch $(seq 8) 2> /dev/null
        $run --report ../report -c 'rm 1 2 3 4 5 6; until test -e .codex; do sleep 0.05; done
            until ! test -w .codex; do sleep 0.05; done; ! touch .codex/planted'; ls -A";
    let done = with_own_mounts(scene, script);
    assert_eq!(done.mentions(&["no room for a placeholder"]).ok(), "7");
    assert!(scene.text("../report").contains("only watched"));
}
