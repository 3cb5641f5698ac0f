//! An agent's JSON settings, edited in place so that order, layout and comments stay as they were.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstArray, CstInputValue, CstNode, CstObject, CstRootNode};
use serde_json::Value;

use crate::cli::args::Agent;
use crate::cli::input::{BOM, read_file};

pub(super) struct SettingsFile {
    path: PathBuf,
    root: CstRootNode,
    /// The text as it was read.
    original: String,
    event: &'static str,
}

/// One command in the list of an event's hooks.
pub(super) struct Handler {
    group: CstObject,
    entry: CstObject,
}

impl SettingsFile {
    /// Takes only what the agent itself can read. An absent file is an empty one.
    pub(super) fn read(path: &Path, agent: Agent) -> io::Result<Self> {
        let original = match read_file(path) {
            Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => {
                String::new()
            }
            other => other?,
        };
        let options = ParseOptions {
            allow_comments: agent.reads_comments(),
            allow_loose_object_property_names: false,
            allow_trailing_commas: false,
            allow_missing_commas: false,
            allow_single_quoted_strings: false,
            allow_hexadecimal_numbers: false,
            allow_unary_plus_numbers: false,
            allow_bare_decimal_point_numbers: false,
            allow_non_finite_numbers: false,
            allow_extended_string_escapes: false,
        };
        let root = CstRootNode::parse(original.trim_start_matches(BOM), &options);
        Ok(Self {
            root: root.map_err(|error| invalid(format!("it is not valid JSON: {error}")))?,
            path: path.to_owned(),
            original,
            event: agent.event(),
        })
    }

    pub(super) fn value(&self) -> Value {
        self.root.to_serde_value().unwrap_or_default()
    }

    /// The event's hooks whose command passes a test.
    pub(super) fn handlers(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<Handler> {
        let in_group = |group: CstObject| {
            let entries = objects(group.array_value("hooks"));
            entries.map(move |entry| Handler {
                group: group.clone(),
                entry,
            })
        };
        let hooks = self.hooks().and_then(|hooks| hooks.array_value(self.event));
        let all = objects(hooks).flat_map(in_group);
        all.filter(|handler| {
            handler
                .text("command")
                .is_some_and(|command| is_wanted(&command))
        })
        .collect()
    }

    /// Adds a group of hooks to the event.
    pub(super) fn add(&self, group: CstInputValue) -> io::Result<()> {
        let hooks = self.section("hooks")?;
        let groups = only(&hooks, self.event)?.array_value_or_create(self.event);
        let groups =
            groups.ok_or_else(|| invalid(format!("`hooks.{}` is not a list", self.event)))?;
        groups.append(group);
        Ok(())
    }

    /// Removes a hook, and each container that held nothing else.
    pub(super) fn remove(&self, handler: Handler) {
        handler.entry.remove();
        if handler
            .group
            .array_value("hooks")
            .is_some_and(|list| is_bare(list.children()))
        {
            handler.group.remove();
        }
        let groups = self.hooks().and_then(|hooks| hooks.array_value(self.event));
        if groups.is_some_and(|list| is_bare(list.children())) {
            self.remove_setting(["hooks", self.event]);
        }
    }

    /// A key of a section, if it is `true` or `false`.
    pub(super) fn switch(&self, [section, key]: [&str; 2]) -> Option<bool> {
        self.value()[section][key].as_bool()
    }

    pub(super) fn turn_on(&self, [section, key]: [&str; 2]) -> io::Result<()> {
        let section = self.section(section)?;
        match only(&section, key)?.get(key) {
            Some(setting) => setting.set_value(true.into()),
            None => drop(section.append(key, true.into())),
        }
        Ok(())
    }

    /// Removes a key of a section, and the section if it held nothing else.
    pub(super) fn remove_setting(&self, [section, key]: [&str; 2]) -> Option<()> {
        let root = self.root.object_value()?;
        let settings = root.object_value(section)?;
        settings.get(key)?.remove();
        if is_bare(settings.children()) {
            root.get(section)?.remove();
        }
        Some(())
    }

    /// Replaces the file in one step, behind any link and with its permissions.
    pub(super) fn save(&self) -> io::Result<()> {
        let bom = if self.original.starts_with(BOM) {
            BOM
        } else {
            ""
        };
        let path = self.path.canonicalize().unwrap_or(self.path.clone());
        let folder = path.parent().unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        if let Ok(metadata) = path.metadata() {
            if metadata.permissions().readonly() {
                return Err(io::Error::new(
                    ErrorKind::PermissionDenied,
                    "it is read-only",
                ));
            }
            file.as_file().set_permissions(metadata.permissions())?;
        }
        file.write_all(format!("{bom}{}", self.root).as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(&path).map(drop).map_err(|error| error.error)
    }

    /// An object at the top of the file, which is made if it is absent.
    fn section(&self, name: &str) -> io::Result<CstObject> {
        let root = self.root.object_value_or_create();
        let root = root.ok_or_else(|| invalid("it does not hold a JSON object"))?;
        let section = only(&root, name)?.object_value_or_create(name);
        section.ok_or_else(|| invalid(format!("`{name}` is not an object")))
    }

    fn hooks(&self) -> Option<CstObject> {
        self.root.object_value()?.object_value("hooks")
    }
}

impl Handler {
    pub(super) fn text(&self, key: &str) -> Option<String> {
        text_of(&self.entry, key)
    }

    pub(super) fn matcher(&self) -> Option<String> {
        text_of(&self.group, "matcher")
    }
}

fn text_of(object: &CstObject, key: &str) -> Option<String> {
    object
        .get(key)?
        .value()?
        .as_string_lit()?
        .decoded_value()
        .ok()
}

fn objects(list: Option<CstArray>) -> impl Iterator<Item = CstObject> {
    let elements = list.map(|list| list.elements()).unwrap_or_default();
    elements.into_iter().filter_map(|node| node.as_object())
}

fn is_bare(children: Vec<CstNode>) -> bool {
    children
        .iter()
        .all(|node| node.is_token() || node.is_whitespace() || node.is_newline())
}

/// Of two equal keys an agent reads the last, and the editor would change the first.
fn only<'a>(object: &'a CstObject, key: &str) -> io::Result<&'a CstObject> {
    let names = object
        .properties()
        .into_iter()
        .filter_map(|p| p.decoded_name());
    match names.filter(|name| name == key).count() {
        0 | 1 => Ok(object),
        _ => Err(invalid(format!("it has the key `{key}` twice"))),
    }
}

fn invalid(problem: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, problem.into())
}
