//! The user's settings for a tool, read only as far as is needed to find its cache.

use std::path::PathBuf;
use std::sync::Arc;

use ini_core::Item;
use roxmltree::{Document, ParsingOptions};
use yaml_rust2::parser::{Event, Parser};

use crate::locate::read_untrusted;

const LIMIT_MIB: u64 = 1;

/// The XML parser recurses once for each level, and a project's file is untrusted.
const MOST_NUGET_NODES: u32 = 1000;

/// A settings file. Its text may hold secrets, and is never printed.
#[derive(Clone)]
pub struct Settings {
    pub path: PathBuf,
    format: Format,
    text: Arc<str>,
}

#[derive(Clone, Copy)]
pub enum Format {
    Ini,
    Toml,
    Maven,
    NuGet,
    Yaml,
}

impl Format {
    /// The format of a file that usually has this name.
    pub fn of(name: &str) -> Self {
        match name.rsplit('.').next() {
            Some("toml") => Self::Toml,
            Some("xml") => Self::Maven,
            Some("config" | "Config") => Self::NuGet,
            Some("yaml" | "yml") => Self::Yaml,
            _ => Self::Ini,
        }
    }
}

impl Settings {
    pub fn read(path: PathBuf, format: Format) -> Option<Self> {
        let bytes = read_untrusted(&path, LIMIT_MIB).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        let text = text.trim_start_matches('\u{feff}').into();
        Some(Self { path, format, text })
    }

    /// A malformed file has no settings here. The tool will say what is wrong with it.
    pub fn get(&self, key: &str) -> Option<String> {
        // Few files name a cache, and every start reads them.
        if !key.split('.').all(|word| self.text.contains(word)) {
            return None;
        }
        let value = match self.format {
            Format::Ini => from_ini(&self.text, key),
            Format::Toml => from_toml(&self.text, key),
            Format::Maven => from_maven(&self.text, key),
            Format::NuGet => from_nuget(&self.text, key),
            Format::Yaml => from_yaml(&self.text, key),
        };
        value.filter(|value| !value.is_empty())
    }
}

/// The last value outside every section, as npm and Go have it, or in pip's `[global]`.
fn from_ini(text: &str, key: &str) -> Option<String> {
    let (mut section, mut found) = ("global", None);
    for item in ini_core::Parser::new(text).auto_trim(true) {
        match item {
            Item::Section(name) => section = name,
            Item::Property(name, value) if section == "global" && name == key => found = value,
            _ => {}
        }
    }
    // npm ends a value at its closing quote, or else at a comment.
    let value = found?;
    let value = match value.chars().next()? {
        quote @ ('"' | '\'') => value[1..].split(quote).next(),
        _ => value.split(['#', ';']).next().map(str::trim_end),
    };
    value.map(str::to_owned)
}

fn from_toml(text: &str, key: &str) -> Option<String> {
    let file = toml::Value::Table(text.parse().ok()?);
    let value = key.split('.').try_fold(&file, toml::Value::get)?;
    value.as_str().map(str::to_owned)
}

/// `<key>value</key>`
fn from_maven(text: &str, key: &str) -> Option<String> {
    let file = Document::parse(text).ok()?;
    let mut elements = file.root_element().children();
    let element = elements.find(|node| node.tag_name().name() == key)?;
    Some(element.text()?.trim().to_owned())
}

/// `<add key="key" value="value"/>`
fn from_nuget(text: &str, key: &str) -> Option<String> {
    let options = ParsingOptions {
        nodes_limit: MOST_NUGET_NODES,
        ..ParsingOptions::default()
    };
    let file = Document::parse_with_options(text, options).ok()?;
    let mut elements = file.descendants();
    let element = elements.find(|node| node.attribute("key") == Some(key))?;
    element.attribute("value").map(str::to_owned)
}

/// A key of the top mapping. This reads events, since a loader expands aliases without a limit.
fn from_yaml(text: &str, key: &str) -> Option<String> {
    let mut parser = Parser::new_from_str(text);
    let (mut depth, mut is_key, mut follows_the_key) = (0u32, true, false);
    loop {
        let event = parser.next_token().ok()?.0;
        match event {
            Event::StreamEnd => return None,
            Event::MappingStart(..) | Event::SequenceStart(..) => depth += 1,
            Event::MappingEnd | Event::SequenceEnd => depth = depth.checked_sub(1)?,
            _ => {}
        }
        match event {
            Event::Scalar(value, ..) if depth == 1 && follows_the_key => return Some(value),
            Event::MappingStart(..) | Event::SequenceStart(..) => {}
            _ if depth == 1 => {
                follows_the_key = is_key && matches!(event, Event::Scalar(name, ..) if name == key);
                is_key = !is_key;
            }
            _ => {}
        }
    }
}

impl std::fmt::Debug for Settings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.path.fmt(f)
    }
}
