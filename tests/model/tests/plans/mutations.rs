//! The trials notice a damaged plan: each mutation must break the property that it attacks.

use penfold_model::trial::{self, Property};
use penfold_windows::plan::{Ace, Role, Sid, rights};

use crate::machine::{Confining, Machine, TIERS, Tier, identities};

const FILE_GENERIC_WRITE: u32 = 0x12_0116;

#[track_caller]
fn breaks(property: Property, backends: &[Tier], mutation: fn(&mut Confining)) {
    for &backend in backends {
        let is_noticed = |seed| {
            let mut machine = Machine::new(backend);
            machine.mutation = mutation;
            let verdict = trial::run(seed, &mut machine).unwrap();
            verdict.breaches.iter().any(|it| it.property == property)
        };
        assert!(
            (0..100).any(is_noticed),
            "{backend:?} still has {property:?}"
        );
    }
}

fn entries(plan: &mut Confining, role: Role) -> impl Iterator<Item = &mut Ace> {
    let edits = plan.edits.iter_mut().filter(move |edit| edit.role == role);
    edits.flat_map(|edit| &mut edit.aces)
}

fn drop_entries(plan: &mut Confining, is_dropped: impl Fn(&Ace) -> bool) {
    for edit in &mut plan.edits {
        edit.aces.retain(|ace| !is_dropped(ace));
    }
}

#[test]
fn each_bit_of_a_guard_is_needed() {
    fn without<const BIT: u32>(plan: &mut Confining) {
        entries(plan, Role::Guard).for_each(|ace| ace.mask &= !BIT);
    }
    for mutation in [
        without::<0x2>,
        without::<0x4>,
        without::<0x10>,
        without::<0x100>,
    ] {
        breaks(Property::ProtectContents, &TIERS, mutation);
    }
    breaks(
        Property::ProtectNames,
        &[Tier::Elevated],
        without::<{ rights::DELETE }>,
    );
}

#[test]
fn a_guard_that_is_not_inherited_protects_too_little() {
    breaks(Property::ProtectContents, &TIERS, |plan| {
        entries(plan, Role::Guard).for_each(|ace| ace.flags = 0);
    });
}

#[test]
fn a_guard_means_nothing_to_a_token_without_its_sid() {
    breaks(Property::ProtectContents, &TIERS, |plan| {
        plan.token.restricting.retain(|sid| !sid.is_guard());
    });
}

#[test]
fn denying_generic_write_to_a_group_stops_reads() {
    breaks(Property::Reads, &[Tier::Elevated], |plan| {
        entries(plan, Role::Guard)
            .for_each(|ace| (ace.sid, ace.mask) = (identities().group, FILE_GENERIC_WRITE));
    });
}

#[test]
fn the_folders_that_lead_to_a_guard_need_their_pins() {
    breaks(Property::ProtectNames, &[Tier::Elevated], |plan| {
        plan.edits.retain(|edit| edit.role != Role::Pin);
    });
}

#[test]
fn a_pin_needs_to_keep_its_own_acl() {
    breaks(Property::KeepAcls, &[Tier::Elevated], |plan| {
        drop_entries(plan, |ace| ace.is_deny() && ace.mask == rights::WRITE_DAC);
    });
}

#[test]
fn a_private_folder_needs_the_right_to_change_acls() {
    breaks(Property::Writes, &[Tier::Elevated], |plan| {
        drop_entries(plan, |ace| !ace.is_deny() && ace.mask == rights::WRITE_DAC);
    });
}

#[test]
fn a_root_needs_its_grant_to_be_inherited() {
    breaks(Property::Writes, &TIERS, |plan| {
        drop_entries(plan, |ace| {
            ace.sid.is_synthetic() && !ace.is_deny() && ace.flags != 0
        });
    });
}

#[test]
fn full_control_of_a_root_gives_its_acls_away() {
    breaks(Property::KeepAcls, &TIERS, |plan| {
        let grants = entries(plan, Role::Root).filter(|ace| !ace.is_deny());
        grants.for_each(|ace| ace.mask |= rights::WRITE_DAC);
    });
}

#[test]
fn a_wider_restricting_list_writes_outside() {
    breaks(Property::Write, &TIERS, |plan| {
        plan.token.restricting.push(Sid::USERS)
    });
    breaks(Property::Write, &[Tier::Unelevated], |plan| {
        plan.token.restricting.push(identities().user)
    });
    breaks(Property::Delete, &[Tier::Elevated], |plan| {
        plan.token.restricting.push(identities().group)
    });
}

#[test]
fn an_account_that_keeps_its_owners_rights_changes_acls() {
    breaks(Property::KeepAcls, &[Tier::Elevated], |plan| {
        drop_entries(plan, |ace| ace.sid == Sid::OWNER_RIGHTS);
    });
}

#[test]
fn the_user_needs_an_entry_to_keep_control() {
    breaks(Property::UserKeepsControl, &[Tier::Elevated], |plan| {
        drop_entries(plan, |ace| ace.sid == identities().user);
    });
}

#[test]
fn a_hidden_path_needs_its_denial() {
    breaks(Property::Hide, &[Tier::Elevated], |plan| {
        drop_entries(plan, |ace| ace.is_deny() && ace.mask == rights::FULL);
    });
}

#[test]
fn granting_what_is_there_already_cannot_be_undone() {
    breaks(Property::Undo, &TIERS, |plan| {
        let administrators =
            Ace::allow(Sid::ADMINISTRATORS, rights::FULL).with_flags(Ace::WHOLE_TREE);
        plan.edits
            .iter_mut()
            .for_each(|edit| edit.aces.push(administrators.clone()));
    });
}
