//! Local accounts and groups, and the names of SIDs.

use std::{io, ptr, slice};

use windows_sys::Win32::Foundation::{ERROR_NO_SUCH_ALIAS, ERROR_NONE_MAPPED};
use windows_sys::Win32::NetworkManagement::NetManagement::{
    LOCALGROUP_INFO_1, LOCALGROUP_MEMBERS_INFO_0, LOCALGROUP_USERS_INFO_0, MAX_NERR,
    MAX_PREFERRED_LENGTH, NERR_BASE, NERR_GroupNotFound, NERR_PasswordTooShort, NERR_UserNotFound,
    NetApiBufferFree, NetLocalGroupAdd, NetLocalGroupAddMembers, NetLocalGroupDel,
    NetLocalGroupDelMembers, NetLocalGroupGetInfo, NetUserAdd, NetUserDel, NetUserGetInfo,
    NetUserGetLocalGroups, NetUserSetInfo, USER_INFO_1, USER_INFO_1003, USER_INFO_1008,
    USER_PRIV_USER,
};
use windows_sys::Win32::Networking::ActiveDirectory::{
    DSROLE_PRIMARY_DOMAIN_INFO_BASIC, DsRole_RoleBackupDomainController,
    DsRole_RolePrimaryDomainController, DsRoleFreeMemory, DsRoleGetPrimaryDomainInformation,
    DsRolePrimaryDomainInfoBasic,
};
use windows_sys::Win32::Security::{
    LookupAccountNameW, LookupAccountSidW, SECURITY_MAX_SID_SIZE, SidTypeUser,
};
use windows_sys::Win32::System::WindowsProgramming::GetComputerNameW;

use super::secret::wide_password;
use super::{Buffer, check, check_code, text_at, unless, wide};
use crate::plan::Sid;
use crate::plan::elevated::Password;

/// Room for any account's or domain's name, in characters.
const NAME_ROOM: u32 = 512;

/// The local computer, as a server's name.
const HERE: *const u16 = ptr::null();

/// Memory that a network management function has allocated.
struct NetBuffer(*mut u8);

impl Drop for NetBuffer {
    fn drop(&mut self) {
        if !self.0.is_null() {
            // SAFETY: the pointer came from a `Net` function, and is freed only here.
            unsafe { NetApiBufferFree(self.0.cast()) };
        }
    }
}

/// The texts of these functions' own errors lie in a library that the standard one does not ask.
fn check_net(code: u32) -> io::Result<()> {
    let absent = [NERR_UserNotFound, NERR_GroupNotFound];
    if code == NERR_PasswordTooShort {
        let refusal = "the machine's password policy refuses a random password (error 2245)";
        Err(io::Error::other(refusal))
    } else if (NERR_BASE..=MAX_NERR).contains(&code) && !absent.contains(&code) {
        let hint = format!("error {code}, which `net helpmsg {code}` explains");
        Err(io::Error::other(hint))
    } else {
        check_code(code)
    }
}

/// An account's comment and `UF_` flags.
pub fn account(name: &str) -> io::Result<Option<(String, u32)>> {
    let (name, mut found) = (wide(name), NetBuffer(ptr::null_mut()));
    // SAFETY: the name ends in NUL, and `found` takes the buffer.
    let result = check_net(unsafe { NetUserGetInfo(HERE, name.as_ptr(), 1, &mut found.0) });
    // SAFETY: on success the buffer holds the structure of level 1, and the strings it points to.
    let read = |()| unsafe {
        let info = &*found.0.cast::<USER_INFO_1>();
        (text_at(info.usri1_comment), info.usri1_flags)
    };
    Ok(unless(result, &[NERR_UserNotFound])?.map(read))
}

/// Creates an account that is in no group.
pub fn create_account(
    name: &str,
    comment: &str,
    flags: u32,
    password: &Password,
) -> io::Result<()> {
    let (mut name, mut comment, mut password) =
        (wide(name), wide(comment), wide_password(password));
    let info = USER_INFO_1 {
        usri1_name: name.as_mut_ptr(),
        usri1_password: password.as_mut_ptr(),
        usri1_priv: USER_PRIV_USER,
        usri1_comment: comment.as_mut_ptr(),
        usri1_flags: flags,
        ..USER_INFO_1::default()
    };
    // SAFETY: the structure is that of level 1, and its strings end in NUL and outlive the call.
    check_net(unsafe { NetUserAdd(HERE, 1, (&raw const info).cast(), ptr::null_mut()) })
}

/// Replaces an account's `UF_` flags.
pub fn set_flags(name: &str, flags: u32) -> io::Result<()> {
    let info = USER_INFO_1008 {
        usri1008_flags: flags,
    };
    // SAFETY: the structure is that of level 1008.
    unsafe { set(name, 1008, &info) }
}

/// Replaces an account's password.
pub fn set_password(name: &str, password: &Password) -> io::Result<()> {
    let mut password = wide_password(password);
    let info = USER_INFO_1003 {
        usri1003_password: password.as_mut_ptr(),
    };
    // SAFETY: the structure is that of level 1003, and its string ends in NUL and outlives the call.
    unsafe { set(name, 1003, &info) }
}

/// # Safety
/// `T` must be the structure of `level`, and what it points to must be valid.
unsafe fn set<T>(name: &str, level: u32, info: &T) -> io::Result<()> {
    let (name, info) = (wide(name), ptr::from_ref(info).cast());
    // SAFETY: the name ends in NUL, and the caller vouches for the structure.
    check_net(unsafe { NetUserSetInfo(HERE, name.as_ptr(), level, info, ptr::null_mut()) })
}

/// Deletes an account.
pub fn delete_account(name: &str) -> io::Result<()> {
    // SAFETY: the name ends in NUL, and lives to the end of the statement.
    check_net(unsafe { NetUserDel(HERE, wide(name).as_ptr()) })
}

/// The local groups that an account is a direct member of.
pub fn groups_of(name: &str) -> io::Result<Vec<String>> {
    let (name, mut found) = (wide(name), NetBuffer(ptr::null_mut()));
    let (mut count, mut total, all) = (0, 0, MAX_PREFERRED_LENGTH);
    // SAFETY: the name ends in NUL, `found` takes the buffer, and both counts are writable.
    check_net(unsafe {
        NetUserGetLocalGroups(
            HERE,
            name.as_ptr(),
            0,
            0,
            &mut found.0,
            all,
            &mut count,
            &mut total,
        )
    })?;
    if count == 0 {
        return Ok(Vec::new());
    }
    // SAFETY: the buffer holds `count` structures of level 0, and the names that they point to.
    Ok(unsafe {
        let groups =
            slice::from_raw_parts(found.0.cast::<LOCALGROUP_USERS_INFO_0>(), count as usize);
        groups
            .iter()
            .map(|group| text_at(group.lgrui0_name))
            .collect()
    })
}

/// A local group's comment.
pub fn group(name: &str) -> io::Result<Option<String>> {
    let (name, mut found) = (wide(name), NetBuffer(ptr::null_mut()));
    // SAFETY: the name ends in NUL, and `found` takes the buffer.
    let result = check_net(unsafe { NetLocalGroupGetInfo(HERE, name.as_ptr(), 1, &mut found.0) });
    // SAFETY: on success the buffer holds the structure of level 1, and the strings it points to.
    let read = |()| unsafe { text_at((*found.0.cast::<LOCALGROUP_INFO_1>()).lgrpi1_comment) };
    Ok(unless(result, &[NERR_GroupNotFound, ERROR_NO_SUCH_ALIAS])?.map(read))
}

/// Creates a local group.
pub fn create_group(name: &str, comment: &str) -> io::Result<()> {
    let (mut name, mut comment) = (wide(name), wide(comment));
    let info = LOCALGROUP_INFO_1 {
        lgrpi1_name: name.as_mut_ptr(),
        lgrpi1_comment: comment.as_mut_ptr(),
    };
    // SAFETY: the structure is that of level 1, and its strings end in NUL and outlive the call.
    check_net(unsafe { NetLocalGroupAdd(HERE, 1, (&raw const info).cast(), ptr::null_mut()) })
}

/// Deletes a local group.
pub fn delete_group(name: &str) -> io::Result<()> {
    // SAFETY: the name ends in NUL, and lives to the end of the statement.
    check_net(unsafe { NetLocalGroupDel(HERE, wide(name).as_ptr()) })
}

/// Puts a SID into a local group, or takes it out.
pub fn set_membership(group: &str, member: Sid, is_member: bool) -> io::Result<()> {
    let (group, member) = (wide(group), Buffer::holding(&member.to_bytes()));
    let info = LOCALGROUP_MEMBERS_INFO_0 {
        lgrmi0_sid: member.as_input(),
    };
    let change = if is_member {
        NetLocalGroupAddMembers
    } else {
        NetLocalGroupDelMembers
    };
    // SAFETY: the name ends in NUL, and `info` is one structure of level 0 whose SID outlives the call.
    check_code(unsafe { change(HERE, group.as_ptr(), 0, (&raw const info).cast(), 1) })
}

/// The SID of a local account or group. A bare name could be taken for one of a domain.
pub fn local_sid(name: &str) -> io::Result<Option<Sid>> {
    let (mut computer, mut room) = ([0; NAME_ROOM as usize], NAME_ROOM);
    // SAFETY: `computer` has room for `room` characters.
    check(unsafe { GetComputerNameW(computer.as_mut_ptr(), &mut room) })?;
    // SAFETY: the call has ended the name in NUL.
    sid_of(&format!(r"{}\{name}", unsafe {
        text_at(computer.as_ptr())
    }))
}

/// The SID of any name.
pub fn sid_of(name: &str) -> io::Result<Option<Sid>> {
    let (mut sid, mut size) = (
        Buffer::zeroed(SECURITY_MAX_SID_SIZE as usize),
        SECURITY_MAX_SID_SIZE,
    );
    let (name, mut domain, mut room, mut kind) =
        (wide(name), [0; NAME_ROOM as usize], NAME_ROOM, 0);
    // SAFETY: the name ends in NUL, and each buffer has the room that is passed with it.
    let result = check(unsafe {
        let (name, sid, domain) = (name.as_ptr(), sid.as_mut_ptr(), domain.as_mut_ptr());
        LookupAccountNameW(HERE, name, sid, &mut size, domain, &mut room, &mut kind)
    });
    Ok(unless(result, &[ERROR_NONE_MAPPED])?.and_then(|()| Sid::from_bytes(sid.bytes())))
}

/// The name of a SID, and whether it is a user's.
pub fn name_of(sid: Sid) -> io::Result<Option<(String, bool)>> {
    let (sid, mut kind) = (Buffer::holding(&sid.to_bytes()), 0);
    let ([mut name, mut domain], [mut room, mut other]) =
        ([[0; NAME_ROOM as usize]; 2], [NAME_ROOM; 2]);
    // SAFETY: the SID is valid, and each buffer has the room that is passed with it.
    let result = check(unsafe {
        let (name, domain) = (name.as_mut_ptr(), domain.as_mut_ptr());
        LookupAccountSidW(
            HERE,
            sid.as_input(),
            name,
            &mut room,
            domain,
            &mut other,
            &mut kind,
        )
    });
    // SAFETY: on success the name ends in NUL.
    let read = |()| (unsafe { text_at(name.as_ptr()) }, kind == SidTypeUser);
    Ok(unless(result, &[ERROR_NONE_MAPPED])?.map(read))
}

/// Whether this machine is a domain controller.
pub fn is_domain_controller() -> io::Result<bool> {
    let mut found = ptr::null_mut();
    // SAFETY: `found` takes the buffer.
    check_code(unsafe {
        DsRoleGetPrimaryDomainInformation(HERE, DsRolePrimaryDomainInfoBasic, &mut found)
    })?;
    // SAFETY: the buffer holds the structure of that level, and is not used after it is freed.
    let role = unsafe {
        let role = (*found.cast::<DSROLE_PRIMARY_DOMAIN_INFO_BASIC>()).MachineRole;
        DsRoleFreeMemory(found.cast());
        role
    };
    Ok([
        DsRole_RolePrimaryDomainController,
        DsRole_RoleBackupDomainController,
    ]
    .contains(&role))
}
