//! Access masks. Those for files use specific bits only, because Windows stores an inheritable
//! generic right as two ACEs.
//!
//! See <https://learn.microsoft.com/windows/win32/secauthz/ace-inheritance-rules>.

/// Read a file, or list a folder.
pub const READ_DATA: u32 = 0x1;
/// Delete or rename the object itself.
pub const DELETE: u32 = 0x0001_0000;
/// Read the object's security descriptor.
pub const READ_CONTROL: u32 = 0x0002_0000;
/// Change the object's DACL.
pub const WRITE_DAC: u32 = 0x0004_0000;
/// Delete any child of a folder, whatever the child's own DACL says.
pub const DELETE_CHILD: u32 = 0x0000_0040;
/// Every right of whatever kind of object.
pub const GENERIC_ALL: u32 = 0x1000_0000;

/// Read, list and execute.
pub const READ: u32 = 0x0012_00A9;
/// Read, write, execute and delete. It lacks [`DELETE_CHILD`], which would override a guard on a
/// child, and [`WRITE_DAC`], which would let the command remove one.
pub const MODIFY: u32 = 0x0013_01BF;
/// Every right of a file.
pub const FULL: u32 = 0x001F_01FF;
/// Every right that changes a file or folder. `FILE_GENERIC_WRITE` would not do as a deny mask: it
/// holds `SYNCHRONIZE` and [`READ_CONTROL`], which a read asks for too.
pub const CHANGE: u32 = 0x000D_0156;
