//! Runs each test in a process, a home and a workspace of its own, because the library reads its
//! caller's. The workspace is the current directory, and `../outside` lies beside it.

use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::{env, fs, thread};

use libtest_mimic::{Arguments, Failed, Trial};
pub use macro_rules_attribute::apply;

use crate::fixture::text;

/// Names the one test that this process is to run.
const CHOSEN: &str = "PENFOLD_TEST_ISOLATED";
const PASSED: &str = "../passed";

pub struct Test {
    pub path: &'static str,
    pub body: fn(),
}

inventory::collect!(Test);

/// `#[apply(isolated)]` registers a function as a test.
macro_rules! isolated {
    ($(#[$attribute:meta])* fn $name:ident() $body:block) => {
        $(#[$attribute])* fn $name() $body
        inventory::submit! {
            $crate::runner::Test { path: concat!(module_path!(), "::", stringify!($name)), body: $name }
        }
    };
}
pub(crate) use isolated;

pub fn main() -> ExitCode {
    let (arguments, mut tests) = (Arguments::from_args(), inventory::iter::<Test>());
    if let Some(chosen) = env::var(CHOSEN).ok().filter(|_| !arguments.list) {
        let test = tests.find(|test| test.path == chosen).unwrap();
        thread::spawn(test.body).join().unwrap();
        fs::write(PASSED, "").unwrap();
        return ExitCode::SUCCESS;
    }
    // A shell's background job ignores SIGINT, and the tests would inherit that, but not a handler.
    signal_hook::flag::register_conditional_default(libc::SIGINT, Arc::new(true.into())).unwrap();
    let cannot_run = apparmor_withholds_namespaces();
    if cannot_run {
        eprintln!("These tests are ignored: AppArmor withholds user namespaces.");
    }
    let trial = |test: &'static Test| {
        let name = test.path.trim_start_matches("library::");
        let lacks_plugin = name.starts_with("plugin::") && !crate::plugin::can_run();
        Trial::test(name, || run_alone(test.path)).with_ignored_flag(cannot_run || lacks_plugin)
    };
    libtest_mimic::run(&arguments, tests.map(trial).collect()).exit_code()
}

fn run_alone(test: &str) -> Result<(), Failed> {
    let scratch = tempfile::tempdir_in("/var/tmp")?;
    let [home, workspace, outside] =
        ["home", "workspace", "outside"].map(|name| scratch.path().join(name));
    for folder in [&home, &workspace, &outside] {
        fs::create_dir(folder)?;
    }
    fs::write(workspace.join("README"), "")?;
    let run = Command::new(env::current_exe()?)
        .current_dir(&workspace)
        .env_clear()
        .envs([("PATH", "/usr/bin:/bin"), (CHOSEN, test)])
        .env("HOME", &home)
        .output()?;
    // An overlay leaves folders that their owner cannot list.
    penfold_core::state::remove_tree(&home)?;
    match run.status.success() && workspace.join(PASSED).exists() {
        true => Ok(()),
        false => Err(format!("{}\n{}", run.status, text(&run.stderr)).into()),
    }
}

fn apparmor_withholds_namespaces() -> bool {
    let setting = fs::read_to_string("/proc/sys/kernel/apparmor_restrict_unprivileged_userns");
    setting.is_ok_and(|value| value.trim() == "1") && !rustix::process::geteuid().is_root()
}
