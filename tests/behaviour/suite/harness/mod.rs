//! What the cases are written with.

mod claims;
mod configuration;
mod effects;
mod launch;
#[cfg(target_os = "linux")]
pub mod linux;
mod process;
mod reports;
mod runner;
mod scene;
mod session;
mod settings;
mod words;

pub use claims::{backend, is_enforced, needs, needs_enforced, needs_hidden_files};
pub use configuration::Configuration;
pub use macro_rules_attribute::apply;
pub use process::{Done, Running, eventually};
pub use reports::EXPLAIN;
pub use runner::{main, skip, skip_part, verdict};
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
