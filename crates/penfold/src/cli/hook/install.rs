//! `penfold hook AGENT install` and `uninstall`.

use std::io;
use std::path::Path;

use jsonc_parser::cst::CstInputValue;
use serde_json::Value;

use super::settings::{Handler, SettingsFile};
use super::{Error, line};
use crate::cli::args::Agent;
use crate::cli::print::{self, PLAIN};

/// Without this setting Gemini CLI loads the workspace's `.env`, which a command can write. With
/// `BASH_ENV` or `NODE_OPTIONS` there, code would run before penfold does.
const IGNORE_ENV: [&str; 2] = ["advanced", "ignoreLocalEnv"];
/// The description of a hook whose `install` added that setting, so that `uninstall` removes it.
const ADDED_IGNORE_ENV: &str = "Penfold, which also set advanced.ignoreLocalEnv";

pub(super) fn install(agent: Agent) -> Result<(), Error> {
    let (path, command) = (agent.settings_file()?, line::current(agent)?);
    let matcher = format!("^({})$", agent.shell_tools().join("|"));
    let file = SettingsFile::read(&path, agent).map_err(unusable(&path))?;
    let own = file.handlers(line::recogniser(agent)?);
    let is_current = |handler: &Handler| {
        handler.text("command").as_ref() == Some(&command)
            && handler.matcher().as_ref() == Some(&matcher)
    };
    let lacks_ignore_env = || agent == Agent::Gemini && file.switch(IGNORE_ENV).is_none();
    let outcome = if matches!(&own[..], [only] if is_current(only)) && !lacks_ignore_env() {
        "the hook is already in"
    } else {
        remove(&file, own);
        let add = || {
            let sets_ignore_env = lacks_ignore_env();
            file.add(group(agent, &matcher, &command, sets_ignore_env))?;
            if sets_ignore_env {
                file.turn_on(IGNORE_ENV)?;
            }
            file.save()
        };
        add().map_err(unusable(&path))?;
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
    let own = file.handlers(line::recogniser(agent)?);
    let outcome = if own.is_empty() {
        "there is no penfold hook in"
    } else {
        remove(&file, own);
        file.save().map_err(unusable(&path))?;
        "removed the hook from"
    };
    Ok(print::line(
        PLAIN,
        format_args!("{outcome} {}", path.display()),
    )?)
}

fn remove(file: &SettingsFile, handlers: Vec<Handler>) {
    for handler in handlers {
        let added_it = handler
            .text("description")
            .is_some_and(|it| it == ADDED_IGNORE_ENV);
        if added_it && file.switch(IGNORE_ENV) == Some(true) {
            file.remove_setting(IGNORE_ENV);
        }
        file.remove(handler);
    }
}

fn group(agent: Agent, matcher: &str, command: &str, sets_ignore_env: bool) -> CstInputValue {
    let pair = |key: &str, value: &str| (key.to_owned(), CstInputValue::from(value));
    let mut handler = vec![pair("type", "command"), pair("command", command)];
    // Claude Code would use Git Bash where that is installed.
    if cfg!(windows) && agent == Agent::Claude {
        handler.push(pair("shell", "powershell"));
    }
    if sets_ignore_env {
        handler.push(pair("description", ADDED_IGNORE_ENV));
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
            match settings[IGNORE_ENV[0]][IGNORE_ENV[1]] == true {
                true => {
                    "advanced.ignoreLocalEnv is on, so Gemini CLI does not load a project's .env, which commands can write; put its own variables in .gemini/.env"
                }
                false => {
                    "advanced.ignoreLocalEnv is off, so a command can leave the sandbox through a .env file that Gemini CLI loads at its next start"
                }
            },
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
