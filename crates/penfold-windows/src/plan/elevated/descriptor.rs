//! Self-relative security descriptors that have an owner.

use crate::plan::{Dacl, Sid};

const HEADER: usize = 20;
const OWNER_OFFSET: usize = 4;
const GROUP_OFFSET: usize = 8;

/// A descriptor that holds only an owner.
pub fn owner_descriptor(owner: Sid) -> Vec<u8> {
    let mut header = vec![0; HEADER];
    // Revision 1, and `SE_SELF_RELATIVE`.
    (header[0], header[3]) = (1, 0x80);
    append(header, owner, &[OWNER_OFFSET]).unwrap_or_default()
}

/// The owner in a descriptor.
pub fn owner_in(descriptor: &[u8]) -> Option<Sid> {
    let offset = u32::from_le_bytes(*descriptor.get(OWNER_OFFSET..)?.first_chunk()?) as usize;
    Sid::from_bytes(descriptor.get(offset..).filter(|_| offset >= HEADER)?)
}

/// The descriptor of a filter's user condition. An access check needs an owner and a group, and
/// Local Service as both grants nothing that the condition asks for.
pub fn filter_descriptor(dacl: &Dacl) -> Option<Vec<u8>> {
    append(
        dacl.to_descriptor()?,
        Sid::new(5, &[19]),
        &[OWNER_OFFSET, GROUP_OFFSET],
    )
}

/// Adds a copy of a SID for each of these fields of the header.
fn append(mut descriptor: Vec<u8>, sid: Sid, fields: &[usize]) -> Option<Vec<u8>> {
    for field in fields {
        let end = u32::try_from(descriptor.len()).ok()?.to_le_bytes();
        *descriptor.get_mut(*field..)?.first_chunk_mut()? = end;
        descriptor.extend(sid.to_bytes());
    }
    Some(descriptor)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::Ace;

    #[test]
    fn an_owner_is_laid_out_as_in_ms_dtyp() {
        let bytes = owner_descriptor(Sid::SYSTEM);
        assert_eq!(bytes[..8], [1, 0, 0, 0x80, 20, 0, 0, 0]);
        assert_eq!(bytes[20..], Sid::SYSTEM.to_bytes());
        assert_eq!(owner_in(&bytes), Some(Sid::SYSTEM));
    }

    #[test]
    fn a_filter_keeps_its_dacl_beside_its_owner() {
        let dacl = Dacl::new(vec![Ace::allow(Sid::USERS, 1)]);
        assert_eq!(owner_in(&dacl.to_descriptor().unwrap()), None);
        let bytes = filter_descriptor(&dacl).unwrap();
        assert_eq!(owner_in(&bytes), "S-1-5-19".parse().ok());
        assert_eq!(Dacl::from_descriptor(&bytes), Some(dacl));
    }
}
