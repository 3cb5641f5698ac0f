//! Judging a change to a git config file.

mod harmless;
mod syntax;

use std::collections::HashSet;

use gix_object::bstr::ByteSlice;
pub use harmless::Context;
use penfold_policy::{GitDir, Policy};
use syntax::{Entry, is_plain};
pub use syntax::{parse, quoted, value};

/// Why a change to a config file may not land.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConfigRefusal {
    /// A key or a value is not on the list of harmless ones.
    #[error("the change to {0} is not known to be harmless")]
    Key(String),
    /// The text is not as git writes it.
    #[error("the new text is not as git writes it")]
    Syntax,
}

/// Accepts a new text for one of a git folder's config files if only harmless keys have changed.
pub fn check_config(
    policy: &Policy,
    git_dir: &GitDir,
    old: &[u8],
    new: &[u8],
) -> Result<(), ConfigRefusal> {
    let context = Context {
        policy,
        git_dir: &git_dir.path,
        worktree: git_dir.worktree.as_ref().unwrap_or(&git_dir.path),
        is_new: false,
    };
    check(&context, old, new)
}

pub fn check(context: &Context<'_>, old: &[u8], new: &[u8]) -> Result<(), ConfigRefusal> {
    if old == new {
        return Ok(());
    }
    // Two parsers may differ over odd syntax, so a command can add none.
    let old_lines: HashSet<&[u8]> = old.lines().collect();
    let is_acceptable = |line: &[u8]| old_lines.contains(line) || is_plain(line);
    let entries = parse(old).zip(parse(new));
    let (old, new) =
        (entries.filter(|_| new.lines().all(is_acceptable))).ok_or(ConfigRefusal::Syntax)?;

    let (in_old, in_new): (HashSet<_>, HashSet<_>) = (old.iter().collect(), new.iter().collect());
    let copied: HashSet<_> = old.iter().filter_map(Entry::apart_from_its_name).collect();
    let is_a_copy =
        |entry: &Entry| (entry.apart_from_its_name()).is_some_and(|it| copied.contains(&it));
    let mut added = new.iter().filter(|entry| !in_old.contains(entry));
    let mut removed = old.iter().filter(|entry| !in_new.contains(entry));
    let refused = (added.find(|entry| !is_a_copy(entry) && !context.may_add(entry, &new)))
        .or_else(|| removed.find(|entry| !context.may_remove(entry)));

    // The last value of a key wins, and an include counts where it stands.
    let is_fixed = |entry: &&Entry| !context.may_remove(entry);
    let (mut before, mut after) = (old.iter().filter(is_fixed), new.iter().filter(is_fixed));
    let moved = (before.find(|entry| after.next() != Some(entry))).or_else(|| after.next());
    match refused.or(moved.filter(|_| !context.is_new)) {
        Some(entry) => Err(ConfigRefusal::Key(entry.to_string())),
        None => Ok(()),
    }
}

/// A config that holds only the harmless entries of another.
pub fn harmless_part(context: &Context<'_>, text: &[u8]) -> Vec<u8> {
    let all = parse(text).unwrap_or_default();
    let harmless = all.iter().filter(|entry| context.may_add(entry, &all));
    let texts = harmless.map(Entry::to_text);
    let plain = texts.filter(|text| text.lines().count() == 2 && text.lines().all(is_plain));
    plain.flatten().collect()
}
