//! The variables that steer a pass of the suite.

use std::env::{self, consts::EXE_SUFFIX};
use std::path::{self, PathBuf};
use std::time::Duration;

/// The executable under test.
pub fn penfold_path() -> PathBuf {
    let beside = || probe_path().with_file_name(format!("penfold{EXE_SUFFIX}"));
    let path = path_in("PENFOLD_EXE").unwrap_or_else(beside);
    assert!(
        path.is_file(),
        "{path:?} is missing; run `cargo build -p penfold` or set PENFOLD_EXE"
    );
    path
}

pub fn probe_path() -> PathBuf {
    path_in("PENFOLD_TEST_PROBE").unwrap_or_else(|| {
        let suite = env::current_exe().unwrap();
        let profile = suite.ancestors().nth(2).unwrap();
        profile.join(format!("probe{EXE_SUFFIX}"))
    })
}

fn path_in(variable: &str) -> Option<PathBuf> {
    Some(path::absolute(env::var_os(variable)?).unwrap())
}

/// Where fixtures are made. `/tmp` has rules of its own, so Linux keeps clear of it.
pub fn scratch_folder() -> PathBuf {
    let usual = if cfg!(windows) {
        env::temp_dir()
    } else {
        "/var/tmp".into()
    };
    path_in("PENFOLD_TEST_SCRATCH").unwrap_or(usual)
}

pub fn asked_backend() -> Option<String> {
    env::var("PENFOLD_TEST_BACKEND")
        .ok()
        .filter(|name| name != "auto")
}

/// Whether every run gets `--explain`.
pub fn is_explaining() -> bool {
    env::var_os("PENFOLD_TEST_EXPLAIN").is_some()
}

/// How long a case waits for an event before it fails.
pub fn patience() -> Duration {
    let seconds = env::var("PENFOLD_TEST_PATIENCE").map_or(60, |text| text.parse().unwrap());
    Duration::from_secs(seconds)
}
