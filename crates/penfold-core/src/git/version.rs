//! One version of a file, as git names it.

use gix_hash::ObjectId;
use gix_object::bstr::ByteSlice;
use gix_object::tree::EntryKind;
use gix_object::{Kind, compute_hash};

use super::files::Content;

/// What a tree or an index holds at one path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Version {
    pub kind: EntryKind,
    pub id: ObjectId,
}

impl Version {
    /// The ways in which git may have stored a file: as it is, and with LF for CRLF.
    pub fn of(content: &Content, hash: gix_hash::Kind) -> Vec<Self> {
        let forms = [&content.bytes, &content.bytes.replace("\r\n", "\n")];
        let ids = (forms.iter()).filter_map(|bytes| compute_hash(hash, Kind::Blob, bytes).ok());
        let kind = content.kind;
        let mut versions: Vec<_> = ids.map(|id| Self { kind, id }).collect();
        versions.dedup();
        versions
    }

    pub fn is_gitlink(&self) -> bool {
        self.kind == EntryKind::Commit
    }

    pub fn is_a_file(&self) -> bool {
        !matches!(self.kind, EntryKind::Tree | EntryKind::Commit)
    }
}
