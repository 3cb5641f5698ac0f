//! Guarding the protected and hidden names: at the start, and again whenever the host replaces one.

use std::ffi::CStr;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::os::fd::{AsFd, OwnedFd};

use penfold_policy::{Object, Placeholder};
use rustix::fs::{self, CWD, FileType, FlockOperation, Mode, OFlags};
use rustix::io::{Errno, Result};

use super::blueprint::{Action, Mounts, Operation};
use super::graveyard::Graveyard;
use super::mounts::{self, Mounter, file_type, in_view};
use super::{Failure, Step};
use crate::placeholder::{self, Held};
use crate::sys;

/// Where nothing can be made, or reached, the command cannot make or reach anything either.
const OUT_OF_REACH: [Errno; 3] = [Errno::ROFS, Errno::ACCESS, Errno::PERM];
/// What a path answers while the host is changing it.
const IN_FLUX: [Errno; 5] = [
    Errno::NOENT,
    Errno::NOTDIR,
    Errno::LOOP,
    Errno::INVAL,
    Errno::STALE,
];

/// The descriptors in here are the supervisor's, and the launcher frees the memory.
pub struct State {
    slots: Vec<ManuallyDrop<Slot>>,
    watches: Vec<ManuallyDrop<Option<OwnedFd>>>,
}

#[derive(Default)]
struct Slot {
    held: Option<Held>,
    is_missing: bool,
    /// Whether the command sees a folder that git ignores, in place of the empty placeholder.
    is_disguised: bool,
}

impl State {
    pub fn new(plan: Option<&Mounts>) -> Self {
        let (operations, watched) =
            plan.map_or((0, 0), |plan| (plan.operations.len(), plan.watched.len()));
        Self {
            slots: (0..operations).map(|_| ManuallyDrop::default()).collect(),
            watches: (0..watched).map(|_| ManuallyDrop::default()).collect(),
        }
    }
}

pub struct Guards<'a> {
    mounter: &'a Mounter<'a>,
    plan: &'a Mounts,
    state: &'a mut State,
}

impl<'a> Guards<'a> {
    pub fn new(mounter: &'a Mounter<'a>, plan: &'a Mounts, state: &'a mut State) -> Self {
        Self {
            mounter,
            plan,
            state,
        }
    }

    pub fn mount_all(&mut self) -> std::result::Result<(), Failure> {
        share_lease(&self.plan.lease_file).map_err(Step::Process.failed())?;
        self.mounter.fill_scratch(self.plan)?;
        let plan = self.plan;
        (0..plan.operations.len()).try_for_each(|index| self.mount_at_start(index))?;
        for (index, folder) in plan.pinned.iter().enumerate() {
            // Root's survey sees into other users' folders, which the command cannot enter.
            tolerate(mounts::pin(folder), &[Errno::NOENT, Errno::ACCESS])
                .map_err(Step::Pin.failed_at(index))?;
        }
        Ok(())
    }

    /// The cover of an entry of `/proc` hides what the policy has mounted below that entry.
    pub fn mount_again_in_proc(&mut self) -> std::result::Result<(), Failure> {
        let operations = self.plan.operations.iter().enumerate();
        let mut in_proc = operations.filter(|(_, it)| is_above(c"/proc", &it.path));
        in_proc.try_for_each(|(index, _)| self.mount_at_start(index))
    }

    fn mount_at_start(&mut self, index: usize) -> std::result::Result<(), Failure> {
        let operation = &self.plan.operations[index];
        let needs_no_object =
            matches!(operation.action, Action::Hide { .. }) && operation.placeholder.is_none();
        let was_absent = needs_no_object && operation.object == Object::Absent;
        // If it appears from now on, `renew` guards it.
        if was_absent && !self.plan.is_survey_old {
            return Ok(());
        }
        // A root may be another run's placeholder, which must not be removed from under this one.
        let is_a_root = matches!(operation.action, Action::Write { id: Some(_), .. });
        if is_a_root || (operation.action.is_a_guard() && !needs_no_object) {
            self.hold_at_start(index, operation.placeholder)
                .map_err(Step::Placeholder.failed_at(index))?;
        }
        let harmless = if was_absent { &IN_FLUX[..] } else { &[] };
        tolerate(self.apply(index, true), harmless).map_err(|errno| match errno {
            Errno::STALE | Errno::LOOP => Step::Identity.failed_at(index)(errno),
            _ => Step::Mount.failed_at(index)(errno),
        })
    }

    pub fn mounter(&self) -> &'a Mounter<'a> {
        self.mounter
    }

    fn hold_at_start(&mut self, index: usize, kind: Option<Placeholder>) -> Result<()> {
        const ATTEMPTS: usize = 20;
        let plan = self.plan;
        let path = plan.operations[index].path.as_c_str();
        if let Some(spare) = &plan.operations[index].spare {
            let _made_anew = placeholder::take_out(spare, path);
        }
        let mut held = placeholder::hold(path, kind, &plan.draft_name);
        // The folders leading to it are absent too, or another run has just removed them.
        for _ in 0..ATTEMPTS {
            if !matches!(held, Err(Errno::NOENT)) {
                break;
            }
            let mut leading = plan.pinned.iter().filter(|folder| is_above(folder, path));
            held = leading
                .try_for_each(|folder| placeholder::make(folder, Placeholder::Folder, c""))
                .and_then(|()| placeholder::hold(path, kind, &plan.draft_name));
        }
        tolerate(
            held.map(|held| self.state.slots[index].held = held),
            &OUT_OF_REACH,
        )
    }

    fn apply(&mut self, index: usize, is_at_start: bool) -> Result<()> {
        let (operation, slot) = (&self.plan.operations[index], &mut self.state.slots[index]);
        let guard = match &operation.action {
            Action::Done => return Ok(()),
            Action::Show => return self.mounter.show(operation),
            Action::Write { source, id } => return self.mounter.write(operation, source, *id),
            guard => guard,
        };
        let target = match mounts::open(in_view(&operation.path)) {
            Err(Errno::NOENT | Errno::ACCESS) => return Ok(()),
            other => other?,
        };
        let kind = file_type(&fs::fstat(&target)?);
        // Guarding the link would leave its target open.
        if is_at_start && kind == FileType::Symlink && operation.object != Object::Link {
            return Err(Errno::STALE);
        }
        // `git clean` and `git stash -u` fail on an empty folder that they cannot remove.
        slot.is_disguised = matches!(
            guard,
            Action::Protect {
                is_seen_by_git: true
            }
        ) && slot.held.as_ref().is_some_and(Held::is_an_empty_folder);
        let cover = match guard {
            Action::Hide { folder_mask, .. } if kind == FileType::Directory => {
                Some(folder_mask.as_c_str())
            }
            Action::Hide { file_mask, .. } => Some(*file_mask),
            _ => slot.is_disguised.then_some(c"ignored"),
        };
        match cover {
            Some(mask) => self.mounter.scratch.cover(target.as_fd(), mask),
            None => mounts::bind_read_only(target.as_fd(), target.as_fd()),
        }
    }

    /// Asks for one `SIGIO` at the next change in any folder that holds a guarded name.
    pub fn listen_for_changes(&mut self) {
        for (watch, folder) in self.state.watches.iter_mut().zip(&self.plan.watched) {
            let folder =
                placeholder::open_exactly(CWD, folder, OFlags::RDONLY | OFlags::DIRECTORY).ok();
            **watch = folder.filter(|folder| sys::signal::notify_on_change(folder.as_fd()).is_ok());
        }
    }

    /// Guards whatever is now under each name. Returns whether a placeholder is due: it is made only
    /// when `makes_placeholders`, so that a host that removes a name to replace it finds it free.
    pub fn renew(&mut self, makes_placeholders: bool) -> std::result::Result<bool, Failure> {
        let plan = self.plan;
        let mut is_due = false;
        for (index, operation) in plan.operations.iter().enumerate() {
            if !operation.action.is_a_guard() {
                continue;
            }
            let placeholder = operation.placeholder;
            let was_missing = std::mem::take(&mut self.state.slots[index].is_missing);
            match mounts::is_mount_point(in_view(&operation.path)) {
                Ok(false) => {}
                Ok(true) => {
                    self.show_if_filled(index)?;
                    continue;
                }
                Err(Errno::NOENT) if placeholder.is_some() && was_missing && makes_placeholders => {
                }
                Err(Errno::NOENT) if placeholder.is_some() => {
                    self.state.slots[index].is_missing = true;
                    is_due = true;
                    continue;
                }
                _ => continue,
            }
            self.guard_again(index, operation, placeholder)?;
        }
        for (index, folder) in plan.pinned.iter().enumerate() {
            if mounts::is_mount_point(folder) == Ok(false) {
                tolerate(mounts::pin(folder), &IN_FLUX).map_err(Step::Pin.failed_at(index))?;
            }
        }
        Ok(is_due)
    }

    fn guard_again(
        &mut self,
        index: usize,
        operation: &Operation,
        kind: Option<Placeholder>,
    ) -> std::result::Result<(), Failure> {
        let held = placeholder::hold(&operation.path, kind, &self.plan.draft_name);
        self.state.slots[index].held = held.ok().flatten();
        self.apply_again(index..operation.end)
    }

    /// What the host puts into a placeholder must show, or a commit inside would record it as deleted.
    fn show_if_filled(&mut self, index: usize) -> std::result::Result<(), Failure> {
        let (operation, slot) = (&self.plan.operations[index], &mut self.state.slots[index]);
        if !slot.is_disguised || slot.held.as_ref().is_none_or(Held::is_an_empty_folder) {
            return Ok(());
        }
        slot.is_disguised = false;
        tolerate(self.mounter.show(operation), &IN_FLUX).map_err(Step::Mount.failed_at(index))?;
        self.apply_again(index + 1..operation.end)
    }

    fn apply_again(&mut self, mut operations: Range<usize>) -> std::result::Result<(), Failure> {
        operations.try_for_each(|each| {
            tolerate(self.apply(each, false), &IN_FLUX).map_err(Step::Mount.failed_at(each))
        })
    }

    /// Removes the placeholders that no other run holds. Every process of the run must have ended, and
    /// this one must have left its mounts.
    pub fn remove_placeholders(self, graveyard: &mut Graveyard) {
        let plan = self.plan;
        let mut has_removed = false;
        for (slot, operation) in self.state.slots.iter_mut().zip(&plan.operations).rev() {
            if let Some(held) = slot.held.take().filter(Held::is_last) {
                has_removed = true;
                if !operation
                    .spare
                    .as_ref()
                    .is_some_and(|spare| held.put_away(&operation.path, spare))
                {
                    held.remove(&operation.path);
                    graveyard.add(held.as_fd());
                }
            }
        }
        for folder in plan.pinned.iter().rev().filter(|_| has_removed) {
            placeholder::remove_if_abandoned(folder);
        }
    }
}

/// Holds the launcher's lease until this process ends. Otherwise `forget` could follow a killed
/// launcher at once, find the placeholders still held, and drop the record of them.
fn share_lease(file: &CStr) -> Result<()> {
    let lease = fs::open(file, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?;
    fs::flock(&lease, FlockOperation::NonBlockingLockShared)?;
    std::mem::forget(lease);
    Ok(())
}

fn is_above(folder: &CStr, path: &CStr) -> bool {
    path.to_bytes()
        .strip_prefix(folder.to_bytes())
        .is_some_and(|rest| rest.starts_with(b"/"))
}

fn tolerate(result: Result<()>, harmless: &[Errno]) -> Result<()> {
    result.or_else(|errno| {
        if harmless.contains(&errno) {
            Ok(())
        } else {
            Err(errno)
        }
    })
}
