//! The text form of a descriptor, with masks in hexadecimal.

use std::fmt;
use std::str::FromStr;

use crate::{Ace, Descriptor, Effect, Malformed, Sid, flags};

const NULL_DACL: &str = "NO_ACCESS_CONTROL";

const FLAGS: [(&str, u8); 5] = [
    ("OI", flags::OBJECT_INHERIT),
    ("CI", flags::CONTAINER_INHERIT),
    ("NP", flags::NO_PROPAGATE),
    ("IO", flags::INHERIT_ONLY),
    ("ID", flags::INHERITED),
];

const ALIASES: [(&str, Sid); 13] = [
    ("AC", Sid::ALL_APPLICATION_PACKAGES),
    ("AU", Sid::AUTHENTICATED_USERS),
    ("BA", Sid::ADMINISTRATORS),
    ("BU", Sid::USERS),
    ("CG", Sid::CREATOR_GROUP),
    ("CO", Sid::CREATOR_OWNER),
    ("IU", Sid::INTERACTIVE),
    ("LS", Sid::LOCAL_SERVICE),
    ("OW", Sid::OWNER_RIGHTS),
    ("RC", Sid::RESTRICTED),
    ("SU", Sid::SERVICE),
    ("SY", Sid::SYSTEM),
    ("WD", Sid::EVERYONE),
];

fn trustee(text: &str) -> Result<Sid, Malformed> {
    let alias = ALIASES.iter().find(|(name, _)| *name == text);
    alias.map_or_else(|| text.parse(), |(_, sid)| Ok(*sid))
}

/// Splits off the part that starts with a tag, such as `D:`, and runs to the end.
fn split_last<'a>(text: &'a str, tag: &str) -> (&'a str, Option<&'a str>) {
    text.split_once(tag)
        .map_or((text, None), |(rest, part)| (rest, Some(part)))
}

impl FromStr for Ace {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        let fields: Vec<_> = text.split(';').collect();
        let [effect @ ("A" | "D"), names, mask, "", "", sid] = fields[..] else {
            return Err(Malformed("ACE"));
        };
        let flag = |name: &[u8]| FLAGS.iter().find(|(known, _)| known.as_bytes() == name);
        let flags = (names.as_bytes().chunks(2)).try_fold(0, |all, name| Some(all | flag(name)?.1));
        let mask = (mask.strip_prefix("0x")).and_then(|hex| u32::from_str_radix(hex, 16).ok());
        Ok(Self {
            effect: match effect {
                "A" => Effect::Allow,
                _ => Effect::Deny,
            },
            flags: flags.ok_or(Malformed("ACE flags"))?,
            mask: mask.ok_or(Malformed("mask: write it as 0x1f01ff"))?,
            sid: trustee(sid)?,
        })
    }
}

impl FromStr for Descriptor {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        let (text, dacl) = split_last(text, "D:");
        let (text, group) = split_last(text, "G:");
        let ("", owner) = split_last(text, "O:") else {
            return Err(Malformed("SDDL"));
        };
        let mut pieces = dacl.unwrap_or(NULL_DACL).split('(');
        let control = pieces.next().unwrap_or_default();
        let aces = pieces.map(|ace| ace.trim_end_matches(')').parse());
        let aces = aces.collect::<Result<_, _>>()?;
        Ok(Self {
            owner: owner.map(trustee).transpose()?,
            group: group.map(trustee).transpose()?,
            dacl: (!control.ends_with(NULL_DACL)).then_some(aces),
            protected: control.starts_with('P'),
            auto_inherited: control.contains("AI"),
        })
    }
}

impl Descriptor {
    /// The descriptor for SDDL that a test has written, which fails the test if it is malformed.
    #[track_caller]
    pub fn of(sddl: &str) -> Self {
        (sddl.parse()).unwrap_or_else(|error| panic!("{error} in {sddl}"))
    }
}

impl fmt::Debug for Ace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.effect {
            Effect::Allow => "(A;",
            Effect::Deny => "(D;",
        })?;
        let mut set = FLAGS.iter().filter(|(_, flag)| self.has(*flag));
        set.try_for_each(|(name, _)| f.write_str(name))?;
        write!(f, ";{:#x};;;{})", self.mask, self.sid)
    }
}

impl fmt::Display for Descriptor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (self.owner.iter()).try_for_each(|owner| write!(f, "O:{owner}"))?;
        (self.group.iter()).try_for_each(|group| write!(f, "G:{group}"))?;
        let control = [
            (true, "D:"),
            (self.protected, "P"),
            (self.auto_inherited, "AI"),
            (self.dacl.is_none(), NULL_DACL),
        ];
        let mut set = control.iter().filter(|(is_set, _)| *is_set);
        set.try_for_each(|(_, name)| f.write_str(name))?;
        self.aces().iter().try_for_each(|ace| write!(f, "{ace:?}"))
    }
}

impl fmt::Debug for Descriptor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
