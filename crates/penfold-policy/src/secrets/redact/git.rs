//! Git's config, whose syntax is in git-config(1).

use gix_config::File;
use gix_config::file::Metadata;

use super::Redactor;
use super::text::is_a_logins_name;
use crate::Environment;

/// The files that a config includes, as it spells them.
pub fn includes(text: &str) -> Vec<String> {
    let file = parse(text);
    let sections = file.iter().flat_map(File::sections);
    let including = sections.filter(|it| is_an_include(&it.header().name().to_string()));
    including
        .flat_map(|it| it.values("path"))
        .map(|path| path.to_string())
        .collect()
}

/// A copy that lies elsewhere. `relocate` gives the path to include in place of each one.
pub fn moved_copy(text: &str, relocate: &dyn Fn(&str) -> String) -> Option<String> {
    copy(&mut Redactor::new(&Environment::default()), text, relocate)
}

/// A config that only includes another.
pub fn including(path: &str) -> String {
    format!("[include]\n\tpath = {}\n", quote(path))
}

pub(super) fn copy(
    redactor: &mut Redactor<'_>,
    text: &str,
    relocate: &dyn Fn(&str) -> String,
) -> Option<String> {
    let mut copy = String::new();
    for section in parse(text)?.sections() {
        let (header, name) = (section.header(), section.header().name().to_string());
        copy += &match header.subsection_name().map(|it| it.to_string()) {
            // A user's name there only chooses among logins.
            Some(url) if name == "credential" && url.matches(':').count() < 2 => {
                format!("{}\n", header.to_bstring())
            }
            Some(old) if !header.is_legacy() => {
                format!("[{name} {}]\n", quote(&redactor.scrub(&old)))
            }
            _ => format!("{}\n", header.to_bstring()),
        };
        for (key, value) in section.body() {
            let value = value.to_string();
            if value.is_empty() && section.value_implicit(&key) == Some(None) {
                copy += &format!("\t{key}\n");
            } else if is_an_include(&name) {
                copy += &format!("\t{key} = {}\n", quote(&relocate(&value)));
            } else if name == "alias" || !is_a_logins_name(&key) || !redactor.drops_login(&value) {
                let value = match key.eq_ignore_ascii_case("proxy") && !value.contains("://") {
                    true => redactor
                        .scrub(&format!("proxy={value}"))
                        .split_off("proxy=".len()),
                    false => redactor.scrub(&value),
                };
                copy += &format!("\t{key} = {}\n", quote(&value));
            }
        }
    }
    Some(copy)
}

fn parse(text: &str) -> Option<File> {
    File::from_bytes_no_includes(text.as_bytes(), Metadata::api(), Default::default()).ok()
}

fn is_an_include(section: &str) -> bool {
    ["include", "includeIf"]
        .iter()
        .any(|it| it.eq_ignore_ascii_case(section))
}

fn quote(value: &str) -> String {
    let escaped = value.replace('\\', r"\\").replace('"', r#"\""#);
    format!("\"{}\"", escaped.replace('\n', r"\n"))
}
