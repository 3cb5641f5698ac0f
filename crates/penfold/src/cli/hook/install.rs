//! `penfold hook AGENT install` and `uninstall`.

use std::io;
use std::path::Path;

use jsonc_parser::cst::CstInputValue;
use serde_json::Value;

use super::settings::{Handler, SettingsFile};
use super::shell::{posix_call, powershell_call};
use super::{BLOCK, Error, into_text, own_executable};
use crate::cli::args::Agent;
use crate::cli::print::{self, PLAIN};

pub(super) fn install(agent: Agent) -> Result<(), Error> {
    let (path, command) = (agent.settings_file()?, hook_command(agent)?);
    let matcher = format!("^({})$", agent.shell_tools().join("|"));
    let file = SettingsFile::read(&path, agent).map_err(unusable(&path))?;
    let own = own_handlers(&file, agent, &command);
    let is_current = |handler: &Handler| {
        handler.command().as_ref() == Some(&command) && handler.matcher().as_ref() == Some(&matcher)
    };
    let outcome = if matches!(&own[..], [only] if is_current(only)) {
        "the hook is already in"
    } else {
        own.into_iter().for_each(|handler| file.remove(handler));
        let added = file.add(group(agent, &matcher, &command));
        added.and_then(|()| file.save()).map_err(unusable(&path))?;
        "added the hook to"
    };
    print::line(PLAIN, format_args!("{outcome} {}", path.display()))?;
    cautions(agent, &file.value())
        .iter()
        .for_each(print::notice);
    Ok(())
}

pub(super) fn uninstall(agent: Agent) -> Result<(), Error> {
    let path = agent.settings_file()?;
    let file = SettingsFile::read(&path, agent).map_err(unusable(&path))?;
    let own = own_handlers(&file, agent, &hook_command(agent)?);
    let outcome = if own.is_empty() {
        "there is no penfold hook in"
    } else {
        own.into_iter().for_each(|handler| file.remove(handler));
        file.save().map_err(unusable(&path))?;
        "removed the hook from"
    };
    Ok(print::line(
        PLAIN,
        format_args!("{outcome} {}", path.display()),
    )?)
}

/// The guard at the end blocks the call also when penfold is gone or crashes.
fn hook_command(agent: Agent) -> Result<String, Error> {
    let (penfold, arguments) = (into_text(own_executable()?)?, ["hook", agent.name()]);
    Ok(match cfg!(windows) {
        true => format!(
            "{}; if (-not $?) {{ exit {BLOCK} }}",
            powershell_call(&penfold, &arguments)
        ),
        false => format!("{} || exit {BLOCK}", posix_call(&penfold, &arguments)),
    })
}

/// This executable's hook, and any that the user or a penfold at another path has written.
fn own_handlers(file: &SettingsFile, agent: Agent, current: &str) -> Vec<Handler> {
    let verb = format!(" hook {}", agent.name());
    let guard = current.rsplit_once(&verb).map_or("", |(_, guard)| guard);
    file.handlers(|command| {
        let call = command.strip_suffix(guard).unwrap_or(command);
        let program = call
            .strip_suffix(&verb)
            .unwrap_or_default()
            .trim_end_matches(['\'', '"']);
        let name = program.rsplit(['/', '\\', '\'', '"']).next();
        command == current || matches!(name, Some("penfold" | "penfold.exe"))
    })
}

fn group(agent: Agent, matcher: &str, command: &str) -> CstInputValue {
    let pair = |key: &str, value: &str| (key.to_owned(), CstInputValue::from(value));
    let mut handler = vec![pair("type", "command"), pair("command", command)];
    // Claude Code would use Git Bash where that is installed.
    if cfg!(windows) && agent == Agent::Claude {
        handler.push(pair("shell", "powershell"));
    }
    let hooks = CstInputValue::Array(vec![handler.into()]);
    vec![pair("matcher", matcher), ("hooks".to_owned(), hooks)].into()
}

/// What still stands between the user and a confined agent.
fn cautions(agent: Agent, settings: &Value) -> Vec<&'static str> {
    let mut lines = match agent {
        Agent::Claude => vec![
            "Claude Code's `allow` rules now see the penfold command, not the one inside it; its \
             `deny` and `ask` rules still apply",
        ],
        Agent::Codex => vec![
            "Codex skips the hook until you trust it: start Codex and open /hooks",
            "penfold cannot start inside Codex's own sandbox, so commands fail while that is on",
            "Codex's command rules now see the penfold command, not the one inside it",
            "the model can name another shell, which Codex does not tell the hook; for a boundary \
             that holds against that, run Codex itself under `penfold run`",
        ],
        Agent::Gemini => vec![
            "Gemini CLI runs no hook in a folder that you have not trusted",
            "Gemini CLI's command rules now see the penfold command, not the one inside it",
        ],
    };
    if settings["disableAllHooks"] == true || settings["hooksConfig"]["enabled"] == false {
        lines.push(
            "these settings turn all hooks off, so nothing is confined until you change that",
        );
    }
    lines
}

fn unusable(path: &Path) -> impl FnOnce(io::Error) -> Error {
    let path = path.to_owned();
    move |source| Error::Settings { path, source }
}
