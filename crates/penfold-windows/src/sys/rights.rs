//! Logon rights, in the local security policy.

use std::{io, ptr, slice};

use windows_sys::Win32::Foundation::{ERROR_FILE_NOT_FOUND, NTSTATUS};
use windows_sys::Win32::Security::Authentication::Identity::{
    LSA_HANDLE, LSA_OBJECT_ATTRIBUTES, LSA_UNICODE_STRING, LsaAddAccountRights, LsaClose,
    LsaEnumerateAccountRights, LsaFreeMemory, LsaNtStatusToWinError, LsaOpenPolicy,
    LsaRemoveAccountRights, POLICY_CREATE_ACCOUNT, POLICY_LOOKUP_NAMES,
};

use super::{Buffer, check_code, length, unless};
use crate::plan::{Sid, utf16};

/// The local security policy, opened by an administrator.
#[derive(Debug)]
pub struct SecurityPolicy(LSA_HANDLE);

fn check_lsa(status: NTSTATUS) -> io::Result<()> {
    // SAFETY: the function only maps one number to another.
    check_code(unsafe { LsaNtStatusToWinError(status) })
}

impl SecurityPolicy {
    /// Opens it. The first right that a SID is given creates that SID's entry.
    pub fn open() -> io::Result<Self> {
        let access = (POLICY_LOOKUP_NAMES | POLICY_CREATE_ACCOUNT).cast_unsigned();
        let (unused, mut handle) = (LSA_OBJECT_ATTRIBUTES::default(), 0);
        // SAFETY: a null name is this computer, the attributes are zero as required, and `handle` is writable.
        check_lsa(unsafe { LsaOpenPolicy(ptr::null(), &unused, access, &mut handle) })?;
        Ok(Self(handle))
    }

    /// The rights of a SID.
    pub fn rights(&self, sid: Sid) -> io::Result<Vec<String>> {
        let (sid, mut found, mut count) = (Buffer::holding(&sid.to_bytes()), ptr::null_mut(), 0);
        // SAFETY: the handle is open, the SID is valid, and both outputs are writable.
        let status =
            unsafe { LsaEnumerateAccountRights(self.0, sid.as_input(), &mut found, &mut count) };
        if unless(check_lsa(status), &[ERROR_FILE_NOT_FOUND])?.is_none() || found.is_null() {
            return Ok(Vec::new());
        }
        // SAFETY: the array has `count` strings, each of `Length` bytes, and is freed after its last use.
        Ok(unsafe {
            let units = |one: &LSA_UNICODE_STRING| {
                slice::from_raw_parts(one.Buffer, usize::from(one.Length / 2))
            };
            let names = slice::from_raw_parts(found, count as usize)
                .iter()
                .map(units);
            let names = names.map(String::from_utf16_lossy).collect();
            LsaFreeMemory(found.cast());
            names
        })
    }

    /// Adds rights. Those that the SID has already are ignored.
    pub fn add(&self, sid: Sid, rights: &[&str]) -> io::Result<()> {
        let mut names: Vec<_> = rights.iter().map(utf16).collect();
        let mut strings = Vec::new();
        for name in &mut names {
            let size = u16::try_from(size_of_val(&name[..])).map_err(io::Error::other)?;
            strings.push(LSA_UNICODE_STRING {
                Length: size,
                MaximumLength: size,
                Buffer: name.as_mut_ptr(),
            });
        }
        let (sid, count) = (Buffer::holding(&sid.to_bytes()), length(strings.len())?);
        // SAFETY: the handle is open, the SID is valid, and `names` holds the text of all `count` strings.
        check_lsa(unsafe { LsaAddAccountRights(self.0, sid.as_input(), strings.as_ptr(), count) })
    }

    /// Removes all rights of a SID, and its entry with them.
    pub fn remove_all(&self, sid: Sid) -> io::Result<()> {
        let sid = Buffer::holding(&sid.to_bytes());
        // SAFETY: the handle is open, the SID is valid, and with all rights the list is ignored.
        let status =
            unsafe { LsaRemoveAccountRights(self.0, sid.as_input(), true, ptr::null(), 0) };
        unless(check_lsa(status), &[ERROR_FILE_NOT_FOUND]).map(drop)
    }
}

impl Drop for SecurityPolicy {
    fn drop(&mut self) {
        // SAFETY: the handle came from `LsaOpenPolicy`, and is closed only here.
        unsafe { LsaClose(self.0) };
    }
}
