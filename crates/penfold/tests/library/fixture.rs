//! A process, a home and a workspace for each test.

use std::io::{BufRead, BufReader, PipeReader, Read, Write};
use std::net::TcpListener;
use std::{env, fs, io, process, thread};

use penfold::{Child, Command, Stdio};

const IS_ISOLATED: &str = "PENFOLD_TEST_ISOLATED";
const PASSED: &str = "../passed";

/// Runs the calling test again, alone in a new process, because the library reads its caller's
/// home and current directory. That directory is the workspace, and `../outside` lies beside it.
pub fn isolated(test: impl FnOnce()) {
    if env::var_os(IS_ISOLATED).is_some() {
        test();
        return fs::write(PASSED, "").unwrap();
    }
    let name = thread::current().name().unwrap().to_owned();
    if apparmor_withholds_namespaces() {
        // Unlike `eprintln!`, this is shown for a test that passes.
        return writeln!(
            io::stderr(),
            "skipped {name}: AppArmor withholds user namespaces"
        )
        .unwrap();
    }

    let scratch = tempfile::tempdir_in("/var/tmp").unwrap();
    let [home, workspace, outside] =
        ["home", "workspace", "outside"].map(|n| scratch.path().join(n));
    for folder in [&home, &workspace, &outside] {
        fs::create_dir(folder).unwrap();
    }
    fs::write(workspace.join("README"), "").unwrap();
    let run = process::Command::new(env::current_exe().unwrap())
        .args([&name, "--exact", "--nocapture"])
        .current_dir(&workspace)
        .env_clear()
        .envs([("PATH", "/usr/bin:/bin"), (IS_ISOLATED, "1")])
        .env("HOME", &home)
        .output()
        .unwrap();
    let passed = run.status.success() && workspace.join(PASSED).exists();
    // An overlay leaves folders that their owner cannot list.
    penfold_core::state::remove_tree(&home).unwrap();
    assert!(passed, "{}\n{}", run.status, text(&run.stderr));
}

fn apparmor_withholds_namespaces() -> bool {
    let setting = fs::read_to_string("/proc/sys/kernel/apparmor_restrict_unprivileged_userns");
    setting.is_ok_and(|value| value.trim() == "1") && !rustix::process::geteuid().is_root()
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// What a command prints, which must succeed.
pub fn printed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let (exit, errors) = (output.outcome.exit, text(&output.stderr));
    assert!(exit.success(), "{exit:?}: {errors}");
    text(&output.stdout)
}

/// Starts a script, and returns once it has printed `ready`.
pub fn start(command: &mut Command) -> (Child, BufReader<PipeReader>) {
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let (mut output, mut line) = (BufReader::new(child.stdout.take().unwrap()), String::new());
    output.read_line(&mut line).unwrap();
    assert_eq!(line, "ready\n");
    (child, output)
}

/// Returns only when no process holds the other end.
pub fn rest(output: impl Read) -> String {
    io::read_to_string(output).unwrap()
}

/// Starts a web server on loopback that answers `hello`, and returns its port.
pub fn serve() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for client in listener.incoming() {
            let client = client.unwrap();
            let request = BufReader::new(&client).lines().map(Result::unwrap);
            request.take_while(|line| !line.is_empty()).for_each(drop);
            let answer = b"HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 5\r\n\r\nhello";
            (&client).write_all(answer).unwrap();
        }
    });
    port
}

/// A script that asks [`serve`]'s server, through the proxy if there is one.
pub fn fetch(port: u16) -> String {
    format!("curl --silent --show-error --fail --noproxy '' http://127.0.0.1:{port}/")
}
