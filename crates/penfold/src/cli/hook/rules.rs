//! Claude Code's `deny` and `ask` rules for commands. It matches them against the rewritten
//! command, which begins with penfold, so the hook applies them to the original.

use std::path::Path;

use serde_json::Value;
use wildmatch::WildMatchPattern;

use super::Error;
use super::settings::SettingsFile;
use crate::cli::args::Agent;

/// `*` is a rule's only wildcard, and no command holds a NUL.
type Pattern = WildMatchPattern<'*', '\0'>;

/// Words that a shell, or a rule, looks past to find the command.
const LEAD_INS: [&str; 17] = [
    "!", "{", "if", "then", "elif", "else", "while", "until", "do", "command", "env", "exec",
    "nice", "nohup", "time", "timeout", "xargs",
];

const MOST_LEAD_INS: usize = 16;

#[derive(Clone, Copy)]
pub(super) enum Decision {
    Deny,
    Ask,
}

impl Decision {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Deny => "deny",
            Self::Ask => "ask",
        }
    }
}

/// The strictest rule that a command matches, in the user's, the project's and managed settings.
pub(super) fn decide(
    workspace: &Path,
    tool: &str,
    command: &str,
) -> Result<Option<(Decision, String)>, Error> {
    let managed = match cfg!(windows) {
        true => r"C:\Program Files\ClaudeCode\managed-settings.json",
        false => "/etc/claude-code/managed-settings.json",
    };
    let paths = [
        Agent::Claude.settings_file()?,
        workspace.join(".claude/settings.json"),
        workspace.join(".claude/settings.local.json"),
        managed.into(),
    ];
    // Claude Code, too, goes on without a file that it cannot read.
    let read = |path: &Path| Some(SettingsFile::read(path, Agent::Claude).ok()?.value());
    let files: Vec<Value> = paths.iter().filter_map(|path| read(path)).collect();
    // Monitor follows the rules of Bash.
    let tool = if tool == "Monitor" { "Bash" } else { tool };
    Ok([Decision::Deny, Decision::Ask]
        .into_iter()
        .find_map(|decision| {
            let lists = files
                .iter()
                .map(|file| &file["permissions"][decision.name()]);
            let mut rules = lists
                .filter_map(Value::as_array)
                .flatten()
                .filter_map(Value::as_str);
            let rule = rules.find(|rule| matches(rule, tool, command))?;
            Some((decision, rule.to_owned()))
        }))
}

pub(super) fn changes_directory(command: &str) -> bool {
    let is_cd = |name: &str| ["cd", "pushd", "Set-Location"].contains(&name);
    let mut commands = simple_commands(command).into_iter();
    commands.any(|text| text.split(' ').next().is_some_and(is_cd))
}

/// `Tool(text)`, where `*` is any text, and an ending of ` *` or `:*` is any further arguments.
fn matches(rule: &str, tool: &str, command: &str) -> bool {
    let inner = rule
        .strip_prefix(tool)
        .and_then(|rest| rest.strip_prefix('('));
    let Some(pattern) = inner.and_then(|rest| rest.strip_suffix(')')) else {
        return false;
    };
    let patterns = match pattern.strip_suffix(":*").or(pattern.strip_suffix(" *")) {
        Some(prefix) => vec![prefix.to_owned(), format!("{prefix} *")],
        None => vec![pattern.to_owned()],
    };
    let compile = match tool {
        "PowerShell" => Pattern::new_case_insensitive,
        _ => Pattern::new,
    };
    let patterns: Vec<_> = patterns.iter().map(|pattern| compile(pattern)).collect();
    let parts = simple_commands(command).into_iter();
    let mut texts = parts.chain([command.trim().to_owned()]);
    texts.any(|text| patterns.iter().any(|pattern| pattern.matches(&text)))
}

/// Splits at every operator, even one in quotes: that errs towards a rule's matching. A command is
/// listed with its lead-ins, and again without each.
fn simple_commands(command: &str) -> Vec<String> {
    let is_lead_in = |word: &str| {
        let is_option_or_limit = word.starts_with(|c: char| c == '-' || c.is_ascii_digit());
        LEAD_INS.contains(&word) || word.contains(['=', '<', '>']) || is_option_or_limit
    };
    let mut found = Vec::new();
    let joined = command.replace("\\\n", "");
    for part in joined.split([';', '&', '|', '\n', '(', ')', '`']) {
        let words: Vec<&str> = part.split_whitespace().collect();
        let names_a_file = |index: usize| index > 0 && words[index - 1].ends_with(['<', '>']);
        let is_skipped = |index: &usize| is_lead_in(words[*index]) || names_a_file(*index);
        let lead_ins = (0..words.len()).take_while(is_skipped).count();
        // Each copies the rest of the line, so the number of the longer ones is limited.
        let starts = (0..lead_ins.min(MOST_LEAD_INS)).chain([lead_ins]);
        found.extend(starts.map(|start| words[start..].join(" ")));
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_matches_any_command_of_a_line() {
        for (rule, command, expected) in [
            ("Bash(git push:*)", "git push", true),
            ("Bash(git push *)", "make && git  push -f", true),
            (
                "Bash(git push *)",
                "if A=1 timeout 5s git push; then :; fi",
                true,
            ),
            ("Bash(git push *)", "echo $(git push)", true),
            ("Bash(git push *)", ">log 2> errors git \\\n push", true),
            ("Bash(env:*)", "true && env|sort", true),
            ("Bash(xargs *)", "ls | xargs rm", true),
            ("Bash(7z *)", "cd a && 7z x b", true),
            ("Bash(git * main)", "git push origin main", true),
            ("Bash(curl * | sh)", "curl a | sh", true),
            ("Bash(git push *)", "git pushy", false),
            ("Bash(git push *)", "echo git push", false),
            ("Bash(git push)", "git push -f", false),
            ("Bash(l?)", "ls", false),
            ("Read(git push)", "git push", false),
        ] {
            assert_eq!(matches(rule, "Bash", command), expected, "{rule} {command}");
        }
    }
}
