//! Landing a harmless change to one of git's config files.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use penfold_core::git::{ConfigRefusal, check_config};
use penfold_policy::{Access, Origin, Policy};
use rustix::fs::{AtFlags, OFlags, unlinkat};

use crate::files::{open_exactly, open_exactly_at};

const LARGEST_CONFIG: u64 = 16 << 20;
const MOST_REFUSALS: usize = 10;

pub type Refusals = BTreeMap<PathBuf, Vec<ConfigRefusal>>;

/// Stands in for git's rename of `config.lock` over `config`, or leaves that to the kernel. The
/// text is read once, so the one that is written is the one that was judged.
pub fn land(
    policy: &Policy,
    lock: &Path,
    path: &Path,
    refused: &mut Refusals,
) -> Option<io::Result<()>> {
    let mut git_dirs = policy.open_git_dirs.iter();
    let git_dir = git_dirs.find(|it| Some(&*it.path) == path.parent())?;
    let rule = policy.rule_for(path)?;
    let is_guarded_by_default = (rule.origin, rule.access, rule.surrounding)
        == (Origin::GitControl, Access::Read, Access::Write);
    if !is_guarded_by_default || lock != path.with_added_extension("lock") {
        return None;
    }
    let folder = open_exactly(&git_dir.path, OFlags::PATH).ok()?;
    let (name, lock) = (Path::new(path.file_name()?), Path::new(lock.file_name()?));
    let open = |name, flags| {
        let flags = flags | OFlags::NONBLOCK | OFlags::NOCTTY;
        let opened = open_exactly_at(folder.as_fd(), name, flags);
        opened.ok().map(File::from)
    };
    let config = open(name, OFlags::RDWR)?;
    let (old, new) = (read(&config)?, read(&open(lock, OFlags::RDONLY)?)?);
    if let Err(refusal) = check_config(policy, git_dir, &old, &new) {
        let refusals = refused.entry(path.to_owned()).or_default();
        let is_news = refusals.len() < MOST_REFUSALS && !refusals.contains(&refusal);
        refusals.extend(is_news.then_some(refusal));
        return None;
    }
    let written = overwrite(&config, &old, &new);
    Some(written.and_then(|()| Ok(unlinkat(&folder, lock, AtFlags::empty())?)))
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
