//! Answering the two calls of git's that a guard's mount would refuse with `EBUSY`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use penfold_core::backend::Findings;
use penfold_core::git::{ConfigRefusal, check_config};
use penfold_policy::{Access, Origin, Policy, locate};
use rustix::fs::{AtFlags, OFlags, unlinkat};
use rustix::io::Errno;

use crate::files::{open_exactly, open_exactly_at};
use crate::notify::{Call, Handler, Place};
use crate::placeholder;
use crate::seccomp::Notified;

/// The calls behind the C library's `rename` and `rmdir`, and no others: a notified call can fail
/// with `EINTR`, as seccomp_unotify(2) explains.
#[cfg(target_arch = "x86_64")]
mod number {
    use super::Place::{self, Named};

    pub const RENAME: (i64, [Place; 2]) = (libc::SYS_rename, [Named(0), Named(1)]);
    pub const RMDIR: (i64, Place, Option<(u32, u32)>) = (libc::SYS_rmdir, Named(0), None);
}

#[cfg(not(target_arch = "x86_64"))]
mod number {
    use super::Place::{self, At};

    const FOLDER: (u32, u32) = (2, libc::AT_REMOVEDIR.cast_unsigned());
    pub const RENAME: (i64, [Place; 2]) = (libc::SYS_renameat, [At(0), At(2)]);
    pub const RMDIR: (i64, Place, Option<(u32, u32)>) = (libc::SYS_unlinkat, At(0), Some(FOLDER));
}

const LARGEST_CONFIG: u64 = 16 << 20;
const MOST_REFUSALS: usize = 10;

pub fn notified() -> [Notified; 2] {
    let calls = [(number::RENAME.0, None), (number::RMDIR.0, number::RMDIR.2)];
    calls.map(|(number, only_if)| Notified { number, only_if })
}

pub struct GitCalls<'a> {
    policy: &'a Policy,
    refused: BTreeMap<PathBuf, Vec<ConfigRefusal>>,
}

impl Handler for GitCalls<'_> {
    fn answer(&mut self, call: &Call<'_>) -> Option<Result<i64, Errno>> {
        let [rename, rmdir] = notified().map(|it| it.applies_to(call.number, &call.arguments));
        if rename {
            let landed = self.land_config(call)?;
            Some(
                landed
                    .map(|()| 0)
                    .map_err(|it| Errno::from_io_error(&it).unwrap_or(Errno::IO)),
            )
        } else {
            (rmdir && self.git_removes_a_placeholder(call)?).then_some(Ok(0))
        }
    }

    fn finish(self: Box<Self>, findings: &mut Findings) {
        findings.staged.refused = self.refused;
    }
}

impl<'a> GitCalls<'a> {
    pub fn new(policy: &'a Policy) -> Self {
        let refused = BTreeMap::new();
        Self { policy, refused }
    }

    /// Git writes `config.lock` and renames it over `config`. The text is read once, so the one
    /// that is written is the one that was judged.
    fn land_config(&mut self, call: &Call<'_>) -> Option<io::Result<()>> {
        let [from, to] = number::RENAME.1;
        let is_a_config = |it: &PathBuf| it.ends_with("config") || it.ends_with("config.worktree");
        let path = resolved(&call.path(to).filter(is_a_config)?)?;
        let lock = path.with_added_extension("lock");
        let mut git_dirs = self.policy.open_git_dirs.iter();
        let git_dir = git_dirs.find(|it| Some(&*it.path) == path.parent())?;
        let rule = self.policy.rule_for(&path)?;
        let is_ours = (rule.origin, rule.access, rule.surrounding)
            == (Origin::GitControl, Access::Read, Access::Write);
        if !is_ours || resolved(&call.path(from)?)? != lock || !call.is_waiting() {
            return None;
        }
        let folder = open_exactly(&git_dir.path, OFlags::PATH).ok()?;
        let (name, lock) = (Path::new(path.file_name()?), Path::new(lock.file_name()?));
        let open = |name, flags| {
            open_exactly_at(
                folder.as_fd(),
                name,
                flags | OFlags::NONBLOCK | OFlags::NOCTTY,
            )
            .ok()
            .map(File::from)
        };
        let config = open(name, OFlags::RDWR)?;
        let (old, new) = (read(&config)?, read(&open(lock, OFlags::RDONLY)?)?);
        if let Err(refusal) = check_config(self.policy, git_dir, &old, &new) {
            let refusals = self.refused.entry(path).or_default();
            let is_news = refusals.len() < MOST_REFUSALS && !refusals.contains(&refusal);
            refusals.extend(is_news.then_some(refusal));
            return None;
        }
        let written = overwrite(&config, &old, &new);
        Some(written.and_then(|()| Ok(unlinkat(&folder, lock, AtFlags::empty())?)))
    }

    /// `git clean -x` and `git stash -a` remove every empty folder, and fail if one stays.
    fn git_removes_a_placeholder(&self, call: &Call<'_>) -> Option<bool> {
        let path = resolved(&call.path(number::RMDIR.1)?)?;
        if !placeholder::is_at_path(&path) {
            return None;
        }
        let mut guards = self
            .policy
            .boundaries()
            .filter(|it| it.placeholder.is_some());
        let guard = guards.find(|rule| rule.path.starts_with(&path))?;
        let caller = PathBuf::from(format!("/proc/{}", call.thread));
        let in_view = caller.join("root").join(guard.path.strip_prefix("/").ok()?);
        Some(
            fs::read(caller.join("comm")).ok()? == b"git\n"
                && in_view.read_dir().ok()?.next().is_none(),
        )
    }
}

/// A path with the links before its last name followed. In the roots they are the same on the host.
fn resolved(path: &Path) -> Option<PathBuf> {
    Some(locate(path.parent()?).ok()?.path.join(path.file_name()?))
}

fn read(file: &File) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    file.metadata().ok().filter(fs::Metadata::is_file)?;
    let length = file.take(LARGEST_CONFIG).read_to_end(&mut bytes).ok()?;
    ((length as u64) < LARGEST_CONFIG).then_some(bytes)
}

/// Writes the same inode, because a rename would take the guard's mount off the name in every run;
/// see mount_namespaces(7). Blank lines first make the room, and then cover the old text's end, so a
/// full disk or a kill between the steps leaves one whole text.
fn overwrite(config: &File, old: &[u8], new: &[u8]) -> io::Result<()> {
    if old == new {
        return Ok(());
    }
    let blank_lines = vec![b'\n'; old.len().abs_diff(new.len())];
    if new.len() > old.len() {
        config.write_all_at(&blank_lines, old.len() as u64)?;
        return config.write_all_at(new, 0);
    }
    config.write_all_at(&[new, &blank_lines].concat(), 0)?;
    config.set_len(new.len() as u64)
}
