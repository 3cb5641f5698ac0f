//! Access rights, with the values of `winnt.h`.

#![expect(missing_docs, reason = "the names are Microsoft's")]

pub const FILE_READ_DATA: u32 = 0x1;
pub const FILE_LIST_DIRECTORY: u32 = 0x1;
pub const FILE_WRITE_DATA: u32 = 0x2;
pub const FILE_ADD_FILE: u32 = 0x2;
pub const FILE_APPEND_DATA: u32 = 0x4;
pub const FILE_ADD_SUBDIRECTORY: u32 = 0x4;
pub const FILE_WRITE_EA: u32 = 0x10;
pub const FILE_DELETE_CHILD: u32 = 0x40;
pub const FILE_READ_ATTRIBUTES: u32 = 0x80;
pub const FILE_WRITE_ATTRIBUTES: u32 = 0x100;
pub const PROCESS_TERMINATE: u32 = 0x1;
pub const DELETE: u32 = 0x1_0000;
pub const READ_CONTROL: u32 = 0x2_0000;
pub const WRITE_DAC: u32 = 0x4_0000;
pub const WRITE_OWNER: u32 = 0x8_0000;
pub const MAXIMUM_ALLOWED: u32 = 0x200_0000;
pub const GENERIC_ALL: u32 = 0x1000_0000;
pub const GENERIC_EXECUTE: u32 = 0x2000_0000;
pub const GENERIC_WRITE: u32 = 0x4000_0000;
pub const GENERIC_READ: u32 = 0x8000_0000;

/// What the generic rights mean for one type of object.
#[derive(Clone, Copy, Debug)]
pub struct Mapping {
    pub read: u32,
    pub write: u32,
    pub execute: u32,
    pub all: u32,
}

impl Mapping {
    pub const FILE: Self = Self::new(0x12_0089, 0x12_0116, 0x12_00a0, 0x1f_01ff);
    pub const PROCESS: Self = Self::new(0x2_0410, 0x2_0bea, 0x12_1001, 0x1f_ffff);
    pub const THREAD: Self = Self::new(0x2_0048, 0x2_0437, 0x12_1800, 0x1f_ffff);
    pub const DESKTOP: Self = Self::new(0x2_0041, 0x2_00be, 0x2_0100, 0xf_01ff);
    pub const WINDOW_STATION: Self = Self::new(0x2_0303, 0x2_001c, 0x2_0060, 0xf_037f);

    pub(crate) const fn new(read: u32, write: u32, execute: u32, all: u32) -> Self {
        Self {
            read,
            write,
            execute,
            all,
        }
    }

    /// A mask with its generic rights spelled out.
    pub fn specific(&self, mask: u32) -> u32 {
        let meanings = [
            (GENERIC_READ, self.read),
            (GENERIC_WRITE, self.write),
            (GENERIC_EXECUTE, self.execute),
            (GENERIC_ALL, self.all),
        ];
        let given = meanings.iter().filter(|(generic, _)| mask & generic != 0);
        given.fold(mask, |mask, (generic, rights)| mask & !generic | rights)
    }

    /// The rights that a write-restricted token must also get from its restricting SIDs.
    ///
    /// Microsoft lists none. For files this gives `0xd0116`, which leaves out `FILE_DELETE_CHILD`.
    pub fn checked_twice(&self) -> u32 {
        self.write & !(self.read | self.execute) | DELETE | WRITE_DAC | WRITE_OWNER
    }
}
