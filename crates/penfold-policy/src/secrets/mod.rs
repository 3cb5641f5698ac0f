//! What is hidden by default, and the copies that tools get of settings files that hold a login.
//!
//! [`Facts::gather`] makes every disk read. The rest is pure.

mod facts;
mod npmrc;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use data_encoding::BASE32_DNSSEC;
use sha2::{Digest, Sha256};

pub(crate) use facts::Facts;

use crate::{Access, Action, Object, Origin, Policy, Rule, ToolVariable, data, paths};

/// What a command gets in place of hidden files.
#[derive(Clone, Debug, Default)]
pub struct Secrets {
    /// The folder for the copies, which commands can read and not write. Its name is a digest of
    /// them, so it never changes once it is made.
    pub folder: PathBuf,
    /// The settings files that hold a login, less that login.
    pub copies: Vec<RedactedCopy>,
    variables: Vec<ToolVariable>,
}

/// A settings file without its login.
#[derive(Clone, Debug)]
pub struct RedactedCopy {
    /// The hidden file, with links resolved.
    pub original: PathBuf,
    /// The copy's path below [`Secrets::folder`].
    pub name: PathBuf,
    /// The copy's text.
    pub contents: String,
}

impl Secrets {
    /// What points tools at the copies, on a backend that cannot show one at its original's path.
    pub fn variables(&self) -> Vec<ToolVariable> {
        self.variables.clone()
    }
}

impl Facts {
    /// Gives a policy whose rules are decided its copies.
    pub fn add_to(self, policy: &mut Policy) {
        let Some((original, contents)) = self.npmrc.filter(|(path, _)| is_default(policy, path))
        else {
            return;
        };
        let digest = BASE32_DNSSEC.encode(&Sha256::digest(&contents)[..10]);
        let folder = policy.store.folder().join(format!("redacted-{digest}"));
        let name = "npm_config_userconfig";
        let is_pointer = |(own, _): (&OsStr, _)| own.eq_ignore_ascii_case(name);
        let variable = (!policy.environment.iter().any(is_pointer)).then(|| ToolVariable {
            name,
            value: folder.join("npmrc").display().to_string(),
            extends_the_users: false,
        });
        let_commands_read(policy, &folder);
        policy.secrets = Secrets {
            folder,
            copies: vec![RedactedCopy {
                original,
                name: "npmrc".into(),
                contents,
            }],
            variables: variable.into_iter().collect(),
        };
    }
}

/// Whether a path is hidden by default, and not at the user's wish.
fn is_default(policy: &Policy, path: &Path) -> bool {
    let rule = policy.rule_for(path);
    rule.is_some_and(|rule| rule.access == Access::None && rule.origin == Origin::Credentials)
}

fn let_commands_read(policy: &mut Policy, folder: &Path) {
    let rule = Rule {
        path: folder.to_owned(),
        action: Action::Read,
        origin: Origin::Penfold,
        access: Access::Read,
        surrounding: policy.access(folder),
        object: Object::Folder,
        id: None,
        placeholder: None,
    };
    let is_before = |rule: &Rule| paths::compare(&rule.path, folder).is_lt();
    let place = policy.rules.partition_point(is_before);
    policy.rules.insert(place, rule);
}

/// The copy that a backend shows in place of a hidden file, if it can.
pub fn harmless_copy(policy: &Policy, hidden: &Path) -> Option<PathBuf> {
    let mut copies = policy.secrets.copies.iter();
    let copy = copies.find(|copy| copy.original == hidden)?;
    Some(policy.secrets.folder.join(&copy.name))
}

/// Whether a hidden file had better seem absent than unreadable.
pub fn seems_absent(policy: &Policy, hidden: &Path) -> bool {
    let name = hidden.file_name().and_then(OsStr::to_str);
    name.is_some_and(|name| data::SEEM_ABSENT.contains(&name)) && is_default(policy, hidden)
}
