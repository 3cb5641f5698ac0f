//! What may be shown of a hidden `~/.npmrc`.

use crate::data;

/// The settings that are known to be harmless, a scope's registry among them.
pub fn harmless_part(text: &str) -> String {
    let is_harmless = |key: &str| {
        let is_a_scopes = key.starts_with('@') && key.ends_with(":registry");
        is_a_scopes || data::NPMRC_HARMLESS.contains(&key.trim_end_matches("[]"))
    };
    let kept = pairs(text).filter(|(key, _)| is_harmless(key));
    kept.map(|(key, value)| format!("{key}={}\n", without_secrets(value)))
        .collect()
}

fn pairs(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split(['\n', '\r']).filter_map(|line| {
        let (key, value) = line.split_once('=')?;
        let value = value.trim_start();
        let value = match value.chars().next() {
            Some(quote @ ('"' | '\'')) => value[1..].split(quote).next(),
            _ => value.split(['#', ';']).next().map(str::trim_end),
        };
        Some((key.trim(), value?))
    })
}

/// Some registries take a login, or a token as a part of the path. The host stays, as otherwise a
/// private package's name would be looked up in the public registry.
fn without_secrets(value: &str) -> String {
    let Some((scheme, rest)) = value.split_once("://") else {
        return value.to_owned();
    };
    // A password may hold any character, and a path only a scope's `/@`.
    let is_a_logins = |(index, _): &(usize, &str)| !rest[..*index].ends_with('/');
    let login = rest.rmatch_indices('@').find(is_a_logins);
    let rest = login.map_or(rest, |(index, _)| &rest[index + 1..]);
    let mut parts = rest.split('?').next().unwrap_or_default().split('/');
    let host = parts.next().unwrap_or_default();
    let path = parts.map(|part| if may_be_a_token(part) { "hidden" } else { part });
    let parts: Vec<&str> = [host].into_iter().chain(path).collect();
    format!("{scheme}://{}", parts.join("/"))
}

/// Long, and not words in lower case.
fn may_be_a_token(part: &str) -> bool {
    part.len() >= 16 && part.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase())
}

#[test]
fn the_copy_of_npmrc_holds_no_secret() {
    let original = "registry = https://me:pa/ss@word@a.test/npm/?key=made-up ; note
        @scope:registry=\"https://b.test/MadeUpToken0123456789/me/\"
        //a.test/:_authToken=made-up\n_auth=made-up\nproxy=http://me:made-up@c.test
        unknown=made-up\n;registry=https://made-up.test\nignore-scripts=true\nomit[]=dev";
    let expected = "registry=https://a.test/npm/\n@scope:registry=https://b.test/hidden/me/\n\
        ignore-scripts=true\nomit[]=dev\n";
    assert_eq!(harmless_part(original), expected);
}
