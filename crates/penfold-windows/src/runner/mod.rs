//! `penfold-runner.exe`. Only a process of the account can start another under a restricted copy
//! of the account's token, so the launcher logs this program on, and tells it what to start.

#[cfg(windows)]
mod command;
#[cfg(windows)]
mod hand_back;
#[cfg(windows)]
mod program;
pub mod protocol;
#[cfg(test)]
mod tests;

#[cfg(windows)]
pub use program::main;
