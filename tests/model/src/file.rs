//! What NTFS lets a token do with a file or folder.

use crate::rights::{self, Mapping};
use crate::{Descriptor, Token};

/// A file or a folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Anything that holds no other objects.
    File,
    /// A folder.
    Folder,
}

impl Kind {
    /// The right on a folder that it takes to make one of these there.
    pub fn right_to_add(self) -> u32 {
        match self {
            Self::File => rights::FILE_ADD_FILE,
            Self::Folder => rights::FILE_ADD_SUBDIRECTORY,
        }
    }
}

/// Something done to an object that exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Read a file, or list a folder.
    Read,
    /// Overwrite or append to a file.
    Write,
    /// Make a file or a folder in a folder.
    Create,
    /// Delete it, or take it from its name by a rename.
    Delete,
    /// Change its times, attributes or extended attributes.
    ChangeAttributes,
    /// Change its DACL or its owner.
    ChangeAcl,
}

impl Operation {
    /// Everything but reading and deleting.
    pub const CHANGES: [Self; 4] = [
        Self::Write,
        Self::Create,
        Self::ChangeAttributes,
        Self::ChangeAcl,
    ];

    /// Any one of these rights is enough, to a program that asks for nothing else.
    fn enabling_rights(self) -> u32 {
        match self {
            Self::Read => rights::FILE_READ_DATA,
            Self::Write | Self::Create => rights::FILE_WRITE_DATA | rights::FILE_APPEND_DATA,
            Self::Delete => rights::DELETE,
            Self::ChangeAttributes => rights::FILE_WRITE_ATTRIBUTES | rights::FILE_WRITE_EA,
            Self::ChangeAcl => rights::WRITE_DAC | rights::WRITE_OWNER,
        }
    }

    /// What an ordinary program asks for, and must get in full.
    fn usual_rights(self) -> u32 {
        match self {
            Self::Read => Mapping::FILE.read,
            Self::Write => Mapping::FILE.write,
            Self::ChangeAcl => rights::READ_CONTROL | rights::WRITE_DAC,
            _ => self.enabling_rights(),
        }
    }
}

/// An object, and the folder that it is reached through.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    /// The object's descriptor.
    pub object: &'a Descriptor,
    /// The folder's. The root of a drive has none.
    pub folder: Option<&'a Descriptor>,
}

impl Entry<'_> {
    /// The rights that the object gives, and the two that its folder can give (MS-FSA 2.1.5.1.2.1).
    pub fn granted(&self, token: &Token) -> u32 {
        let on_folder = (self.folder).map_or(0, |folder| token.granted(folder, Mapping::FILE));
        let through_folder = [
            (rights::FILE_DELETE_CHILD, rights::DELETE),
            (rights::FILE_LIST_DIRECTORY, rights::FILE_READ_ATTRIBUTES),
        ];
        let given = through_folder.iter().filter(|(on, _)| on_folder & on != 0);
        let own = token.granted(self.object, Mapping::FILE);
        given.fold(own, |all, (_, right)| all | right)
    }

    /// Whether there is any way to do this. A guarantee needs `false`.
    pub fn allows(&self, token: &Token, operation: Operation) -> bool {
        self.granted(token) & operation.enabling_rights() != 0
    }

    /// Whether an ordinary program succeeds in it. Real work needs `true`.
    pub fn works(&self, token: &Token, operation: Operation) -> bool {
        operation.usual_rights() & !self.granted(token) == 0
    }

    /// Whether the object can be renamed into another folder, where it keeps its descriptor.
    pub fn can_move(&self, token: &Token, kind: Kind, into: &Descriptor) -> bool {
        self.allows(token, Operation::Delete)
            && token.gets(kind.right_to_add(), into, Mapping::FILE)
    }
}
