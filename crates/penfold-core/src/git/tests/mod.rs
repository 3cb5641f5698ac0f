//! Real git in scratch repositories. The scripts run unconfined, and stand for a command.

mod config;
mod disarming;
mod landing;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use penfold_policy::{Environment, Host, Policy, Request, Survey};
use tempfile::TempDir;

use super::{Audit, Conclusion, Staged};
use crate::state::Lease;

/// A repository `ws` with one commit, a second one `lib`, and a scratch home.
struct Fixture {
    _folder: TempDir,
    root: PathBuf,
    workspace: PathBuf,
}

impl Fixture {
    fn new(script: &str) -> Self {
        let folder = TempDir::with_prefix("it's=").unwrap();
        let root = folder.path().canonicalize().unwrap();
        for name in ["home", "ws", "lib"] {
            fs::create_dir(root.join(name)).unwrap();
        }
        let settings = "[user]\nname = T\nemail = t@example.test\n[init]\ndefaultBranch = main\n\
            [protocol \"file\"]\nallow = always\n[maintenance]\nauto = false\n";
        fs::write(root.join("home/.gitconfig"), settings).unwrap();
        let fixture = Self {
            _folder: folder,
            workspace: root.join("ws"),
            root,
        };
        fixture.sh("for d in ../lib ../ws; do cd $d; git init -q; echo 1 >file; git add .; git commit -qm one; done");
        fixture.sh(script);
        fixture
    }

    fn environment(&self) -> Environment {
        let path = std::env::var_os("PATH").unwrap();
        [("HOME", self.root.join("home").into()), ("PATH", path)]
            .into_iter()
            .collect()
    }

    /// Runs a script at the top of `ws`, and returns its output.
    #[track_caller]
    fn sh(&self, script: &str) -> String {
        let mut command = Command::new("sh");
        command
            .args(["-ec", script])
            .current_dir(self.root.join("ws"));
        let done = command
            .env_clear()
            .envs(self.environment().iter())
            .output()
            .unwrap();
        assert!(done.status.success(), "{script}: {done:?}");
        String::from_utf8(done.stdout).unwrap().trim().to_owned()
    }

    fn policy(&self) -> Policy {
        let mut host = Host::current().unwrap();
        host.home = self.root.join("home");
        host.current_dir = Some(self.workspace.clone());
        host.environment = self.environment();
        let mut request = Request::default();
        request.flags.git_write = Some(true);
        Policy::resolve(Survey::take(&host, &request).unwrap()).unwrap()
    }

    fn start(&self) -> (Policy, Lease, Audit) {
        let policy = self.policy();
        let lease = Lease::shared(&policy.store).unwrap();
        let audit = Audit::before(&policy).unwrap();
        (policy, lease, audit)
    }

    #[track_caller]
    fn run(&self, script: &str) -> Conclusion {
        let (policy, _lease, audit) = self.start();
        self.sh(script);
        audit.after(&policy, Staged::default())
    }
}

impl Conclusion {
    #[track_caller]
    fn is_silent(&self) {
        assert!(!self.is_failure && self.notices.is_empty(), "{self:?}");
    }

    #[track_caller]
    fn fails_naming(&self, text: &str) {
        let is_named = self.notices.iter().any(|line| line.contains(text));
        assert!(self.is_failure && is_named, "{text}: {self:?}");
    }
}
