//! File IDs on volumes that need 128 bits for them.
//!
//! See `BY_HANDLE_FILE_INFORMATION` and `FILE_ID_INFO`.

use penfold_policy::FileId;
use sha2::{Digest, Sha256};

/// A file's identity, given its 64-bit ID and its 128-bit one. On NTFS the two say the same. On
/// ReFS, and so on a Dev Drive, only the long one is unique, and its hash takes the short one's place.
pub fn unique_id(short: FileId, long: u128) -> FileId {
    if u64::try_from(long).is_ok() {
        return short;
    }
    let digest = Sha256::digest(long.to_le_bytes());
    let index = u64::from_le_bytes(std::array::from_fn(|place| digest[place]));
    FileId { index, ..short }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHORT: FileId = FileId {
        volume: 7,
        index: 42,
    };

    #[test]
    fn an_id_that_fits_is_kept_and_with_it_the_sids_of_earlier_runs() {
        assert_eq!(unique_id(SHORT, 42), SHORT);
    }

    #[test]
    fn files_that_share_a_short_id_are_told_apart_by_either_half() {
        let [a, b, c] = [1 << 64 | 1, 1 << 64 | 2, 2 << 64 | 1].map(|id| unique_id(SHORT, id));
        assert!(a != b && b != c && a != c);
    }
}
