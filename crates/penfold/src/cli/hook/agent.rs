//! What differs from one agent to the next.

use std::path::{Path, PathBuf};
use std::{env, io};

use serde_json::{Value, json};

use super::Error;
use super::shell::Dialect;
use crate::cli::args::Agent;

impl Agent {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
        }
    }

    pub(super) fn event(self) -> &'static str {
        match self {
            Self::Claude | Self::Codex => "PreToolUse",
            Self::Gemini => "BeforeTool",
        }
    }

    /// The tools that run `tool_input.command` in a shell.
    pub(super) fn shell_tools(self) -> &'static [&'static str] {
        match self {
            Self::Claude => &["Bash", "PowerShell", "Monitor"],
            Self::Codex => &["Bash"],
            Self::Gemini => &["run_shell_command"],
        }
    }

    /// Whether a tool is known to start no shell. A broad matcher sends these to the hook too.
    pub(super) fn runs_no_shell(self, tool: &str) -> bool {
        let known = match self {
            Self::Claude => {
                "Agent AskUserQuestion Edit EnterPlanMode ExitPlanMode Glob Grep MultiEdit \
                 NotebookEdit Read Skill Task TodoWrite ToolSearch WebFetch WebSearch Write"
            }
            Self::Codex => "apply_patch spawn_agent update_plan view_image",
            Self::Gemini => {
                "activate_skill ask_user glob google_web_search grep_search list_directory \
                 read_file read_many_files replace save_memory web_fetch write_file write_todos"
            }
        };
        tool.starts_with("mcp_") || known.split(' ').any(|name| name == tool)
    }

    /// The project's folder. An event's `cwd` follows the model's `cd` or `workdir`, so it is no use.
    pub(super) fn workspace(self) -> Result<PathBuf, Error> {
        let variable = match self {
            Self::Claude => "CLAUDE_PROJECT_DIR",
            Self::Gemini => "GEMINI_PROJECT_DIR",
            // Codex sets no variable, and starts a hook in the session's folder.
            Self::Codex => {
                let folder = env::current_dir();
                return folder.map_err(|error| Error::Missing("the session's folder", error));
            }
        };
        let folder = folder_in(variable).filter(|folder| folder.is_absolute());
        // Windows PowerShell garbles a quoted argument that ends in a backslash.
        let without_trailing_slash = folder.map(|folder| folder.components().collect());
        without_trailing_slash.ok_or(Error::NoWorkspace(variable))
    }

    /// The shell that the agent runs this tool's commands in.
    pub(super) fn shell(self, tool: &str) -> Dialect {
        let chosen = |variable: &str, names: &[&str]| {
            let path = env::var(variable).ok()?;
            let is_supported = names.iter().any(|name| Path::new(&path).ends_with(name));
            is_supported.then_some(path)
        };
        let posix = |program: Option<String>| Dialect::Posix(program.unwrap_or("bash".to_owned()));
        match self {
            Self::Claude if tool == "PowerShell" => Dialect::powershell(),
            Self::Claude if cfg!(windows) => Dialect::GitBash,
            Self::Claude => {
                let variables = ["CLAUDE_CODE_SHELL", "SHELL"];
                posix(variables.iter().find_map(|v| chosen(v, &["bash", "zsh"])))
            }
            _ if cfg!(windows) => Dialect::powershell(),
            Self::Codex => match chosen("SHELL", &["pwsh"]) {
                Some(program) => Dialect::PowerShell(program),
                None => posix(chosen("SHELL", &["bash", "zsh", "sh"])),
            },
            Self::Gemini => posix(None),
        }
    }

    /// The answer that has the agent use `input` in place of the model's.
    pub(super) fn rewrite(self, input: Value) -> Value {
        let event = self.event();
        match self {
            // With no decision, Claude Code asks as it would have. `allow` would skip that.
            Self::Claude => json!({ "hookEventName": event, "updatedInput": input }),
            // Codex takes a new input only with `allow`, and keeps its own sandbox and approvals.
            Self::Codex => json!({
                "hookEventName": event, "permissionDecision": "allow", "updatedInput": input,
            }),
            Self::Gemini => json!({ "hookEventName": event, "tool_input": input }),
        }
    }

    /// The user's file that holds the agent's hooks.
    pub(super) fn settings_file(self) -> Result<PathBuf, Error> {
        let in_home = |name| Some(env::home_dir()?.join(name));
        let (folder, file) = match self {
            Self::Claude => (folder_in("CLAUDE_CONFIG_DIR"), "settings.json"),
            Self::Codex => (folder_in("CODEX_HOME"), "hooks.json"),
            Self::Gemini => {
                let home = folder_in("GEMINI_CLI_HOME");
                (home.map(|home| home.join(".gemini")), "settings.json")
            }
        };
        let folder = folder.or_else(|| in_home(format!(".{}", self.name())));
        let no_home = || Error::Missing("your home folder", io::ErrorKind::NotFound.into());
        Ok(folder.ok_or_else(no_home)?.join(file))
    }

    pub(super) fn reads_comments(self) -> bool {
        self == Self::Gemini
    }
}

fn folder_in(variable: &str) -> Option<PathBuf> {
    let value = env::var_os(variable).filter(|value| !value.is_empty());
    value.map(PathBuf::from)
}
