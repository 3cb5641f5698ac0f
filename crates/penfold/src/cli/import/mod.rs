//! `penfold config import codex`: the same sandbox in penfold's terms, and never a wider one in
//! silence.

mod files;
mod format;
mod network;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::{self, Path, PathBuf};

use penfold::{Mode, Settings};
use serde::de::IgnoredAny;

use self::format::{CodexConfig, Profile, SandboxMode};
use super::input::read_text;
use super::{Failure, print};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Unreadable(#[from] io::Error),
    #[error("line {line}: {problem}")]
    Malformed { line: usize, problem: String },
    #[error(
        "{0} is danger-full-access, and penfold has no mode without a sandbox; \
         set it to the workspace or read-only one, and import again"
    )]
    NoSandbox(&'static str),
    #[error("it uses the permission profile {0:?} and does not define it")]
    UndefinedProfile(String),
    #[error("the permission profile {0:?} extends itself")]
    CyclicProfile(String),
}

/// The settings so far, and what could not be said in them.
struct Import {
    settings: Settings,
    /// Where Codex's relative paths start.
    folder: PathBuf,
    notices: Vec<String>,
}

pub fn codex(path: PathBuf) -> Result<u32, Failure> {
    let import = convert(&path).map_err(|source| Failure::Import { path, source })?;
    import.notices.iter().for_each(print::notice);
    let text = import
        .settings
        .to_toml()
        .map_err(|error| io::Error::other(error.to_string()))?;
    io::stdout().write_all(text.as_bytes())?;
    Ok(0)
}

fn convert(path: &Path) -> Result<Import, Error> {
    let text = read_text(std::fs::File::open(path)?)?;
    let config: CodexConfig = toml::from_str(&text).map_err(|error| {
        let before = text.bytes().take(error.span().map_or(0, |span| span.start));
        Error::Malformed {
            line: 1 + before.filter(|&byte| byte == b'\n').count(),
            problem: error.message().to_owned(),
        }
    })?;
    let mut folder = path::absolute(path)?;
    folder.pop();
    let mut import = Import {
        settings: Settings::default(),
        folder,
        notices: Vec::new(),
    };
    match &config.default_permissions {
        Some(name) => import.permission_profile(&config, name)?,
        None => import.sandbox_mode(&config)?,
    }
    import.skip_keys("shell_environment_policy", &config.shell_environment_policy);
    if config.windows.sandbox.is_some() {
        import.skip("windows.sandbox", "choose penfold's with the key `backend`");
    }
    Ok(import)
}

impl Import {
    fn sandbox_mode(&mut self, config: &CodexConfig) -> Result<(), Error> {
        let selected = config
            .profile
            .as_ref()
            .and_then(|name| config.profiles.get(name));
        let mode = selected
            .and_then(|profile| profile.sandbox_mode)
            .or(config.sandbox_mode);
        if !config.permissions.is_empty() {
            self.skip("permissions", "default_permissions selects none of them");
        }
        self.settings.mode = match mode {
            Some(SandboxMode::DangerFullAccess) => return Err(Error::NoSandbox("sandbox_mode")),
            Some(SandboxMode::ReadOnly) => Some(Mode::ReadOnly),
            Some(SandboxMode::WorkspaceWrite) => Some(Mode::WorkspaceWrite),
            None => {
                let notice = "the file sets no sandbox_mode, so penfold's workspace-write applies; \
                    Codex would be read-only in a project that you have not trusted";
                self.notices.push(notice.to_owned());
                None
            }
        };
        let Some(table) = &config.sandbox_workspace_write else {
            return Ok(());
        };
        if mode == Some(SandboxMode::ReadOnly) {
            self.skip(
                "sandbox_workspace_write",
                "Codex ignores it in read-only mode",
            );
            return Ok(());
        }
        for root in &table.writable_roots {
            self.add_root(
                "sandbox_workspace_write.writable_roots",
                self.absolute(root),
            );
        }
        for (key, is_set) in [
            ("exclude_tmpdir_env_var", table.exclude_tmpdir_env_var),
            ("exclude_slash_tmp", table.exclude_slash_tmp),
        ] {
            if is_set {
                self.skip(
                    format_args!("sandbox_workspace_write.{key}"),
                    files::OWN_TEMP,
                );
            }
        }
        self.skip_keys("sandbox_workspace_write", &table.other);
        if table.network_access {
            self.open_network(config, None);
        }
        Ok(())
    }

    fn permission_profile(&mut self, config: &CodexConfig, name: &str) -> Result<(), Error> {
        for (key, is_set) in [
            ("sandbox_mode", config.sandbox_mode.is_some()),
            (
                "sandbox_workspace_write",
                config.sandbox_workspace_write.is_some(),
            ),
        ] {
            if is_set {
                self.skip(key, "default_permissions takes its place");
            }
        }
        let profile = resolve(config, name)?;
        let key = format!("permissions.{name}");
        self.file_rules(&key, &profile);
        self.skip_keys(&key, &profile.other);
        let key = format!("{key}.network");
        if profile.network.enabled == Some(true) {
            self.open_network(config, Some((&key, &profile.network)));
        } else if !profile.network.is_blank() {
            self.skip(
                key,
                "it does not say enabled = true, so the network stays closed",
            );
        }
        Ok(())
    }

    fn skip(&mut self, key: impl Display, reason: impl Display) {
        self.notices
            .push(format!("not carried over: {key}: {reason}"));
    }

    fn skip_keys(&mut self, table: &str, keys: &BTreeMap<String, IgnoredAny>) {
        for key in keys.keys() {
            self.skip(format_args!("{table}.{key}"), "penfold has no such setting");
        }
    }
}

/// A profile with all that it extends laid under it.
fn resolve(config: &CodexConfig, name: &str) -> Result<Profile, Error> {
    let (mut profile, mut seen, mut next) = (Profile::default(), Vec::new(), Some(name.to_owned()));
    while let Some(name) = next {
        let parent = match (name.as_str(), config.permissions.get(&name)) {
            _ if seen.contains(&name) => return Err(Error::CyclicProfile(name)),
            (":danger-full-access", _) => return Err(Error::NoSandbox("default_permissions")),
            (":workspace", _) => Profile::built_in(format::Access::Write),
            (":read-only", _) => Profile::built_in(format::Access::Read),
            (_, Some(defined)) => defined.clone(),
            (_, None) => return Err(Error::UndefinedProfile(name)),
        };
        next = parent.extends.clone();
        profile.inherit(parent);
        seen.push(name);
    }
    Ok(profile)
}
