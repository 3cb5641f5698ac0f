//! The variables that a backend sets over the caller's.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use penfold_policy::{Backend, Environment, Policy};
use serde::{Serialize, Serializer};

/// What becomes of one variable.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Change {
    Set(OsString),
    /// Goes before the caller's value in a list, which a plan does not show.
    Prepend(OsString),
    /// Already holds the caller's value, so a plan shows none of it.
    Extend(OsString),
}

/// Changes to the command's environment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Variables {
    changes: BTreeMap<String, Change>,
    /// How many git settings the environment carries, the caller's among them.
    git_settings: usize,
}

impl Variables {
    /// What both tiers set: temp, caches, the backend's name and git's TLS library.
    pub fn new(policy: &Policy, backend: Backend) -> Self {
        let count = policy.environment.get("GIT_CONFIG_COUNT");
        let mut variables = Self {
            changes: BTreeMap::new(),
            git_settings: count.and_then(|n| n.to_str()?.parse().ok()).unwrap_or(0),
        };
        variables.set(Environment::INSIDE, backend.to_string());
        for name in policy.temp_variables() {
            variables.set(name, policy.store.temp());
        }
        let for_caches = policy.tool_variables(&[], None);
        for tool in for_caches.into_iter().chain(policy.secrets.variables()) {
            let change = if tool.extends_the_users {
                Change::Extend
            } else {
                Change::Set
            };
            variables.change(tool.name, change(tool.value.into()));
        }
        if Self::tls_notice(policy).is_some() {
            variables.add_git_setting("http.sslBackend", "openssl");
        }
        variables
    }

    /// What to tell the user whenever the policy grants a way to the network.
    pub fn tls_notice(policy: &Policy) -> Option<String> {
        (policy.network.all || !policy.network.allow_hosts.is_empty()).then(|| {
            "Windows' own TLS (Schannel) fails under a restricted token, and with it HTTPS in cargo, \
             NuGet, curl.exe and PowerShell; git is pointed at OpenSSL, and Node, Python, Java and \
             Go bring their own"
                .to_owned()
        })
    }

    /// Sets a variable, whatever the caller had.
    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.change(name, Change::Set(value.into()));
    }

    /// Puts a folder first on `PATH`.
    pub fn prepend_to_path(&mut self, folder: &Path) {
        let quote = if folder.to_string_lossy().contains(';') {
            "\""
        } else {
            ""
        };
        let entry = [quote.as_ref(), folder.as_os_str(), quote.as_ref()].join(OsStr::new(""));
        self.change("PATH", Change::Prepend(entry));
    }

    /// Adds one git setting after those that the environment already carries.
    pub fn add_git_setting(&mut self, key: &str, value: impl Into<OsString>) {
        let index = self.git_settings;
        self.git_settings = index.saturating_add(1);
        self.set(&format!("GIT_CONFIG_KEY_{index}"), key);
        self.set(&format!("GIT_CONFIG_VALUE_{index}"), value);
        self.set("GIT_CONFIG_COUNT", self.git_settings.to_string());
    }

    /// Two spellings of one name stop .NET from starting a process.
    fn change(&mut self, name: &str, change: Change) {
        self.changes
            .retain(|other, _| !other.eq_ignore_ascii_case(name));
        self.changes.insert(name.to_owned(), change);
    }

    /// Makes the changes.
    pub fn apply(&self, environment: &mut Environment) {
        for (name, change) in &self.changes {
            let value = match (change, environment.get(name)) {
                (Change::Prepend(first), Some(rest)) => [first, rest].join(OsStr::new(";")),
                (Change::Prepend(value) | Change::Set(value) | Change::Extend(value), _) => {
                    value.clone()
                }
            };
            environment.set(name, value);
        }
    }

    /// The changes as lines of `penfold plan`.
    pub fn steps(&self) -> impl Iterator<Item = String> {
        self.shown()
            .map(|(name, value)| format!("set {name}={value}"))
    }

    fn shown(&self) -> impl Iterator<Item = (&str, String)> {
        self.changes.iter().map(|(name, change)| {
            let value = match change {
                Change::Set(value) => value.display().to_string(),
                Change::Prepend(first) => format!("{};%{name}%", first.display()),
                Change::Extend(_) => format!("%{name}% and the workspace's cache"),
            };
            (name.as_str(), value)
        })
    }
}

impl Serialize for Variables {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.shown())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changes_build_on_the_callers_values_and_a_plan_shows_none_of_those() {
        let mut policy = Policy::default();
        policy.network.all = true;
        policy.environment = [("PATH", "callers"), ("GIT_CONFIG_COUNT", "2")]
            .into_iter()
            .collect();
        let mut variables = Variables::new(&policy, Backend::WindowsUnelevated);
        variables.prepend_to_path("a;b".as_ref());
        variables.apply(&mut policy.environment);
        for (name, value) in [
            ("PATH", r#""a;b";callers"#),
            ("GIT_CONFIG_COUNT", "3"),
            ("GIT_CONFIG_VALUE_2", "openssl"),
        ] {
            assert_eq!(policy.environment.get(name), Some(value.as_ref()));
        }
        assert!(
            !serde_json::to_string(&variables)
                .unwrap()
                .contains("callers")
        );
    }
}
