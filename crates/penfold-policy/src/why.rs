//! Whether a policy allows one action, which rule decides, and what would allow it.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::{
    Access, Action, Denial, Destination, Error, Grant, Host, HostName, Located, Mode, Object,
    Operation, Origin, Policy, Rule, locate, paths, roots,
};

const MAKE_IT_FIRST: &str =
    "if a tool needs a folder here, make it outside the sandbox and grant only that";

/// An action to ask about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Question {
    /// Reading a file or listing a folder.
    Read(PathBuf),
    /// Changing a file, or making it if it is absent.
    Write(PathBuf),
    /// Reaching a host and port outside.
    Connect(Destination),
    /// Reaching a Unix socket of the host.
    ConnectSocket(PathBuf),
}

/// The answer for one action.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    /// Whether the sandbox lets it through.
    pub allowed: bool,
    /// The deciding rule and where it came from.
    pub reason: String,
    /// The narrowest flags that would allow it. Empty when it is allowed, or when no flag would.
    pub allow_with: Vec<Grant>,
}

impl Verdict {
    /// An action that goes through.
    pub fn allow(reason: impl Into<String>) -> Self {
        Self {
            allowed: true,
            reason: reason.into(),
            allow_with: Vec::new(),
        }
    }

    /// An action that is refused.
    pub fn deny(reason: impl Into<String>, allow_with: impl IntoIterator<Item = Grant>) -> Self {
        Self {
            allowed: false,
            reason: reason.into(),
            allow_with: allow_with.into_iter().collect(),
        }
    }

    /// The record of this action having been tried, unless it is allowed.
    pub fn into_denial(self, operation: Operation, target: impl ToString) -> Option<Denial> {
        (!self.allowed).then(|| Denial {
            operation,
            target: target.to_string(),
            reason: self.reason,
            allow_with: self.allow_with,
        })
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {}, from {}",
            self.action,
            self.path.display(),
            self.origin
        )
    }
}

impl Policy {
    /// Answers a question whose path is absolute. A backend may know better, and correct it.
    pub fn why(&self, question: &Question) -> Result<Verdict, Error> {
        Ok(match question {
            Question::Read(path) => self.why_read(&locate(path)?),
            Question::Write(path) => self.why_write(&locate(path)?),
            Question::Connect(destination) => self.why_connect(destination),
            Question::ConnectSocket(path) => self.why_connect_socket(&locate(path)?.path),
        })
    }

    /// Whether a path can be read.
    pub fn why_read(&self, target: &Located) -> Verdict {
        match self.rule_for(&target.path) {
            Some(rule) if rule.access == Access::None => {
                let grant =
                    (!is_flag_on(rule, &target.path)).then(|| Grant::Read(target.path.clone()));
                Verdict::deny(self.describe(rule), grant)
            }
            Some(rule) => Verdict::allow(self.describe(rule)),
            None => Verdict::allow("whatever is not hidden is readable by default"),
        }
    }

    /// Whether a file can be changed, or made if it is absent.
    pub fn why_write(&self, target: &Located) -> Verdict {
        self.why_change(target, target.object == Object::Absent)
    }

    /// Whether a name can be made, removed or replaced, which also changes its folder.
    pub fn why_relink(&self, target: &Located) -> Verdict {
        let verdict = self.why_change(target, true);
        let folder = target.path.parent().filter(|_| verdict.allowed);
        match folder.filter(|folder| self.access(folder) != Access::Write) {
            Some(folder) => Verdict::deny(
                "a writable root cannot itself be removed or replaced",
                self.grant_writing(folder, folder),
            ),
            None if verdict.allowed => self.why_pinned(target).unwrap_or(verdict),
            None => verdict,
        }
    }

    fn why_pinned(&self, target: &Located) -> Option<Verdict> {
        if target.object != Object::Folder {
            return None;
        }
        let is_below = |rule: &&Rule| paths::contains(&target.path, &rule.path);
        let guards: Vec<&Rule> = self.guards_in_roots().filter(is_below).collect();
        let reason = format!(
            "it leads to a path that must stay in place: {}",
            self.describe(guards.first()?)
        );
        let lift = |rule: &&Rule| {
            Some(Grant::Write(rule.path.clone())).filter(|_| !is_flag_on(rule, &rule.path))
        };
        let grants: Option<Vec<Grant>> = guards.iter().map(lift).collect();
        Some(Verdict::deny(reason, grants.unwrap_or_default()))
    }

    fn why_change(&self, target: &Located, changes_its_folder: bool) -> Verdict {
        let path = &target.path;
        let rule = self.rule_for(path);
        match rule {
            Some(rule) if rule.access == Access::Write => {
                return Verdict::allow(self.describe(rule));
            }
            Some(rule)
                if rule.surrounding == Access::Write
                    && rule.object == Object::Absent
                    && rule.placeholder.is_none() =>
            {
                return Verdict::allow(format!("nothing is there to guard yet ({rule})"));
            }
            _ => {}
        }
        let rule = rule.filter(|rule| rule.is_boundary() || rule.path == self.workspace);
        let reason = match (rule, self.mode) {
            (Some(rule), _) => self.describe(rule),
            (None, Mode::ReadOnly) => {
                "read-only mode leaves only temp and caches writable".to_owned()
            }
            (None, Mode::WorkspaceWrite) => {
                "outside every writable root, which is read-only by default".to_owned()
            }
        };
        if self.mode == Mode::ReadOnly {
            let then = self
                .if_writable
                .as_ref()
                .map(|policy| policy.why_change(target, changes_its_folder));
            let helps = then.filter(|then| then.allowed || !then.allow_with.is_empty());
            return Verdict::deny(
                reason,
                helps
                    .into_iter()
                    .flat_map(|then| [Grant::WorkspaceWrite].into_iter().chain(then.allow_with)),
            );
        }
        let needed = match rule {
            Some(rule) if rule.object == Object::Absent && rule.surrounding == Access::Write => {
                &rule.path
            }
            _ if changes_its_folder => self.folder_to_open(target),
            _ => path,
        };
        let grant = self.grant_writing(needed, path);
        match rule.is_none() && target.object == Object::Absent && self.is_shared_by_tools(needed) {
            true => Verdict::deny(format!("{reason}; {MAKE_IT_FIRST}"), grant),
            false => Verdict::deny(reason, grant),
        }
    }

    /// Whether every tool keeps its files in a folder, so that to open it opens far too much.
    fn is_shared_by_tools(&self, folder: &Path) -> bool {
        const IN_HOME: [&str; 6] = [
            "",
            ".cache",
            ".config",
            ".local",
            ".local/share",
            ".local/state",
        ];
        let rest = paths::below(&self.home, folder);
        rest.is_some_and(|rest| IN_HOME.iter().any(|name| rest == Path::new(name)))
    }

    /// The nearest folder above a target that exists, or the target where a rule is on it.
    fn folder_to_open<'a>(&self, target: &'a Located) -> &'a Path {
        let path = target.path.as_path();
        match self.rule_for(path) {
            Some(rule) if rule.path == path && rule.surrounding == Access::Write => path,
            _ => path
                .ancestors()
                .nth(target.absent_components.max(1))
                .unwrap_or(path),
        }
    }

    /// The flags that open `path`, for a change to `target`, which is that or lies in it.
    fn grant_writing(&self, path: &Path, target: &Path) -> Vec<Grant> {
        let mut foreign = self.foreign_git_folders.iter();
        let foreign = foreign
            .find(|folder| paths::contains(folder, path))
            .filter(|_| self.rule_for(path).is_none());
        if !self.may_be_opened(foreign.map_or(path, PathBuf::as_path)) {
            return Vec::new();
        } else if let Some(folder) = foreign {
            let guarded = (!self.git_write).then_some(Grant::GitWrite);
            return guarded
                .into_iter()
                .chain([Grant::Write(folder.clone())])
                .collect();
        }
        // Git writes a config by renaming its lock onto it.
        let config = target.with_extension("");
        let is_a_configs_lock =
            target.extension() == Some("lock".as_ref()) && !self.git_write_would_open(&config);
        match (
            self.git_write_would_open(path),
            self.git_write_would_open(target),
        ) {
            (true, true) if is_a_configs_lock => vec![Grant::GitWrite, Grant::Write(config)],
            (true, true) => vec![Grant::GitWrite],
            _ => vec![Grant::Write(path.to_owned())],
        }
    }

    fn may_be_opened(&self, path: &Path) -> bool {
        let host = Host {
            home: self.home.clone(),
            current_dir: None,
            environment: self.environment.clone(),
        };
        !self
            .rule_for(path)
            .is_some_and(|rule| is_flag_on(rule, path))
            && !self.own_paths.iter().any(|own| paths::contains(own, path))
            && roots::refusal(&host, path).is_none()
    }

    fn describe(&self, rule: &Rule) -> String {
        match self
            .config_files
            .iter()
            .find(|(origin, _)| *origin == rule.origin)
        {
            Some((_, file)) => format!("{rule}, {}", file.display()),
            None => rule.to_string(),
        }
    }

    fn git_write_would_open(&self, path: &Path) -> bool {
        const CONTROLS: [&str; 5] = ["hooks", "config", "config.worktree", "commondir", "gitdir"];
        let by_default = self
            .rule_for(path)
            .is_none_or(|rule| rule.origin == Origin::GitFolder);
        let inside = |folder: &PathBuf| path.strip_prefix(folder).ok();
        !self.git_write
            && by_default
            && self.git_folders.iter().filter_map(inside).any(|rest| {
                rest.starts_with("refs")
                    || !rest.iter().any(|name| CONTROLS.iter().any(|c| name == *c))
            })
    }

    /// Whether a host and port outside can be reached.
    pub fn why_connect(&self, destination: &Destination) -> Verdict {
        let network = &self.network;
        let is_relayable = destination.is_relayable();
        if network.all {
            Verdict::allow("the whole network is granted, from --net or network.all")
        } else if is_relayable && network.host_ports.contains(&destination.port) {
            Verdict::allow("the port is granted, from --host-port or network.host_ports")
        } else if is_relayable && matches!(destination.host, HostName::Name(_)) {
            Verdict::deny(
                "the proxy refuses a name that resolves to the host's loopback",
                [Grant::HostPort(destination.port)],
            )
        } else if let Some(pattern) = network.allow_hosts.iter().find(|p| p.matches(destination)) {
            let caveat = match is_relayable {
                true => "; most tools skip the proxy for this address, and need --host-port",
                false => "",
            };
            Verdict::allow(format!(
                "{pattern} is reached through the proxy, from --allow-host or network.allow_hosts{caveat}"
            ))
        } else if is_relayable {
            Verdict::deny(
                "the host's loopback is closed by default",
                [Grant::HostPort(destination.port)],
            )
        } else {
            Verdict::deny(
                "the network is closed by default",
                [Grant::Host(destination.clone().into())],
            )
        }
    }

    /// Whether a Unix socket of the host can be reached.
    pub fn why_connect_socket(&self, socket: &Path) -> Verdict {
        if self.network.sockets.iter().any(|granted| granted == socket) {
            Verdict::allow("the socket is granted, from --allow-socket or network.sockets")
        } else {
            Verdict::deny(
                "the host's Unix sockets are closed by default",
                [Grant::Socket(socket.to_owned())],
            )
        }
    }
}

/// A flag on this very path would win over another flag, so the remedy is to drop it.
fn is_flag_on(rule: &Rule, path: &Path) -> bool {
    rule.origin == Origin::Flag && rule.action >= Action::Protect && rule.path == path
}
