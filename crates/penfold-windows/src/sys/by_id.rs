//! Finding a file by its ID, whatever has become of its names.

use std::os::windows::io::{AsHandle, AsRawHandle};
use std::path::PathBuf;
use std::{io, ptr};

use windows_sys::Win32::Foundation::{
    ERROR_ACCESS_DENIED, ERROR_FILE_NOT_FOUND, ERROR_INVALID_PARAMETER,
};
use windows_sys::Win32::Storage::FileSystem::{
    ExtendedFileIdType, FILE_FLAG_OPEN_REPARSE_POINT, FILE_ID_128, FILE_ID_DESCRIPTOR,
    FILE_ID_DESCRIPTOR_0, FileIdType, OpenFileById,
};

use super::object::{LongId, SHARE_ALL, final_path};
use super::{length, own, unless};

/// NTFS calls the ID of a deleted file invalid, and refuses a file that is about to be deleted.
const GONE: [u32; 3] = [
    ERROR_FILE_NOT_FOUND,
    ERROR_INVALID_PARAMETER,
    ERROR_ACCESS_DENIED,
];

/// One of a file's names, given anything on its volume. `None` if it is gone or out of the user's reach.
pub fn name_of(volume: &impl AsHandle, id: LongId) -> io::Result<Option<PathBuf>> {
    let whole = u128::from(id.high) << 64 | u128::from(id.low);
    let descriptor = FILE_ID_DESCRIPTOR {
        dwSize: length(size_of::<FILE_ID_DESCRIPTOR>())?,
        Type: match id.high {
            0 => FileIdType,
            _ => ExtendedFileIdType,
        },
        // The union's short member is the low half of this one.
        Anonymous: FILE_ID_DESCRIPTOR_0 {
            ExtendedFileId: FILE_ID_128 {
                Identifier: whole.to_le_bytes(),
            },
        },
    };
    let (hint, flags) = (
        volume.as_handle().as_raw_handle(),
        FILE_FLAG_OPEN_REPARSE_POINT,
    );
    // SAFETY: the hint is borrowed, the descriptor outlives the call, and the handle is new.
    let file = unsafe {
        own(OpenFileById(
            hint,
            &descriptor,
            0,
            SHARE_ALL,
            ptr::null(),
            flags,
        ))
    };
    // Naming it takes the right to list its folders, which the user may lack.
    let name = |file| unless(final_path(&file), &[ERROR_ACCESS_DENIED]);
    unless(file, &GONE)?.map_or(Ok(None), name)
}
