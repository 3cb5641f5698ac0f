//! `penfold hook`: puts an agent's shell commands under `penfold run`.

mod agent;
mod event;
mod install;
mod line;
mod rules;
mod settings;
mod shell;

use std::env;
use std::io::{self, Write};
use std::path::PathBuf;

use super::args::{HookAction, HookArgs};
use super::print;

/// The one status that stops the tool call. On any other failure an agent runs it unconfined.
pub const BLOCK: u8 = 2;

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("cannot read the hook event: {0}; the agent sends it on stdin, as JSON")]
    BadEvent(io::Error),
    #[error("this hook answers {expected}, not {found:?}; mend the agent's settings")]
    WrongEvent {
        expected: &'static str,
        found: String,
    },
    #[error("cannot confine the unknown tool {0:?}; leave it out of the hook's matcher")]
    UnknownTool(String),
    #[error("cannot confine this call: tool_input.command must be text with no NUL character")]
    BadCommand,
    #[error("cannot tell the workspace: the agent did not set {0} to an absolute path")]
    NoWorkspace(&'static str),
    #[error("cannot find {0}: {1}")]
    Missing(&'static str, io::Error),
    #[error("cannot put {0} in a command: its name is not UTF-8; rename it")]
    NotText(PathBuf),
    #[error("cannot use {path}: {source}; nothing was changed")]
    Settings { path: PathBuf, source: io::Error },
    #[error(
        "the hook was installed for the home {0}, which is not there; run `penfold hook AGENT install` again"
    )]
    NoHome(PathBuf),
    #[error(transparent)]
    Folders(#[from] penfold::PolicyError),
    #[error("cannot print the answer: {0}")]
    Print(#[from] io::Error),
}

/// Returns the exit status.
pub fn run(args: HookArgs) -> u32 {
    let result = match args.action {
        None => event::answer(args.agent, args.pins.into_folders()).and_then(|reply| match reply {
            Some(reply) => Ok(writeln!(io::stdout(), "{reply}")?),
            None => Ok(()),
        }),
        Some(HookAction::Install) => install::install(args.agent),
        Some(HookAction::Uninstall) => install::uninstall(args.agent),
    };
    result.map_err(print::notice).map_or(BLOCK.into(), |()| 0)
}

/// Whether the command line is meant for a hook, even if it cannot be parsed.
pub fn was_called() -> bool {
    env::args_os().nth(1).is_some_and(|verb| verb == "hook")
}

fn own_executable() -> Result<PathBuf, Error> {
    env::current_exe().map_err(|error| Error::Missing("penfold's own executable", error))
}

fn into_text(path: PathBuf) -> Result<String, Error> {
    let text = path.into_os_string().into_string();
    text.map_err(|path| Error::NotText(path.into()))
}
