//! The program that runs the cases, and holds their skips against the configuration.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::panic::{self, AssertUnwindSafe};
use std::process::ExitCode;
use std::sync::{LazyLock, Mutex};

use libtest_mimic::{Arguments, Completion, Failed, Trial};

use super::{Case, Configuration, Scene};

static CONFIGURATION: LazyLock<Configuration> = LazyLock::new(Configuration::current);
static SKIP_COUNTS: Mutex<BTreeMap<String, usize>> = Mutex::new(BTreeMap::new());

thread_local! {
    static LAST_PANIC: RefCell<String> = const { RefCell::new(String::new()) };
    /// The reasons that the case on this thread has given.
    static SKIPS: RefCell<BTreeSet<String>> = const { RefCell::new(BTreeSet::new()) };
}

struct Skipped;

/// Ends the case, which counts as skipped.
pub fn skip(reason: impl Into<String>) -> ! {
    skip_part(reason);
    panic::resume_unwind(Box::new(Skipped))
}

/// Records that the case leaves a check out. It goes on, and counts as skipped unless it fails.
pub fn skip_part(reason: impl Into<String>) {
    SKIPS.with_borrow_mut(|skips| skips.insert(reason.into()));
}

pub fn main() -> ExitCode {
    #[cfg(target_os = "linux")]
    if let Some(code) = super::linux::rerun_as_ordinary_user() {
        return code;
    }
    let arguments = Arguments::from_args();
    let mut trials: Vec<Trial> = inventory::iter::<Case>().map(trial).collect();
    let names: Vec<_> = trials.iter().map(Trial::name).collect();
    if let Some(pattern) = CONFIGURATION.unused_pattern(&names) {
        panic!("configurations.toml chooses the cases `{pattern}`, and there are none");
    }
    trials.retain(|trial| CONFIGURATION.runs(trial.name()));
    trials.sort_by(|a, b| a.name().cmp(b.name()));
    if !arguments.list {
        check_the_guarantees();
    }
    panic::set_hook(Box::new(|panic| LAST_PANIC.set(panic.to_string())));
    let conclusion = libtest_mimic::run(&arguments, trials);
    for (reason, count) in SKIP_COUNTS.lock().unwrap().iter() {
        println!("{count:4} skipped: {reason}");
    }
    conclusion.exit_code()
}

/// Cases skip by what the backend states, so no choice of cases may leave this out.
fn check_the_guarantees() {
    let differences = CONFIGURATION.differences(super::claims::default_plan());
    assert!(
        differences.is_empty(),
        "penfold does not state what the configuration `{}` declares: {differences:?}",
        CONFIGURATION.name
    );
}

fn trial(case: &'static Case) -> Trial {
    let topic = case.module.trim_start_matches("behaviour::");
    Trial::ignorable_test(format!("{topic}::{}", case.name), || {
        let ended = panic::catch_unwind(AssertUnwindSafe(|| (case.body)(&mut Scene::new())));
        let skips = Vec::from_iter(SKIPS.take());
        if ended.is_err_and(|payload| !payload.is::<Skipped>()) {
            return Err(Failed::from(LAST_PANIC.take()));
        }
        for reason in &skips {
            *SKIP_COUNTS
                .lock()
                .unwrap()
                .entry(reason.clone())
                .or_default() += 1;
        }
        verdict(&CONFIGURATION, &skips)
    })
}

/// For a case in which no assertion failed.
pub fn verdict(configuration: &Configuration, skips: &[String]) -> Result<Completion, Failed> {
    match skips.iter().find(|it| !configuration.allows_skip(it)) {
        Some(reason) => Err(Failed::from(format!(
            "the configuration `{}` in configurations.toml does not declare the skip: {reason}",
            configuration.name
        ))),
        None if skips.is_empty() => Ok(Completion::Completed),
        None => Ok(Completion::ignored_with(skips.join("; "))),
    }
}
