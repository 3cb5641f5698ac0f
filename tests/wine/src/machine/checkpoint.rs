//! Putting a machine back as it was, for tests that try many faults from one state.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::path::PathBuf;

use penfold_model::{Descriptor, Sid};

use super::{Account, Firewall, LocalGroup, Machine, Registry};

/// No test changes an executable and keeps its size, so one that has it is not read again.
const LARGE: usize = 1 << 18;

/// All of a machine's lasting state.
pub struct Checkpoint {
    /// A folder has no contents.
    files: BTreeMap<PathBuf, (Descriptor, Option<Vec<u8>>)>,
    accounts: BTreeMap<String, Account>,
    groups: BTreeMap<String, LocalGroup>,
    rights: BTreeMap<Sid, BTreeSet<String>>,
    registry: Registry,
    firewall: Firewall,
    objects: BTreeMap<String, Descriptor>,
    last_rid: u32,
}

impl Machine {
    /// Saves the state of an idle machine.
    pub fn checkpoint(&mut self) -> Checkpoint {
        let save = |(path, descriptor)| {
            let contents = fs::read(&path).ok();
            (path, (descriptor, contents))
        };
        Checkpoint {
            files: self.files.list().into_iter().map(save).collect(),
            accounts: self.accounts.clone(),
            groups: self.groups.clone(),
            rights: self.rights.clone(),
            registry: self.registry.clone(),
            firewall: self.firewall.clone(),
            objects: self.objects.clone(),
            last_rid: self.last_rid,
        }
    }

    /// Goes back to a checkpoint. Accounts then get the SIDs that they got the last time.
    pub fn restore(&mut self, saved: &Checkpoint) -> io::Result<()> {
        let present = self.files.list().into_keys().rev();
        for path in present.filter(|path| !saved.files.contains_key(path)) {
            fs::remove_file(&path).or_else(|_| fs::remove_dir(&path))?;
        }
        for (path, (descriptor, contents)) in &saved.files {
            let is_kept = |old: &Vec<u8>| match old.len() > LARGE {
                true => fs::metadata(path).is_ok_and(|now| now.len() == old.len() as u64),
                false => fs::read(path).is_ok_and(|now| now == *old),
            };
            match contents {
                None => fs::create_dir_all(path)?,
                Some(old) if !is_kept(old) => fs::write(path, old)?,
                Some(_) => {}
            }
            self.files.set(path, descriptor.clone());
        }
        self.accounts = saved.accounts.clone();
        self.groups = saved.groups.clone();
        self.rights = saved.rights.clone();
        self.registry = saved.registry.clone();
        self.firewall = saved.firewall.clone();
        self.objects = saved.objects.clone();
        self.last_rid = saved.last_rid;
        Ok(())
    }
}
