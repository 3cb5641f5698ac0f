//! Whether the user's own history holds a file.
//!
//! A commit belongs to the side whose ref reached it first. A commit of the user's vouches for the
//! files that it introduces, and one from before any run for all its files. So a file that a run
//! committed stays the run's when the user commits on top.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};

use gix_hash::ObjectId;
use gix_object::bstr::BString;

use super::objects::{Commit, Objects};
use super::record::{Claim, Side, Subject};
use super::version::Version;

/// A path, and a file there or its absence.
pub type State = (BString, Option<Version>);

/// For each question, whether the user has had any one of its states.
pub fn held_by_user(
    objects: &mut Objects,
    claims: &HashMap<Subject, Claim>,
    questions: &[Vec<State>],
) -> Vec<bool> {
    let claim_on = |(path, version): &State| claims.get(&((*version)?.id, Some(path.clone())));
    let was_on_disk = |state: &State| claim_on(state).is_some_and(|it| it.1 == Side::User);
    let is_open = |number: &usize| !questions[*number].iter().any(was_on_disk);
    let mut open: HashSet<usize> = (0..questions.len()).filter(is_open).collect();

    let of_runs = claims.values().filter(|claim| claim.1 == Side::Run);
    let first_of_a_run = of_runs.min().copied().unwrap_or((usize::MAX, Side::Run));
    let mut walk = Walk::default();
    for ((id, path), claim) in claims {
        if path.is_none() && !open.is_empty() {
            walk.reach(objects, *id, *claim);
        }
    }
    while let Some((commit, claim)) = walk.next().filter(|_| !open.is_empty()) {
        let reach = |parent: &ObjectId| walk.reach(objects, *parent, claim);
        let parents: Vec<Option<ObjectId>> = commit.parents.iter().map(reach).collect();
        let mut vouches = |state @ (path, version): &State| {
            let differs = |objects: &mut Objects, tree: Option<ObjectId>| {
                let there = tree.and_then(|tree| objects.file(tree, path));
                there.is_some_and(|there| there != *version)
            };
            claim.1 == Side::User
                && claim_on(state).is_none_or(|staged_by_a_run| claim < *staged_by_a_run)
                && objects.file(commit.tree, path) == Some(*version)
                && (claim < first_of_a_run || parents.iter().all(|tree| differs(objects, *tree)))
        };
        open.retain(|number| !questions[*number].iter().any(&mut vouches));
    }
    (0..questions.len())
        .map(|number| !open.contains(&number))
        .collect()
}

/// Visits commits from the newest on, so that each has heard from its children before its turn.
#[derive(Default)]
struct Walk {
    /// The earliest claim that has reached each commit, and its tree.
    reached: HashMap<ObjectId, (Claim, ObjectId)>,
    waiting: HashMap<ObjectId, Commit>,
    turns: BinaryHeap<(i64, Reverse<Claim>, ObjectId)>,
}

impl Walk {
    /// Returns the commit's tree.
    fn reach(&mut self, objects: &mut Objects, id: ObjectId, claim: Claim) -> Option<ObjectId> {
        let earlier = |walk: &Self, id| walk.reached.get(&id).filter(|it| it.0 <= claim).copied();
        if let Some((_, tree)) = earlier(self, id) {
            return Some(tree);
        }
        let commit = objects.commit(id)?;
        let tree = commit.tree;
        // The id may have been a tag's.
        if earlier(self, commit.id).is_none() {
            self.reached.insert(commit.id, (claim, tree));
            self.turns.push((commit.time, Reverse(claim), commit.id));
            self.waiting.insert(commit.id, commit);
        }
        Some(tree)
    }

    fn next(&mut self) -> Option<(Commit, Claim)> {
        loop {
            let (_, Reverse(claim), id) = self.turns.pop()?;
            if let Some(commit) = self.waiting.remove(&id) {
                return Some((commit, claim));
            }
        }
    }
}
