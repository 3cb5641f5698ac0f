//! Passwords: sealed by DPAPI at rest, and wiped from memory after use.

use std::{io, ptr, slice};

use windows_sys::Win32::Foundation::LocalFree;
use windows_sys::Win32::Security::Cryptography::{
    CRYPT_INTEGER_BLOB, CRYPTPROTECT_LOCAL_MACHINE, CRYPTPROTECT_UI_FORBIDDEN, CryptProtectData,
    CryptUnprotectData,
};
use zeroize::{Zeroize, Zeroizing};

use super::late::{CRYPT32, late};
use super::{check, length};
use crate::plan::elevated::Password;

/// Encrypts with the machine's key. The real user's own is out of reach when another
/// administrator answers the prompt.
pub fn seal(plain: &[u8]) -> io::Result<Vec<u8>> {
    let flags = CRYPTPROTECT_LOCAL_MACHINE | CRYPTPROTECT_UI_FORBIDDEN;
    let (input, mut output) = (blob(plain)?, CRYPT_INTEGER_BLOB::default());
    // SAFETY: the call only reads `input`, every null is optional, and `output` is writable.
    check(unsafe {
        late!(
            CRYPT32,
            CryptProtectData(
                &input,
                ptr::null(),
                ptr::null(),
                ptr::null(),
                ptr::null(),
                flags,
                &mut output,
            )
        )
    }?)?;
    // SAFETY: the call has just allocated the output.
    Ok(unsafe { take(output) }.to_vec())
}

/// Reverses [`seal`].
pub fn unseal(sealed: &[u8]) -> io::Result<Zeroizing<Vec<u8>>> {
    let flags = CRYPTPROTECT_UI_FORBIDDEN;
    let (input, mut output) = (blob(sealed)?, CRYPT_INTEGER_BLOB::default());
    // SAFETY: the call only reads `input`, every null is optional, and `output` is writable.
    check(unsafe {
        late!(
            CRYPT32,
            CryptUnprotectData(
                &input,
                ptr::null_mut(),
                ptr::null(),
                ptr::null(),
                ptr::null(),
                flags,
                &mut output,
            )
        )
    }?)?;
    // SAFETY: the call has just allocated the output.
    Ok(unsafe { take(output) })
}

/// A password in UTF-16, ended by NUL. It is built in place, so that no copy is left behind.
pub(super) fn wide_password(password: &Password) -> Zeroizing<Vec<u16>> {
    let mut units = Zeroizing::new(Vec::with_capacity(password.expose().len() + 1));
    units.extend(password.expose().encode_utf16().chain([0]));
    units
}

fn blob(bytes: &[u8]) -> io::Result<CRYPT_INTEGER_BLOB> {
    Ok(CRYPT_INTEGER_BLOB {
        cbData: length(bytes.len())?,
        pbData: bytes.as_ptr().cast_mut(),
    })
}

/// # Safety
/// The blob must be the output of a DPAPI call that succeeded, and must not be used again.
unsafe fn take(blob: CRYPT_INTEGER_BLOB) -> Zeroizing<Vec<u8>> {
    // SAFETY: DPAPI has allocated `cbData` bytes with `LocalAlloc`, and they are ours alone.
    unsafe {
        let bytes = slice::from_raw_parts_mut(blob.pbData, blob.cbData as usize);
        let copy = Zeroizing::new(bytes.to_vec());
        bytes.zeroize();
        LocalFree(blob.pbData.cast());
        copy
    }
}
