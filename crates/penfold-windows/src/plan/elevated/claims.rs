//! What this backend says that it stops: its guarantees, and its answers to `why`.

use std::path::Path;

use penfold_policy::{
    Action, Destination, Error, Grant, Guarantees, Level, Policy, Question, Rule, Verdict, locate,
    paths,
};

use super::disk::ORDINARY_GROUPS;
use super::reads::Profile;
use super::{Disk, Elevated, ObjectInfo, Record};
use crate::plan::Edit;

/// Reads are not checked against the restricting SIDs, so no entry can tell one run's from another's.
pub(super) const SHARED_STATE: &str = "the temp and caches of other workspaces that have used \
    windows-elevated are readable, since Windows checks a read against the account alone, which \
    runs share";

pub(super) fn guarantees(policy: &Policy, record: &Record) -> Guarantees {
    let open = "folders open to Everyone that the scan has not closed, FAT and exFAT volumes, and \
        what the sandbox account owns or is granted by name, such as its own profile and registry";
    let moved = "a file that you moved out of a root with its ACL, and a folder that a command \
        opened to Everyone while it had that root";
    let leaks = "system DNS, SMB, and sockets made under a switched token are not filtered";
    let services = match policy.network.all {
        true => "every loopback port".to_owned(),
        false => record.loopback.describe(),
    };
    let host = format!(
        "{services}, named pipes open to Everyone, and other runs of the same account can be reached"
    );
    Guarantees {
        write: Level::with_gaps([open, moved]),
        delete: Level::with_gaps([
            open,
            moved,
            "what lies in a folder that gives Users full control",
        ]),
        protect: Level::with_gaps(policy.git_write.then_some(Guarantees::GIT_WRITE_GAP)),
        hide: Level::with_gaps(hiding_gap(policy).as_deref()),
        network: Level::with_gaps((!policy.network.all).then_some(leaks)),
        host: Level::with_gaps([host.as_str()]),
        lifetime: Level::Enforced,
    }
}

/// Whether a path is the temp folder or the caches of another workspace, or lies in one.
fn is_in_anothers_roots(policy: &Policy, path: &Path) -> bool {
    let own = &policy.store;
    let is_a_root_of = |kept: &Path| {
        let mut roots = [own.temp(), own.caches()].into_iter();
        roots.any(|root| (root.file_name()).is_some_and(|it| paths::contains(&kept.join(it), path)))
    };
    (path.ancestors()).any(|up| is_anothers_store(policy, up) && is_a_root_of(up))
}

fn is_anothers_store(policy: &Policy, path: &Path) -> bool {
    let own = policy.store.folder();
    let parents = path.parent().zip(own.parent());
    parents.is_some_and(|(one, other)| paths::same(one, other)) && !paths::same(path, own)
}

/// Other workspaces' temp and caches are no hidden paths in this backend, and cannot be made so.
fn hiding_gap(policy: &Policy) -> Option<String> {
    let all = policy.store.folder().parent()?;
    let asks_for_it = |rule: &&Rule| {
        (rule.origin.is_explicit() && rule.action == Action::Hide)
            && (paths::contains(&rule.path, all)
                || is_anothers_store(policy, &rule.path)
                || is_in_anothers_roots(policy, &rule.path))
    };
    let rule = policy.rules.iter().find(asks_for_it)?;
    Some(format!("in {}, {SHARED_STATE}", rule.path.display()))
}

impl Elevated {
    /// The policy's answer, corrected to what this backend really does.
    pub fn why(
        &self,
        policy: &Policy,
        question: &Question,
        disk: &impl Disk,
    ) -> Result<Verdict, Error> {
        let mut verdict = policy.why(question)?;
        match question {
            Question::Read(path) => {
                return Ok(self.why_read(policy, &locate(path)?.path, verdict, disk));
            }
            Question::Connect(to) if to.host.is_loopback() && !verdict.allowed => {
                return Ok(self.why_loopback(to, verdict));
            }
            Question::ConnectSocket(_) => {
                let reason = "a Unix socket takes write access to its file, which only a writable root gives";
                verdict = Verdict::deny(reason, []);
            }
            _ => {}
        }
        Ok(verdict)
    }

    fn why_read(
        &self,
        policy: &Policy,
        path: &Path,
        mut verdict: Verdict,
        disk: &impl Disk,
    ) -> Verdict {
        let profile = Profile::new(&policy.home, &self.closed);
        let is_named = policy.rule_for(path).is_some() || paths::contains(&policy.workspace, path);
        let is_shared = |seen: ObjectInfo| seen.is_readable_by(&[self.identities.group]);
        let nearest = || path.ancestors().find_map(|up| disk.look(up));
        if !verdict.allowed
            && is_in_anothers_roots(policy, path)
            && nearest().is_some_and(is_shared)
        {
            Verdict::allow(SHARED_STATE)
        } else if !verdict.allowed {
            if self
                .closed
                .iter()
                .any(|closed| paths::contains(closed, path))
            {
                verdict.allow_with.clear();
            }
            verdict
        } else if disk
            .look(path)
            .is_some_and(|seen| seen.is_hidden(&self.identities))
        {
            Verdict::deny(
                "an earlier run hid it, which binds every run until `penfold forget`",
                [],
            )
        } else if profile.is_hive(path) {
            Verdict::deny(
                "a registry hive is never granted to the sandbox accounts",
                [],
            )
        } else if !is_named && path.ancestors().any(|up| profile.is_passed_over(up)) {
            let reason = "your temp folder, OneDrive and the data of Store apps are granted to the sandbox accounts only by name";
            Verdict::deny(reason, [Grant::Read(path.to_owned())])
        } else if !is_named && self.is_out_of_reach(policy, path, disk) {
            let reason = "its ACL does not admit the sandbox accounts, and outside your profile they are let in only by name";
            Verdict::deny(reason, [Grant::Read(path.to_owned())])
        } else {
            verdict
        }
    }

    /// Whether the accounts cannot read a path, and neither this run nor the background will let them.
    fn is_out_of_reach(&self, policy: &Policy, path: &Path, disk: &impl Disk) -> bool {
        let who = &self.identities;
        let sids = [
            &ORDINARY_GROUPS[..],
            &[who.group, who.account(self.account)],
        ]
        .concat();
        let opens_it = |edit: &Edit| {
            paths::same(&edit.path, path)
                || (edit.is_inherited() && paths::contains(&edit.path, path))
        };
        !paths::contains(&policy.home, path)
            && !self.reads.iter().any(opens_it)
            && (disk.look(path)).is_some_and(|seen| !seen.is_readable_by(&sids))
    }

    fn why_loopback(&self, to: &Destination, verdict: Verdict) -> Verdict {
        let open = self.loopback.describe();
        if self.loopback.opens(to.port) {
            Verdict::allow(format!(
                "windows-elevated leaves {open} open, despite the rule ({})",
                verdict.reason
            ))
        } else {
            let reason = format!(
                "the network filters leave only {open} open; `penfold setup --loopback all` opens more"
            );
            Verdict::deny(reason, [Grant::Net])
        }
    }
}
