//! The command line that an agent's settings hold, and by which it calls the hook.

use penfold::OwnFolders;

use super::shell::{posix_call, powershell_call};
use super::{BLOCK, Error, into_text, own_executable};
use crate::cli::args::Agent;

/// Codex and Gemini CLI run the command unconfined if a hook that failed has printed nothing.
const BLOCKED: &str = "penfold: cannot confine the command, so it was not run";

/// This executable's hook, with the places of home, config and state as they are now. Its end
/// blocks the call also when penfold is gone or crashes.
pub(super) fn current(agent: Agent) -> Result<String, Error> {
    let pins = pin_arguments(OwnFolders::current()?)?;
    let mut arguments = vec!["hook", agent.name()];
    arguments.extend(pins.iter().map(String::as_str));
    let call = call(agent, &arguments)?;
    Ok(match cfg!(windows) {
        true => format!(
            "{call}; if (-not $?) {{ [Console]::Error.WriteLine('{BLOCKED}'); exit {BLOCK} }}"
        ),
        // With no braces, fish reads it too.
        false => format!("{call} && exit 0; echo '{BLOCKED}' >&2; exit {BLOCK}"),
    })
}

/// Tells this executable's hook, and any that the user or another version of penfold has written.
pub(super) fn recogniser(agent: Agent) -> Result<impl Fn(&str) -> bool, Error> {
    let own = call(agent, &["hook", agent.name()])?;
    let verb = format!(" hook {}", agent.name());
    Ok(move |line: &str| {
        let calls_penfold = |(at, _): (usize, &str)| {
            let (call, rest) = line.split_at(at + verb.len());
            let program = line[..at].trim_end_matches(['\'', '"']);
            let name = program.rsplit(['/', '\\', '\'', '"']).next();
            (call == own || matches!(name, Some("penfold" | "penfold.exe")))
                && (rest.is_empty() || rest.starts_with([' ', ';']))
        };
        line.match_indices(&verb).any(calls_penfold)
    })
}

/// The flags that pin these folders.
pub(super) fn pin_arguments(folders: OwnFolders) -> Result<Vec<String>, Error> {
    Ok(vec![
        "--home".to_owned(),
        into_text(folders.home)?,
        "--config-home".to_owned(),
        into_text(folders.config_home)?,
        "--state-home".to_owned(),
        into_text(folders.state_home)?,
    ])
}

fn call(agent: Agent, arguments: &[&str]) -> Result<String, Error> {
    let penfold = into_text(own_executable()?)?;
    Ok(match agent {
        _ if cfg!(windows) => powershell_call(&penfold, arguments),
        // It fills in `$NAME` in its settings, whatever quotes are around that.
        Agent::Gemini => posix_call(&penfold, arguments).replace('$', "$''"),
        _ => posix_call(&penfold, arguments),
    })
}
