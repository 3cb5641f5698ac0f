//! The access check (MS-DTYP 2.5.3.2), made twice for a restricted token.

use crate::rights::{Mapping, READ_CONTROL, WRITE_DAC, WRITE_OWNER};
use crate::{Descriptor, Effect, Group, Sid, Token, flags, privilege};

impl Token {
    /// Every right that this token can get on an object.
    pub fn granted(&self, descriptor: &Descriptor, mapping: Mapping) -> u32 {
        let mut granted = pass(descriptor, mapping, |sid, effect| {
            let counts = |group: &Group| effect == Effect::Deny || !group.deny_only;
            (self.members()).any(|group| group.sid == sid && counts(group))
        });
        if let Some(restriction) = &self.restriction {
            let second = pass(descriptor, mapping, |sid, _| {
                restriction.sids.contains(&sid)
            });
            let checked_once = match restriction.writes_only {
                true => !mapping.checked_twice(),
                false => 0,
            };
            granted &= second | checked_once;
        }
        if self.has_enabled(privilege::TAKE_OWNERSHIP) {
            granted |= WRITE_OWNER;
        }
        granted
    }

    /// Whether this token gets all of the wanted rights on an object.
    pub fn gets(&self, wanted: u32, descriptor: &Descriptor, mapping: Mapping) -> bool {
        mapping.specific(wanted) & !self.granted(descriptor, mapping) == 0
    }
}

/// One walk over the DACL: for each right, the first matching entry decides.
fn pass(descriptor: &Descriptor, mapping: Mapping, matches: impl Fn(Sid, Effect) -> bool) -> u32 {
    let Some(dacl) = &descriptor.dacl else {
        return mapping.all;
    };
    let effective = || dacl.iter().filter(|ace| !ace.has(flags::INHERIT_ONLY));
    let is_owner = |effect| descriptor.owner.is_some_and(|owner| matches(owner, effect));
    let (mut granted, mut denied) = (0, 0);
    if is_owner(Effect::Allow) && effective().all(|ace| ace.sid != Sid::OWNER_RIGHTS) {
        granted = READ_CONTROL | WRITE_DAC;
    }
    for ace in effective() {
        let applies =
            matches(ace.sid, ace.effect) || (ace.sid == Sid::OWNER_RIGHTS && is_owner(ace.effect));
        match ace.effect {
            Effect::Allow if applies => granted |= mapping.specific(ace.mask) & !denied,
            Effect::Deny if applies => denied |= mapping.specific(ace.mask),
            _ => {}
        }
    }
    granted
}
