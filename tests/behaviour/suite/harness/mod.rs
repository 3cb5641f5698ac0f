//! What the cases are written with, and the program that runs them.

mod claims;
mod effects;
mod launch;
#[cfg(target_os = "linux")]
pub mod linux;
mod process;
mod reports;
mod scene;
mod session;
mod settings;
mod words;

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};
use std::process::ExitCode;

use libtest_mimic::{Arguments, Completion, Failed, Trial};

pub use claims::{backend, is_enforced, needs, needs_enforced, needs_hidden_files};
pub use macro_rules_attribute::apply;
pub use process::{Done, Running, eventually};
pub use reports::EXPLAIN;
pub use scene::Scene;
pub use session::{Server, Session, free_port};
pub use settings::{is_explaining, penfold_path, probe_path};
pub use words::Words;

/// The made-up contents of whatever must not be seen.
pub const SECRET: &str = "made-up-secret";

pub struct Case {
    pub module: &'static str,
    pub name: &'static str,
    pub body: fn(&mut Scene),
}

inventory::collect!(Case);

/// `#[apply(case)]` registers a function as a case.
macro_rules! case {
    ($(#[$attribute:meta])* fn $name:ident $parameters:tt $body:block) => {
        $(#[$attribute])* fn $name $parameters $body
        inventory::submit! {
            $crate::harness::Case { module: module_path!(), name: stringify!($name), body: $name }
        }
    };
}
pub(crate) use case;

struct Skipped(String);

/// Ends the case, which is reported as ignored with this reason.
pub fn skip(reason: impl Into<String>) -> ! {
    panic::resume_unwind(Box::new(Skipped(reason.into())))
}

thread_local! {
    static LAST_PANIC: RefCell<String> = const { RefCell::new(String::new()) };
}

pub fn main() -> ExitCode {
    #[cfg(target_os = "linux")]
    if let Some(code) = linux::rerun_as_ordinary_user() {
        return code;
    }
    let mut trials: Vec<Trial> = inventory::iter::<Case>().map(trial).collect();
    trials.sort_by(|a, b| a.name().cmp(b.name()));
    let arguments = Arguments::from_args();
    panic::set_hook(Box::new(|panic| LAST_PANIC.set(panic.to_string())));
    libtest_mimic::run(&arguments, trials).exit_code()
}

fn trial(case: &'static Case) -> Trial {
    let topic = case.module.trim_start_matches("behaviour::");
    Trial::ignorable_test(
        format!("{topic}::{}", case.name),
        || match panic::catch_unwind(AssertUnwindSafe(|| (case.body)(&mut Scene::new()))) {
            Ok(()) => Ok(Completion::Completed),
            Err(payload) => match payload.downcast::<Skipped>() {
                Ok(skipped) => Ok(Completion::ignored_with(skipped.0)),
                Err(_) => Err(Failed::from(LAST_PANIC.take())),
            },
        },
    )
}
