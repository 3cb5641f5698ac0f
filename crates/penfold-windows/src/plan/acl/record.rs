//! One entry of the journal, and its form on disk.

use std::path::PathBuf;

use data_encoding::BASE32_DNSSEC;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Ace, Edit, Role, Sid};

/// Says that an edit is about to be made, or has been.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    /// The object.
    pub path: PathBuf,
    /// Why it gets entries.
    pub role: Role,
    /// The entries.
    pub aces: Vec<Ace>,
    /// Whether all below the object has been settled. The object's own DACL cannot show that.
    pub walked: bool,
}

impl Record {
    /// The record of an edit.
    pub fn new(edit: &Edit, walked: bool) -> Self {
        Self {
            path: edit.path.clone(),
            role: edit.role,
            aces: edit.aces.clone(),
            walked,
        }
    }

    /// The edit that it records.
    pub fn edit(&self) -> Edit {
        Edit::new(&self.path, self.role, self.aces.clone())
    }

    /// The name of its file. A run finds its own records without reading those of other roots.
    pub fn file_name(&self) -> String {
        let mut digest = Sha256::new_with_prefix(Sid::for_guard(&self.path).to_bytes());
        self.aces
            .iter()
            .for_each(|ace| digest.update(ace.to_string()));
        format!("{}.json", BASE32_DNSSEC.encode(&digest.finalize()[..15]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORMAT_1: &str = r#"{"version":1,"path":"C:\\work","role":"root","aces":[{"kind":"allow","flags":11,"mask":1245631,"sid":"S-1-4-1-2"}],"walked":true}"#;

    #[test]
    fn the_first_format_still_opens() {
        let record: Record = penfold_core::state::json::decode(FORMAT_1.as_bytes()).unwrap();
        assert_eq!(
            record.aces[0].to_string(),
            "(A;OICIIO;0x1301bf;;;S-1-4-1-2)"
        );
        assert_eq!(Record::new(&record.edit(), true), record);
        for walked in [true, false] {
            assert_eq!(
                Record::new(&record.edit(), walked).file_name(),
                "nr3cqllbjodav0365jsq56bi.json"
            );
        }
    }
}
