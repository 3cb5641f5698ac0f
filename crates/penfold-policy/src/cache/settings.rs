//! The user's settings for a tool, read only as far as is needed to find its cache.

use std::path::PathBuf;
use std::sync::Arc;

use crate::locate::read_untrusted;

const LIMIT_MIB: u64 = 1;

/// A settings file. Its text may hold secrets, and is never printed.
#[derive(Clone)]
pub struct Settings {
    pub path: PathBuf,
    text: Arc<str>,
}

impl Settings {
    pub fn read(path: PathBuf) -> Option<Self> {
        let bytes = read_untrusted(&path, LIMIT_MIB).ok()?;
        Some(Self::new(path, &String::from_utf8_lossy(&bytes)))
    }

    pub fn new(path: PathBuf, text: &str) -> Self {
        let text = text.trim_start_matches('\u{feff}').into();
        Self { path, text }
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        let value = if self.text.trim_start().starts_with('<') {
            self.element(key)
        } else {
            let (text, key) = match key.split_once(':') {
                Some((section, key)) => (self.section(section)?, key),
                None => (&*self.text, key),
            };
            let last = pairs(text).filter(|(name, _)| *name == key).last();
            last.map(|(_, value)| value)
        };
        value.filter(|value| !value.is_empty())
    }

    /// The lines from a heading to the next.
    fn section(&self, name: &str) -> Option<&str> {
        let mut sections = self.text.trim_start().trim_start_matches('[').split("\n[");
        sections.find_map(|section| section.strip_prefix(name)?.strip_prefix(']'))
    }

    /// Maven's stock file has an example of every element in a comment.
    fn element(&self, name: &str) -> Option<&str> {
        let tag = format!("<{name}>");
        let pieces = self.text.split("-->");
        let mut live = pieces.filter_map(|piece| piece.split("<!--").next());
        live.find_map(|piece| Some(piece.split_once(&tag)?.1.split('<').next()?.trim()))
    }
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

impl std::fmt::Debug for Settings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.path.fmt(f)
    }
}
