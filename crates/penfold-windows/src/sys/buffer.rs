//! Memory for structures of variable length.

use std::ffi::c_void;
use std::{io, slice};

use windows_sys::Win32::Foundation::ERROR_INSUFFICIENT_BUFFER;
use windows_sys::core::BOOL;

use super::{check, length};

/// Zeroed bytes that are aligned for any Windows structure, as those of a `Vec<u8>` need not be.
#[derive(Debug)]
pub struct Buffer {
    words: Vec<u64>,
    size: usize,
}

impl Buffer {
    /// A buffer of this many bytes.
    pub fn zeroed(size: usize) -> Self {
        let words = vec![0; size.div_ceil(8)];
        Self { words, size }
    }

    /// An aligned copy of a SID, an ACL or a descriptor.
    pub fn holding(bytes: &[u8]) -> Self {
        let word = |chunk: &[u8]| {
            let mut padded = [0; 8];
            padded[..chunk.len()].copy_from_slice(chunk);
            u64::from_ne_bytes(padded)
        };
        let words = bytes.chunks(8).map(word).collect();
        Self {
            words,
            size: bytes.len(),
        }
    }

    /// The answer of a call that takes a buffer, its size, and a place for the size that it needs.
    pub fn filled_by(mut call: impl FnMut(*mut c_void, u32, &mut u32) -> BOOL) -> io::Result<Self> {
        let mut buffer = Self::zeroed(1024);
        loop {
            let (size, mut needed) = (length(buffer.size)?, 0);
            match check(call(buffer.as_mut_ptr(), size, &mut needed)) {
                Err(error)
                    if needed > size
                        && error.raw_os_error()
                            == Some(ERROR_INSUFFICIENT_BUFFER.cast_signed()) =>
                {
                    buffer = Self::zeroed(needed as usize);
                }
                result => return result.map(|()| buffer),
            }
        }
    }

    /// The contents.
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: `words` holds at least `size` initialised bytes, and is borrowed with them.
        unsafe { slice::from_raw_parts(self.words.as_ptr().cast(), self.size) }
    }

    /// The contents from where a pointer stored at `offset` points. `None` if that is outside.
    pub fn pointed_to_from(&self, offset: usize) -> Option<&[u8]> {
        let address = usize::from_ne_bytes(*self.bytes().get(offset..)?.first_chunk()?);
        self.bytes()
            .get(address.checked_sub(self.words.as_ptr().addr())?..)
    }

    /// The start, for a call that only reads. Many such calls are declared with mutable pointers.
    pub fn as_input<T>(&self) -> *mut T {
        self.words.as_ptr().cast_mut().cast()
    }

    /// The start, for a call that writes.
    pub fn as_mut_ptr<T>(&mut self) -> *mut T {
        self.words.as_mut_ptr().cast()
    }
}

/// A 32-bit field of a structure that Windows has filled in.
pub(super) fn number_at(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(offset..)?.first_chunk()?))
}

/// The UTF-16 text of such a structure.
pub(super) fn units_of(bytes: &[u8]) -> Vec<u16> {
    let pairs = bytes.as_chunks().0.iter();
    pairs.copied().map(u16::from_ne_bytes).collect()
}
