//! Formats with one key and value to a line.

use ini_core::{Item, Parser};

use super::Redactor;
use super::text::looks_random;

/// npm takes a key alone for `true`. Any other such line may be a stray token.
const SWITCHES: [&str; 6] = [
    "engine-strict",
    "ignore-scripts",
    "legacy-peer-deps",
    "offline",
    "prefer-offline",
    "save-exact",
];

pub fn npmrc(redactor: &mut Redactor<'_>, text: &str) -> String {
    let mut copy = String::new();
    for item in Parser::new(text).auto_trim(true) {
        match item {
            Item::Section(name) => copy += &format!("[{name}]\n"),
            Item::Property(key, _) if key.starts_with(['#', ';']) => {}
            Item::Property(key, None) if SWITCHES.contains(&key) => copy += &format!("{key}\n"),
            Item::Property(key, Some(value)) => {
                let value = without_comment(value);
                let bare = value.trim_matches(['"', '\'']);
                // `//host/:key` is a part of that host's login. A helper would find none to print.
                let is_a_login =
                    key.starts_with("//") || key == "tokenHelper" || looks_random(bare);
                if !(is_a_login && redactor.drops_login(bare) || redactor.drops(key, bare)) {
                    copy += &format!("{}={}\n", redactor.scrub(key), redactor.scrub(value));
                }
            }
            Item::Property(stray, None) | Item::Error(stray) => {
                redactor.has_found |= !stray.is_empty()
            }
            Item::SectionEnd | Item::Comment(_) | Item::Blank => {}
        }
    }
    copy
}

/// A value that is not all in quotes ends at the first `;` or `#` with no backslash before it.
fn without_comment(value: &str) -> &str {
    let is_quoted = ['"', '\'']
        .iter()
        .any(|&q| value.starts_with(q) && value.ends_with(q));
    let mut marks = value.match_indices([';', '#']).map(|(at, _)| at);
    let end = marks.find(|at| !is_quoted && !value[..*at].ends_with('\\'));
    value[..end.unwrap_or(value.len())].trim_end()
}

/// A login's key stays, with no value: a Gradle build fails at once if a property is missing.
///
/// The syntax is that of `java.util.Properties.load`. The crate for it compiles a regular expression
/// when first used, which would slow every start.
pub fn properties(redactor: &mut Redactor<'_>, text: &str) -> String {
    let is_escaped = |before: &str| (before.len() - before.trim_end_matches('\\').len()) % 2 == 1;
    let text = text.replace("\r\n", "\n");
    let mut lines = text.split(['\r', '\n']).map(str::trim_start);
    let mut copy = String::new();
    while let Some(first) = lines.find(|it| !it.is_empty() && !it.starts_with(['#', '!'])) {
        let (mut line, mut last) = (first.to_owned(), first);
        while is_escaped(last) {
            line.pop();
            last = lines.next().unwrap_or_default();
            line += last;
        }
        let mut ends = line
            .match_indices(['=', ':', ' ', '\t', '\x0c'])
            .map(|(at, _)| at);
        let (key, rest) = line.split_at(
            ends.find(|at| !is_escaped(&line[..*at]))
                .unwrap_or(line.len()),
        );
        let value = rest.trim_start();
        let value = value.strip_prefix(['=', ':']).unwrap_or(value).trim_start();
        let plain = value.replace(r"\:", ":").replace(r"\=", "=");
        let is_a_login =
            redactor.drops(key, &plain) || (looks_random(&plain) && redactor.drops_login(&plain));
        let scrubbed = redactor.scrub(&plain);
        let kept = if scrubbed == plain { value } else { &scrubbed };
        copy += &format!("{key}={}\n", if is_a_login { "" } else { kept });
    }
    copy
}
