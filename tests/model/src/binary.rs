//! The binary forms of SIDs, ACLs and self-relative descriptors (MS-DTYP 2.4).

use crate::{Ace, Descriptor, Effect, Malformed, Sid};

const SE_DACL_PRESENT: u16 = 0x4;
const SE_DACL_AUTO_INHERITED: u16 = 0x400;
const SE_DACL_PROTECTED: u16 = 0x1000;
const SE_SELF_RELATIVE: u16 = 0x8000;
const DESCRIPTOR_HEADER: usize = 20;
/// The length of an ACL's header, and of an ACE before its SID.
const HEADER: usize = 8;

fn array<const N: usize>(bytes: &[u8], at: usize) -> Result<[u8; N], Malformed> {
    let found = bytes.get(at..).and_then(<[u8]>::first_chunk);
    found
        .copied()
        .ok_or(Malformed("structure: it is cut short"))
}

fn size(bytes: &[u8], at: usize) -> Result<usize, Malformed> {
    Ok(u16::from_le_bytes(array(bytes, at)?).into())
}

fn low<const N: usize>(number: usize) -> impl Iterator<Item = u8> {
    number.to_le_bytes().into_iter().take(N)
}

impl Sid {
    /// Reads the SID that the bytes start with.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Malformed> {
        let [1, count, authority @ ..] = array::<8>(bytes, 0)? else {
            return Err(Malformed("SID revision"));
        };
        let authority = (authority.iter()).fold(0, |high, byte| high << 8 | u64::from(*byte));
        let parts =
            (0..usize::from(count)).map(|n| array(bytes, 8 + 4 * n).map(u32::from_le_bytes));
        Self::checked(authority, &parts.collect::<Result<Vec<_>, _>>()?)
    }

    /// The binary form.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = vec![1];
        bytes.extend(low::<1>(self.parts().len()));
        bytes.extend(&self.authority().to_be_bytes()[2..]);
        bytes.extend(self.parts().iter().flat_map(|part| part.to_le_bytes()));
        bytes
    }
}

impl Ace {
    /// Reads the ACL that the bytes start with.
    pub fn list_from_bytes(bytes: &[u8]) -> Result<Vec<Self>, Malformed> {
        let [2 | 4, 0] = array(bytes, 0)? else {
            return Err(Malformed("ACL revision"));
        };
        let mut rest = (bytes.get(HEADER..size(bytes, 2)?)).ok_or(Malformed("ACL size"))?;
        let next = |_| {
            let length = size(rest, 2)?;
            let entry = rest.split_off(..length).filter(|_| length % 4 == 0);
            Self::from_bytes(entry.ok_or(Malformed("ACE size"))?)
        };
        (0..size(bytes, 4)?).map(next).collect()
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self, Malformed> {
        let (effect, flags) = match array(bytes, 0)? {
            [0, flags @ 0..0x20] => (Effect::Allow, flags),
            [1, flags @ 0..0x20] => (Effect::Deny, flags),
            _ => return Err(Malformed("ACE type or flags")),
        };
        Ok(Self {
            effect,
            flags,
            mask: u32::from_le_bytes(array(bytes, 4)?),
            sid: Sid::from_bytes(&bytes[HEADER..])?,
        })
    }

    /// The binary form of an ACL.
    pub fn list_to_bytes(aces: &[Self]) -> Vec<u8> {
        let mut entries = Vec::new();
        for ace in aces {
            let sid = ace.sid.to_bytes();
            entries.extend([u8::from(ace.effect == Effect::Deny), ace.flags]);
            entries.extend(low::<2>(HEADER + sid.len()));
            entries.extend(ace.mask.to_le_bytes());
            entries.extend(sid);
        }
        let sizes = low::<2>(HEADER + entries.len()).chain(low::<4>(aces.len()));
        [2, 0].into_iter().chain(sizes).chain(entries).collect()
    }
}

impl Descriptor {
    /// Reads a self-relative descriptor.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Malformed> {
        let control = u16::from_le_bytes(array(bytes, 2)?);
        if bytes[0] != 1 || control & SE_SELF_RELATIVE == 0 {
            return Err(Malformed("descriptor header"));
        }
        let part = |at| match u32::from_le_bytes(array(bytes, at)?) as usize {
            0 => Ok(None),
            offset => (bytes.get(offset..).map(Some)).ok_or(Malformed("descriptor offset")),
        };
        let dacl = part(16)?.filter(|_| control & SE_DACL_PRESENT != 0);
        Ok(Self {
            owner: part(4)?.map(Sid::from_bytes).transpose()?,
            group: part(8)?.map(Sid::from_bytes).transpose()?,
            dacl: dacl.map(Ace::list_from_bytes).transpose()?,
            protected: control & SE_DACL_PROTECTED != 0,
            auto_inherited: control & SE_DACL_AUTO_INHERITED != 0,
        })
    }

    /// The self-relative form.
    pub fn to_bytes(&self) -> Vec<u8> {
        let control = SE_SELF_RELATIVE
            | SE_DACL_PRESENT
            | (u16::from(self.protected) * SE_DACL_PROTECTED)
            | (u16::from(self.auto_inherited) * SE_DACL_AUTO_INHERITED);
        let (mut header, mut body) = (vec![1, 0], Vec::new());
        header.extend(control.to_le_bytes());
        for part in [
            self.owner.as_ref().map(Sid::to_bytes),
            self.group.as_ref().map(Sid::to_bytes),
            None,
            self.dacl.as_deref().map(Ace::list_to_bytes),
        ] {
            let offset = part.as_ref().map_or(0, |_| DESCRIPTOR_HEADER + body.len());
            header.extend(low::<4>(offset));
            body.extend(part.unwrap_or_default());
        }
        [header, body].concat()
    }
}
