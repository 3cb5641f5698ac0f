//! Answering one pre-tool event.

use std::io;
use std::path::Path;

use penfold::OwnFolders;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::rules::{self, Decision};
use super::{Error, into_text, line, own_executable};
use crate::cli::args::Agent;
use crate::cli::input::{BOM, read_text};

const CD_IS_LOST: &str = "Each command runs in its own penfold sandbox, so `cd` does not carry \
    over: the next command starts in the same folder as this one did.";

#[derive(Deserialize)]
struct Event {
    hook_event_name: String,
    tool_name: String,
    tool_input: Map<String, Value>,
}

/// The reply to the event on stdin, or `None` for a call that runs no command.
pub(super) fn answer(agent: Agent, pins: Option<OwnFolders>) -> Result<Option<Value>, Error> {
    let parse = |text: String| Ok(serde_json::from_str::<Event>(text.trim_start_matches(BOM))?);
    let event = read_text(io::stdin())
        .and_then(parse)
        .map_err(Error::BadEvent)?;
    let Some(command) = event.command(agent)? else {
        return Ok(None);
    };
    let workspace = agent.workspace()?;
    // Settings may have come from another machine, and nothing of this one's home would be hidden.
    let pins = match pins {
        Some(folders) if !folders.home.is_dir() => return Err(Error::NoHome(folders.home)),
        Some(folders) => line::pin_arguments(folders)?,
        None => Vec::new(),
    };
    let mut input = event.tool_input.clone();
    input["command"] = confine(agent, &event.tool_name, &workspace, &pins, command)?.into();
    let mut output = agent.rewrite(input.into());
    if agent == Agent::Claude {
        match rules::decide(&workspace, &event.tool_name, command)? {
            Some((decision, rule)) => apply_rule(&mut output, decision, &rule),
            None if rules::changes_directory(command) => {
                output["additionalContext"] = CD_IS_LOST.into();
            }
            None => {}
        }
    }
    Ok(Some(json!({ "hookSpecificOutput": output })))
}

impl Event {
    fn command(&self, agent: Agent) -> Result<Option<&str>, Error> {
        let (expected, tool) = (agent.event(), self.tool_name.as_str());
        if self.hook_event_name != expected {
            let found = excerpt(&self.hook_event_name);
            return Err(Error::WrongEvent { expected, found });
        }
        if agent.runs_no_shell(tool) {
            return Ok(None);
        }
        if !agent.shell_tools().contains(&tool) {
            return Err(Error::UnknownTool(excerpt(tool)));
        }
        match self.tool_input.get("command") {
            Some(Value::String(command)) if !command.contains('\0') => Ok(Some(command)),
            // It watches a WebSocket instead.
            None if tool == "Monitor" => Ok(None),
            _ => Err(Error::BadCommand),
        }
    }
}

/// A command that itself calls penfold is wrapped like any other, and so gains nothing.
fn confine(
    agent: Agent,
    tool: &str,
    workspace: &Path,
    pins: &[String],
    command: &str,
) -> Result<String, Error> {
    let penfold = own_executable()?;
    let is_in_workspace = match (penfold.canonicalize(), workspace.canonicalize()) {
        (Ok(penfold), Ok(workspace)) => penfold.starts_with(workspace),
        _ => false,
    };
    let (penfold, workspace) = (into_text(penfold)?, into_text(workspace.to_owned())?);
    // Without `--cwd`, a command meant for a folder outside would start in the workspace.
    let mut arguments = vec!["run", "--explain", "--workspace", &workspace, "--cwd", "."];
    arguments.extend(pins.iter().map(String::as_str));
    if is_in_workspace {
        // The next command starts this file unconfined.
        arguments.extend(["--protect", &penfold]);
    }
    Ok(agent.shell(tool).wrap(&penfold, &arguments, command))
}

fn apply_rule(output: &mut Value, decision: Decision, rule: &str) {
    let decision = decision.name();
    output["permissionDecision"] = decision.into();
    output["permissionDecisionReason"] =
        format!("penfold: the command matches {rule} in permissions.{decision}").into();
}

fn excerpt(text: &str) -> String {
    text.chars().take(100).collect()
}
