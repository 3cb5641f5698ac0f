//! Formats that are maps and lists.

use serde_json::{Map, Value};
use yaml_rust2::{Yaml, YamlLoader};

use super::Redactor;
use super::text::is_a_logins_name;

/// The maps in which agents list MCP servers, and those of a server that hold what it logs in with.
const SERVER_LISTS: [&str; 3] = ["mcpServers", "mcp_servers", "mcp"];
const SERVER_LOGINS: [&str; 4] = ["env", "environment", "headers", "http_headers"];

pub fn json(redactor: &mut Redactor<'_>, text: &str) -> Option<String> {
    let mut root = jsonc_parser::parse_to_serde_value(text, &Default::default()).ok()?;
    clean(redactor, &mut root, false);
    Some(format!("{root:#}\n"))
}

pub fn toml(redactor: &mut Redactor<'_>, text: &str) -> Option<String> {
    let mut root: Value = toml::from_str(text).ok()?;
    clean(redactor, &mut root, false);
    toml::to_string(&root).ok()
}

/// The copy is JSON, which is YAML too.
pub fn yaml(redactor: &mut Redactor<'_>, text: &str) -> Option<String> {
    let mut root = Value::Object(yaml_map(text)?);
    clean(redactor, &mut root, false);
    Some(format!("{root:#}\n"))
}

/// Bundler's own reader takes one bare key to a line.
pub fn bundler(redactor: &mut Redactor<'_>, text: &str) -> Option<String> {
    let mut copy = String::from("---\n");
    for (key, value) in yaml_map(text)? {
        let value = value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned);
        if !(is_a_host(&key) && redactor.drops_login(&value) || redactor.drops(&key, &value)) {
            copy += &format!(
                "{}: {}\n",
                redactor.scrub(&key),
                Value::from(redactor.scrub(&value))
            );
        }
    }
    Some(copy)
}

/// Bundler keeps a login under its host's name or URL, with `__` for a dot and `___` for a dash.
/// See bundle-config(1).
fn is_a_host(key: &str) -> bool {
    let name = key.trim_start_matches("BUNDLE_").replace("___", "-");
    match name.split("__").collect::<Vec<_>>()[..] {
        ["MIRROR", ..] | ["BUILD" | "LOCAL" | "GEM", _] | ["GITHUB", "HTTPS"] => false,
        [single] => single == "LOCALHOST" || single.contains(':'),
        _ => true,
    }
}

fn clean(redactor: &mut Redactor<'_>, value: &mut Value, is_in_a_server: bool) {
    match value {
        Value::String(text) => *text = redactor.scrub(text),
        Value::Array(items) => {
            let mut is_a_login = false;
            for item in items {
                let text = item.as_str().unwrap_or_default().to_owned();
                if is_a_login && redactor.drops_login(&text) {
                    *item = "".into();
                }
                is_a_login = text.starts_with('-') && is_a_logins_name(&text);
                clean(redactor, item, is_in_a_server);
            }
        }
        Value::Object(map) => {
            for (key, mut item) in std::mem::take(map) {
                if let Value::Object(logins) = &mut item
                    && is_in_a_server
                    && SERVER_LOGINS.contains(&&*key)
                {
                    logins.retain(|_, it| !it.as_str().is_some_and(|it| redactor.drops_login(it)));
                }
                if !item.as_str().is_some_and(|text| redactor.drops(&key, text)) {
                    clean(
                        redactor,
                        &mut item,
                        is_in_a_server || SERVER_LISTS.contains(&&*key),
                    );
                    map.insert(redactor.scrub(&key), item);
                }
            }
        }
        _ => {}
    }
}

fn yaml_map(text: &str) -> Option<Map<String, Value>> {
    match YamlLoader::load_from_str(text).ok()?.first().map(from_yaml) {
        None | Some(Value::Null) => Some(Map::new()),
        Some(Value::Object(map)) => Some(map),
        Some(_) => None,
    }
}

/// Numbers become text, as these tools read them, so that a password of digits is judged too.
fn from_yaml(node: &Yaml) -> Value {
    match node {
        Yaml::String(text) | Yaml::Real(text) => text.as_str().into(),
        Yaml::Integer(number) => number.to_string().into(),
        Yaml::Boolean(truth) => (*truth).into(),
        Yaml::Array(items) => items.iter().map(from_yaml).collect(),
        Yaml::Hash(map) => {
            let entry = |(key, item)| Some((from_yaml(key).as_str()?.to_owned(), from_yaml(item)));
            map.iter().filter_map(entry).collect()
        }
        Yaml::Alias(_) | Yaml::Null | Yaml::BadValue => Value::Null,
    }
}
