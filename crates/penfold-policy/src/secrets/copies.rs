//! The copies that take the place of hidden settings files, and the ways of sending tools to them.

use std::path::{Path, PathBuf};

use data_encoding::BASE32_DNSSEC;
use sha2::{Digest, Sha256};

use super::facts::{Facts, Kind, SettingsFile};
use super::hide::{is_hidden_by_default, let_commands_read};
use super::redact::{git, redact};
use super::substitutes::{RedactedCopy, Secrets};
use super::tools::{Redirect, TOOLS, Tool};
use crate::{Access, Object, Origin, Policy, paths};

/// Makes the copies that a policy with decided rules needs, and for a backend without mounts their folder.
pub(super) fn add(facts: &Facts, policy: &mut Policy) {
    let mut maker = Maker {
        facts,
        policy,
        secrets: Secrets::default(),
        pointers: Vec::new(),
        notices: Vec::new(),
    };
    TOOLS.iter().for_each(|tool| maker.add_tool(tool));
    let Maker {
        mut secrets,
        pointers,
        notices,
        ..
    } = maker;
    if !facts.has_mounts && !secrets.copies.is_empty() {
        let mut digest = Sha256::new();
        for (name, contents) in secrets.files() {
            digest.update(format!(
                "{}\0{}\0{contents}",
                name.display(),
                contents.len()
            ));
        }
        let digest = BASE32_DNSSEC.encode(&digest.finalize()[..10]);
        secrets.folder = policy.store.folder().join(format!("redacted-{digest}"));
        let_commands_read(
            policy,
            &secrets.folder,
            (Object::Folder, None),
            Origin::Penfold,
        );
    }
    let in_folder = |(name, path)| (name, secrets.folder.join::<PathBuf>(path));
    secrets.pointers = pointers.into_iter().map(in_folder).collect();
    policy.notices.extend(notices);
    policy.secrets = secrets;
}

struct Maker<'a> {
    facts: &'a Facts,
    policy: &'a Policy,
    secrets: Secrets,
    /// Variables, with paths below the folder of the copies.
    pointers: Vec<(&'static str, PathBuf)>,
    notices: Vec<String>,
}

/// One of a tool's files that exists.
struct Source<'a> {
    file: &'a SettingsFile,
    /// Its path below the folder of the copies.
    name: PathBuf,
    is_redacted: bool,
    /// Whether its text may go into a copy. A command could swap a writable file for a link.
    is_shown: bool,
}

impl<'a> Maker<'a> {
    fn add_tool(&mut self, tool: &'static Tool) {
        let files = self.facts.settings_files.iter();
        let files = files.filter(|it| it.tool.name == tool.name && it.found.object == Object::File);
        let sources: Vec<_> = files
            .enumerate()
            .map(|(index, it)| self.add_copy(index, it))
            .collect();
        if !self.facts.has_mounts && sources.iter().any(|it| it.is_redacted) {
            self.redirect(tool, &sources);
        }
    }

    fn add_copy(&mut self, index: usize, file: &'a SettingsFile) -> Source<'a> {
        let (tool, path) = (file.tool, &file.found.path);
        let name = [tool.name.replace(' ', "-"), index.to_string()]
            .iter()
            .collect::<PathBuf>();
        let mut source = Source {
            file,
            name: name.join(file.asked.file_name().unwrap_or_default()),
            is_redacted: false,
            is_shown: self.policy.access(path) == Access::Read,
        };
        if source.is_shown || !is_hidden_by_default(self.policy, path) || self.is_also_hidden(file)
        {
            return source;
        }
        let redacted = file
            .text
            .as_deref()
            .and_then(|text| redact(tool.format, text, &self.policy.environment));
        let problem = match redacted {
            // Git would take the copy for a change, and commit it.
            _ if self.facts.is_in_root(&self.facts.workspace, path) => "lies in the workspace",
            None => "cannot be read or parsed",
            Some(copy) => {
                if self.secrets.copy_of(path).is_none() {
                    self.secrets.copies.push(RedactedCopy {
                        original: path.clone(),
                        name: source.name.clone(),
                        contents: copy.text,
                    });
                } else {
                    self.secrets
                        .extra_files
                        .push((source.name.clone(), copy.text));
                }
                (source.is_redacted, source.is_shown) = (true, true);
                return source;
            }
        };
        self.notices.push(format!(
            "{} may hold a login and {problem}, so it is hidden whole and {} has none of its settings; --read opens it",
            path.display(), tool.name
        ));
        source
    }

    /// A variable can name any hidden file as some tool's settings, whose parser would miss its secrets.
    fn is_also_hidden(&self, file: &SettingsFile) -> bool {
        let path = &file.found.path;
        let is_anothers = |other: &SettingsFile| {
            other.found.path == *path && other.tool.name != file.tool.name && other.is_hidden
        };
        // A locked folder is hidden in the place of what it may hold.
        self.policy
            .rule_for(path)
            .is_none_or(|rule| rule.path != *path)
            || self.facts.settings_files.iter().any(is_anothers)
            || (self.facts.stores.iter())
                .any(|it| it.kind != Kind::AgentRecord && paths::contains(&it.found.path, path))
    }

    fn redirect(&mut self, tool: &'static Tool, sources: &[Source<'_>]) {
        let mut used: Vec<_> = sources.iter().filter(|it| !it.file.is_included).collect();
        // The file that the user's own variable names takes the place of the others.
        if let Redirect::File(variable) = tool.redirect {
            let mut variables = self.policy.environment.iter();
            if let Some((_, chosen)) =
                variables.find(|(name, _)| name.eq_ignore_ascii_case(variable))
            {
                used.retain(|it| it.file.asked == Path::new(chosen));
            }
        }
        match (tool.redirect, &used[..]) {
            (Redirect::Stops, _) => {}
            (Redirect::Git, _) => self.redirect_git(sources),
            (Redirect::Folder(variable), _) => {
                for source in used.iter().filter(|it| it.is_shown) {
                    let copy = self
                        .secrets
                        .copy_of(&source.file.found.path)
                        .map(|it| &it.contents);
                    let text = copy
                        .or(source.file.text.as_ref())
                        .cloned()
                        .unwrap_or_default();
                    let name =
                        Path::new(tool.name).join(source.name.file_name().unwrap_or_default());
                    self.secrets.extra_files.retain(|(other, _)| *other != name);
                    self.secrets.extra_files.push((name, text));
                }
                self.pointers.push((variable, tool.name.into()));
            }
            _ if !used.iter().any(|it| it.is_redacted) => {}
            (Redirect::File(variable), [.., last])
                if used
                    .iter()
                    .all(|it| it.file.found.path == last.file.found.path) =>
            {
                self.pointers.push((variable, last.name.clone()));
                if tool.name == "npm" && self.facts.uses_bun {
                    self.warn("an older Bun", &used);
                }
            }
            (Redirect::File(_) | Redirect::Unnoticed, _) => self.warn(tool.name, &used),
        }
    }

    /// `GIT_CONFIG_GLOBAL` names one file, so the user's are joined. Their includes lead to copies too.
    fn redirect_git(&mut self, sources: &[Source<'_>]) {
        let chosen = self
            .policy
            .environment
            .get("GIT_CONFIG_GLOBAL")
            .map(Path::new);
        let shown = || sources.iter().enumerate().filter(|(_, it)| it.is_shown);
        let mut joined = String::new();
        for (index, Source { file, is_shown, .. }) in sources.iter().enumerate() {
            let relocate = |spelt: &str| {
                let path = file.included(spelt, &self.facts.home);
                let known = shown().find(|(_, it)| it.file.asked == path);
                known.map_or(path.display().to_string(), |(index, _)| {
                    format!("included-{index}")
                })
            };
            let text = file.text.as_deref().filter(|_| *is_shown);
            let text = text.and_then(|text| git::moved_copy(text, &relocate));
            let text = text.unwrap_or_else(|| git::including(&file.asked.to_string_lossy()));
            if !file.is_included && chosen.is_none_or(|chosen| chosen == file.asked) {
                joined += &text;
            }
            self.secrets
                .extra_files
                .push((Path::new("git").join(format!("included-{index}")), text));
        }
        let name = Path::new("git").join("config");
        self.secrets.extra_files.push((name.clone(), joined));
        self.pointers.push(("GIT_CONFIG_GLOBAL", name));
    }

    fn warn(&mut self, tool: &str, sources: &[&Source<'_>]) {
        for source in sources.iter().filter(|it| it.is_redacted) {
            self.secrets.unreached.push(format!(
                "{} may hold a login and is hidden; on this backend {tool} gets no copy, so it runs without the registries and settings there; --read opens it",
                source.file.found.path.display()
            ));
        }
    }
}
