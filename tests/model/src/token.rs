//! Access tokens.

use std::collections::BTreeMap;

use crate::{Ace, Descriptor, Sid};

/// The privileges that take part in a check, by the numbers of their LUIDs.
pub mod privilege {
    /// `SeTakeOwnershipPrivilege`
    pub const TAKE_OWNERSHIP: u32 = 9;
    /// `SeBackupPrivilege`
    pub const BACKUP: u32 = 17;
    /// `SeRestorePrivilege`
    pub const RESTORE: u32 = 18;
    /// `SeDebugPrivilege`
    pub const DEBUG: u32 = 20;
    /// `SeChangeNotifyPrivilege`, without which every folder of a path is checked.
    pub const CHANGE_NOTIFY: u32 = 23;
}

/// A SID in a token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Group {
    /// The SID.
    pub sid: Sid,
    /// Whether only denials match it.
    pub deny_only: bool,
}

/// The second set of SIDs of a restricted token.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Restriction {
    /// The restricting SIDs.
    pub sids: Vec<Sid>,
    /// Whether they are asked about writes only.
    pub writes_only: bool,
}

/// Who a process is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Token {
    /// The account.
    pub user: Group,
    /// Its groups, the logon SID among them.
    pub groups: Vec<Group>,
    /// The restricting SIDs, if there are any.
    pub restriction: Option<Restriction>,
    /// Each [`privilege`] held, and whether it is enabled.
    pub privileges: BTreeMap<u32, bool>,
    /// The owner of what the process creates.
    pub owner: Sid,
    /// The DACL of what it creates where nothing is inherited.
    pub default_dacl: Vec<Ace>,
    /// The last part of the integrity label's SID.
    pub integrity: u32,
}

impl Token {
    /// The integrity level of an ordinary process.
    pub const MEDIUM: u32 = 0x2000;
    /// The integrity level of an elevated process.
    pub const HIGH: u32 = 0x3000;

    /// The user and the groups.
    pub fn members(&self) -> impl Iterator<Item = &Group> {
        [&self.user].into_iter().chain(&self.groups)
    }

    /// Whether the token holds a SID that can give it rights.
    pub fn is_member(&self, sid: Sid) -> bool {
        (self.members()).any(|group| group.sid == sid && !group.deny_only)
    }

    /// Whether a [`privilege`] is held and enabled.
    pub fn has_enabled(&self, privilege: u32) -> bool {
        self.privileges.get(&privilege) == Some(&true)
    }

    /// The logon SIDs.
    pub fn logon_sids(&self) -> impl Iterator<Item = Sid> {
        (self.groups.iter().map(|group| group.sid)).filter(Sid::is_logon)
    }

    /// The restricting SIDs.
    pub fn restricting_sids(&self) -> &[Sid] {
        (self.restriction.as_ref()).map_or(&[], |restriction| &restriction.sids)
    }

    /// The descriptor of a process, or any object that inherits nothing, made with this token.
    pub fn default_descriptor(&self) -> Descriptor {
        Descriptor {
            owner: Some(self.owner),
            group: Some(self.user.sid),
            dacl: Some(self.default_dacl.clone()),
            ..Descriptor::default()
        }
    }

    /// Makes these SIDs deny-only, where the token holds them.
    pub fn disable(&mut self, sids: &[Sid]) {
        for group in [&mut self.user].into_iter().chain(&mut self.groups) {
            group.deny_only |= sids.contains(&group.sid);
        }
        if !self.is_member(self.owner) {
            self.owner = self.user.sid;
        }
    }

    /// Does what `DISABLE_MAX_PRIVILEGE` does.
    pub fn drop_privileges(&mut self) {
        (self.privileges).retain(|held, _| *held == privilege::CHANGE_NOTIFY);
    }

    /// Adds restricting SIDs. A token that has some keeps those that are in both lists.
    pub fn restrict(&mut self, sids: &[Sid], writes_only: bool) {
        match &mut self.restriction {
            _ if sids.is_empty() => {}
            Some(earlier) => earlier.sids.retain(|sid| sids.contains(sid)),
            none => {
                let sids = sids.to_vec();
                *none = Some(Restriction { sids, writes_only });
            }
        }
    }
}
