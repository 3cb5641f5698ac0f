//! A settings file's text without its logins. Everything else keeps its meaning.

mod flat;
pub mod git;
#[cfg(test)]
mod tests;
mod text;
mod tree;
mod xml;

use crate::environment::is_secret;
use crate::{Environment, data};

/// How a settings file is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Npmrc,
    /// Java's, as Gradle reads it.
    Properties,
    /// YAML, with hosts' names for keys.
    Bundler,
    Json,
    Toml,
    Yaml,
    Xml,
    Git,
    /// Any format that has logins only in URLs. It is copied as it is, but for those.
    Text,
}

/// A file's text as a command may see it.
pub struct Redacted {
    pub text: String,
    pub had_a_login: bool,
}

/// `None` if the text is not valid in its format. `environment` is the command's.
pub fn redact(format: Format, text: &str, environment: &Environment) -> Option<Redacted> {
    let mut redactor = Redactor::new(environment);
    let copy = match format {
        _ if text.trim().is_empty() => String::new(),
        Format::Npmrc => flat::npmrc(&mut redactor, text),
        Format::Properties => flat::properties(&mut redactor, text),
        Format::Bundler => tree::bundler(&mut redactor, text)?,
        Format::Json => tree::json(&mut redactor, text)?,
        Format::Toml => tree::toml(&mut redactor, text)?,
        Format::Yaml => tree::yaml(&mut redactor, text)?,
        Format::Xml => xml::copy(&mut redactor, text)?,
        Format::Git => git::copy(&mut redactor, text, &str::to_owned)?,
        Format::Text => redactor.scrub(text),
    };
    // Parsers skip comments, and people keep old logins in them.
    let is_a_comment = |line: &&str| ["#", ";", "//"].iter().any(|it| line.starts_with(it));
    for comment in text.lines().map(str::trim_start).filter(is_a_comment) {
        redactor.scrub(comment);
    }
    Some(Redacted {
        text: copy,
        had_a_login: redactor.has_found,
    })
}

/// Judges keys and values, and remembers whether any was a login.
struct Redactor<'a> {
    environment: &'a Environment,
    has_found: bool,
}

impl<'a> Redactor<'a> {
    fn new(environment: &'a Environment) -> Self {
        Self {
            environment,
            has_found: false,
        }
    }

    /// Whether to leave out an entry.
    fn drops(&mut self, key: &str, value: &str) -> bool {
        names_a_login(key) && self.drops_login(value)
    }

    /// Whether to leave out a value that stands where a login does.
    fn drops_login(&mut self, value: &str) -> bool {
        if let Some(name) = variable_in(value) {
            // It is no secret, but Yarn and pnpm stop at a variable that is not set.
            return self.environment.get(name).is_none();
        }
        let is_a_login = !matches!(value, "" | "true" | "false");
        self.has_found |= is_a_login;
        is_a_login
    }

    /// A value without the logins inside it.
    fn scrub(&mut self, value: &str) -> String {
        let scrubbed = text::without_logins(value);
        self.has_found |= scrubbed != value;
        scrubbed
    }
}

fn names_a_login(key: &str) -> bool {
    let mut name = String::new();
    for character in key.chars() {
        if character.is_ascii_uppercase() && name.ends_with(|c: char| c.is_ascii_lowercase()) {
            name.push('_');
        }
        name.push(character);
    }
    let name = name.to_ascii_uppercase();
    let mut words = name.rsplit(|c: char| !c.is_ascii_alphabetic());
    let last = words.find(|word| !word.is_empty()).unwrap_or_default();
    name.contains("WEBHOOK")
        || data::LOGIN_LAST_WORDS.contains(&last)
        || (!data::HARMLESS_LAST_WORDS.contains(&last)
            // `is_secret` lets the shell's PWD pass.
            && (is_secret(name.as_ref()) || name == "PWD"))
}

/// The name in a value that is only `${NAME}`, `${env.NAME}`, `${env:NAME}`, `$NAME` or `%NAME%`.
fn variable_in(value: &str) -> Option<&str> {
    let forms = [
        ("${env.", "}"),
        ("${env:", "}"),
        ("${", "}"),
        ("$", ""),
        ("%", "%"),
    ];
    let between = |(start, end): &(&str, &str)| value.strip_prefix(start)?.strip_suffix(end);
    let is_a_name = |name: &&str| {
        name.starts_with(|c: char| c.is_ascii_uppercase())
            && name
                .chars()
                .all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
    };
    forms.iter().find_map(between).filter(is_a_name)
}
