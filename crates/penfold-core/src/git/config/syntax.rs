//! Reading and writing the entries of a git config file; see SYNTAX in git-config(1).

use std::fmt;

use gix_config::File;
use gix_config::file::Metadata;
use gix_object::bstr::{BString, ByteSlice};

/// The last value of a key that has no subsection.
pub fn value(text: &[u8], section: &str, name: &str) -> Option<BString> {
    let mut entries = parse(text)?.into_iter();
    let found = entries.rfind(|entry| entry.is(section, name) && entry.subsection.is_none());
    found.map(|entry| entry.value)
}

/// One key and its value. The section and the name are in lower case.
#[derive(PartialEq, Eq, Hash)]
pub struct Entry {
    pub section: String,
    pub subsection: Option<BString>,
    pub name: String,
    pub value: BString,
}

impl Entry {
    pub fn is(&self, section: &str, name: &str) -> bool {
        self.section == section && self.name == name
    }

    /// What stays the same when a branch or a remote is renamed or copied.
    pub fn apart_from_its_name(&self) -> Option<(&str, &str, &BString)> {
        let has_a_name = self.subsection.is_some() && matches!(&*self.section, "branch" | "remote");
        has_a_name.then_some((&self.section, &self.name, &self.value))
    }

    pub fn to_text(&self) -> Vec<u8> {
        let mut text = format!("[{}", self.section).into_bytes();
        if let Some(subsection) = &self.subsection {
            text.push(b' ');
            text.extend(quoted(subsection));
        }
        text.extend(format!("]\n\t{} = ", self.name).bytes());
        text.extend(quoted(&self.value));
        text.push(b'\n');
        text
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.", self.section)?;
        if let Some(subsection) = &self.subsection {
            write!(
                f,
                "{:.80}.",
                subsection.to_str_lossy().escape_debug().to_string()
            )?;
        }
        write!(f, "{:.80}", self.name)
    }
}

pub fn quoted(text: &[u8]) -> Vec<u8> {
    let escapes = [("\\", "\\\\"), ("\"", "\\\""), ("\n", "\\n"), ("\t", "\\t")];
    let escape = |text: Vec<u8>, (plain, escaped)| text.replace(plain, escaped);
    let escaped = escapes.into_iter().fold(text.to_vec(), escape);
    [b"\"", &escaped[..], b"\""].concat()
}

pub fn parse(text: &[u8]) -> Option<Vec<Entry>> {
    let file = File::from_bytes_no_includes(text, Metadata::api(), Default::default()).ok()?;
    let mut entries = Vec::new();
    for section in file.sections() {
        let header = section.header();
        entries.extend(section.body().into_iter().map(|(name, value)| Entry {
            section: header.name().to_str_lossy().to_ascii_lowercase(),
            subsection: header.subsection_name().map(ToOwned::to_owned),
            name: name.to_ascii_lowercase(),
            value,
        }));
    }
    Some(entries)
}

/// Whether a line is blank, or a header or a key in the form that git itself writes.
pub fn is_plain(line: &[u8]) -> bool {
    let is_a_name = |name: &[u8]| {
        name.first().is_some_and(u8::is_ascii_alphabetic)
            && (name.iter()).all(|byte| byte.is_ascii_alphanumeric() || *byte == b'-')
    };
    let line = line.trim_with(|edge| matches!(edge, ' ' | '\t'));
    if let Some(header) = line.strip_prefix(b"[") {
        return header
            .strip_suffix(b"]")
            .is_some_and(|header| match header.split_once_str(" ") {
                Some((name, rest)) => is_a_name(name) && is_quoted(rest, b"\\\""),
                None => is_a_name(header),
            });
    }
    const ESCAPES: &[u8] = b"\\\"nt";
    line.is_empty()
        || line.split_once_str("=").is_some_and(|(name, value)| {
            let value = value.strip_prefix(b" ").unwrap_or(value);
            is_a_name(name.strip_suffix(b" ").unwrap_or(name))
                && (is_quoted(value, ESCAPES) || is_text(value, b"\";#", ESCAPES))
        })
}

fn is_quoted(text: &[u8], escapes: &[u8]) -> bool {
    let inner = text
        .strip_prefix(b"\"")
        .and_then(|it| it.strip_suffix(b"\""));
    inner.is_some_and(|inner| is_text(inner, b"\"", escapes))
}

fn is_text(text: &[u8], special: &[u8], escapes: &[u8]) -> bool {
    let mut bytes = text.iter();
    while let Some(byte) = bytes.next() {
        let is_fine = match byte {
            b'\\' => bytes.next().is_some_and(|next| escapes.contains(next)),
            _ => !byte.is_ascii_control() && !special.contains(byte),
        };
        if !is_fine {
            return false;
        }
    }
    true
}
