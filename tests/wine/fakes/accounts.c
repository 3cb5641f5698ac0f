/* Local accounts and groups, their names, logon rights and profiles. */
#include "fakes.h"

#include <dsrole.h>
#include <lm.h>
#include <ntsecapi.h>
#include <userenv.h>

#define INVALID ERROR_INVALID_PARAMETER

FAKE(NetUserAdd);
NET_API_STATUS fake_NetUserAdd(LPCWSTR server, DWORD level, LPBYTE buffer, LPDWORD culprit) {
    const USER_INFO_1 *user = (void *)buffer;
    (void)culprit;
    REQUIRE(!server && level == 1 && user && user->usri1_priv == USER_PRIV_USER, INVALID);
    return tell("NetUserAdd", "wpwu", user->usri1_name, user->usri1_password, user->usri1_comment,
                user->usri1_flags);
}

FAKE(NetUserGetInfo);
NET_API_STATUS fake_NetUserGetInfo(LPCWSTR server, LPCWSTR name, DWORD level, LPBYTE *buffer) {
    REQUIRE(!server && level == 1 && buffer, INVALID);
    MESSAGE answer = ask("NetUserGetInfo", "w", name);
    if (answer.status)
        return answer.status;
    USER_INFO_1 *user = keep(&answer, sizeof *user);
    user->usri1_name = next(&answer);
    user->usri1_comment = next(&answer);
    user->usri1_flags = next_number(&answer);
    user->usri1_priv = next_number(&answer);
    *buffer = (BYTE *)user;
    return NERR_Success;
}

FAKE(NetUserSetInfo);
NET_API_STATUS fake_NetUserSetInfo(LPCWSTR server, LPCWSTR name, DWORD level, LPBYTE buffer,
                                   LPDWORD culprit) {
    (void)culprit;
    REQUIRE(!server && buffer && (level == 1003 || level == 1008), INVALID);
    if (level == 1003)
        return tell("NetUserSetInfo", "wup", name, level,
                    ((USER_INFO_1003 *)buffer)->usri1003_password);
    return tell("NetUserSetInfo", "wuu", name, level, ((USER_INFO_1008 *)buffer)->usri1008_flags);
}

FAKE(NetUserDel);
NET_API_STATUS fake_NetUserDel(LPCWSTR server, LPCWSTR name) {
    REQUIRE(!server, INVALID);
    return tell("NetUserDel", "w", name);
}

FAKE(NetUserGetLocalGroups);
NET_API_STATUS fake_NetUserGetLocalGroups(LPCWSTR server, LPCWSTR name, DWORD level, DWORD flags,
                                          LPBYTE *buffer, DWORD most, LPDWORD read, LPDWORD total) {
    REQUIRE(!server && !level && flags <= LG_INCLUDE_INDIRECT && buffer && read && total, INVALID);
    REQUIRE(most == MAX_PREFERRED_LENGTH, INVALID);
    MESSAGE answer = ask("NetUserGetLocalGroups", "w", name);
    if (answer.status)
        return answer.status;
    *read = *total = next_number(&answer);
    LOCALGROUP_USERS_INFO_0 *groups = *read ? keep(&answer, *read * sizeof *groups) : NULL;
    for (DWORD n = 0; n < *read; n++)
        groups[n].lgrui0_name = next(&answer);
    *buffer = (BYTE *)groups;
    return NERR_Success;
}

FAKE(NetLocalGroupAdd);
NET_API_STATUS fake_NetLocalGroupAdd(LPCWSTR server, DWORD level, LPBYTE buffer, LPDWORD culprit) {
    const LOCALGROUP_INFO_1 *group = (void *)buffer;
    (void)culprit;
    REQUIRE(!server && level == 1 && group, INVALID);
    return tell("NetLocalGroupAdd", "ww", group->lgrpi1_name, group->lgrpi1_comment);
}

FAKE(NetLocalGroupGetInfo);
NET_API_STATUS fake_NetLocalGroupGetInfo(LPCWSTR server, LPCWSTR name, DWORD level,
                                         LPBYTE *buffer) {
    REQUIRE(!server && level == 1 && buffer, INVALID);
    MESSAGE answer = ask("NetLocalGroupGetInfo", "w", name);
    if (answer.status)
        return answer.status;
    LOCALGROUP_INFO_1 *group = keep(&answer, sizeof *group);
    group->lgrpi1_name = next(&answer);
    group->lgrpi1_comment = next(&answer);
    *buffer = (BYTE *)group;
    return NERR_Success;
}

FAKE(NetLocalGroupDel);
NET_API_STATUS fake_NetLocalGroupDel(LPCWSTR server, LPCWSTR name) {
    REQUIRE(!server, INVALID);
    return tell("NetLocalGroupDel", "w", name);
}

static NET_API_STATUS change_members(const char *call, LPCWSTR server, LPCWSTR group, DWORD level,
                                     const void *members, DWORD count) {
    REQUIRE(!server && !level && members && count == 1, INVALID);
    return tell(call, "wS", group, ((const LOCALGROUP_MEMBERS_INFO_0 *)members)->lgrmi0_sid);
}

FAKE(NetLocalGroupAddMembers);
NET_API_STATUS fake_NetLocalGroupAddMembers(LPCWSTR server, LPCWSTR group, DWORD level,
                                            LPBYTE members, DWORD count) {
    return change_members("NetLocalGroupAddMembers", server, group, level, members, count);
}

FAKE(NetLocalGroupDelMembers);
NET_API_STATUS fake_NetLocalGroupDelMembers(LPCWSTR server, LPCWSTR group, DWORD level,
                                            LPBYTE members, DWORD count) {
    return change_members("NetLocalGroupDelMembers", server, group, level, members, count);
}

FAKE(NetApiBufferFree);
NET_API_STATUS fake_NetApiBufferFree(LPVOID buffer) {
    REQUIRE(!LocalFree(buffer), INVALID);
    return NERR_Success;
}

FAKE(DsRoleGetPrimaryDomainInformation);
DWORD fake_DsRoleGetPrimaryDomainInformation(LPCWSTR server, DSROLE_PRIMARY_DOMAIN_INFO_LEVEL level,
                                             PBYTE *buffer) {
    REQUIRE(!server && level == DsRolePrimaryDomainInfoBasic && buffer, INVALID);
    MESSAGE answer = ask("DsRoleGetPrimaryDomainInformation", "");
    if (answer.status)
        return answer.status;
    DSROLE_PRIMARY_DOMAIN_INFO_BASIC *basic = keep(&answer, sizeof *basic);
    basic->MachineRole = next_number(&answer) ? DsRole_RolePrimaryDomainController
                                              : DsRole_RoleStandaloneWorkstation;
    *buffer = (BYTE *)basic;
    return ERROR_SUCCESS;
}

FAKE(DsRoleFreeMemory);
void fake_DsRoleFreeMemory(PVOID buffer) { fake_NetApiBufferFree(buffer); }

/* On success the size leaves out the terminator, and on failure it is what is needed. */
static BOOL copy_name(const wchar_t *name, wchar_t *buffer, DWORD *size) {
    BOOL fits = wcslen(name) < *size;
    *size = wcslen(name) + !fits;
    if (fits)
        wcscpy(buffer, name);
    return fits;
}

FAKE(GetComputerNameW);
BOOL fake_GetComputerNameW(LPWSTR name, LPDWORD size) {
    MESSAGE answer = ask("computer name", "");
    return copy_name(next(&answer), name, size) || succeeded(ERROR_BUFFER_OVERFLOW);
}

FAKE(LookupAccountNameW);
BOOL fake_LookupAccountNameW(LPCWSTR system, LPCWSTR name, PSID sid, LPDWORD sid_size,
                             LPWSTR domain, LPDWORD domain_size, PSID_NAME_USE use) {
    REQUIRE(!system && use && sid_size && domain_size && (sid || !*sid_size) &&
                (domain || !*domain_size),
            FALSE);
    MESSAGE answer = ask("LookupAccountNameW", "w", name);
    if (answer.status)
        return succeeded(answer.status);
    PSID found = next(&answer);
    next(&answer);
    BOOL fits = copy_name(next(&answer), domain, domain_size) && CopySid(*sid_size, sid, found);
    *sid_size = GetLengthSid(found);
    *use = next_number(&answer);
    return fits || succeeded(ERROR_INSUFFICIENT_BUFFER);
}

FAKE(LookupAccountSidW);
BOOL fake_LookupAccountSidW(LPCWSTR system, PSID sid, LPWSTR name, LPDWORD name_size, LPWSTR domain,
                            LPDWORD domain_size, PSID_NAME_USE use) {
    REQUIRE(!system && use && name_size && domain_size && (name || !*name_size) &&
                (domain || !*domain_size),
            FALSE);
    MESSAGE answer = ask("LookupAccountSidW", "S", sid);
    if (answer.status)
        return succeeded(answer.status);
    next(&answer);
    BOOL fits = copy_name(next(&answer), name, name_size);
    fits &= copy_name(next(&answer), domain, domain_size);
    *use = next_number(&answer);
    return fits || succeeded(ERROR_INSUFFICIENT_BUFFER);
}

/* A policy handle points to the rights that it was opened with. */
static BOOL policy_has(LSA_HANDLE policy, ACCESS_MASK wanted) {
    return policy && (*(ACCESS_MASK *)policy & wanted) == wanted;
}

FAKE(LsaOpenPolicy);
NTSTATUS fake_LsaOpenPolicy(PLSA_UNICODE_STRING system, PLSA_OBJECT_ATTRIBUTES attributes,
                            ACCESS_MASK access, PLSA_HANDLE policy) {
    REQUIRE(!system && attributes && !attributes->RootDirectory && policy, nt_status(INVALID));
    DWORD status = tell("LsaOpenPolicy", "u", access);
    if (!status)
        *policy = memcpy(LocalAlloc(LMEM_FIXED, sizeof access), &access, sizeof access);
    return nt_status(status);
}

FAKE(LsaFreeMemory);
NTSTATUS fake_LsaFreeMemory(PVOID buffer) { return nt_status(fake_NetApiBufferFree(buffer)); }

FAKE(LsaClose);
NTSTATUS fake_LsaClose(LSA_HANDLE policy) { return fake_LsaFreeMemory(policy); }

FAKE(LsaEnumerateAccountRights);
NTSTATUS fake_LsaEnumerateAccountRights(LSA_HANDLE policy, PSID account,
                                        PLSA_UNICODE_STRING *rights, PULONG count) {
    REQUIRE(policy_has(policy, POLICY_LOOKUP_NAMES) && rights && count, nt_status(INVALID));
    MESSAGE answer = ask("LsaEnumerateAccountRights", "S", account);
    if (answer.status)
        return nt_status(answer.status);
    *count = next_number(&answer);
    *rights = keep(&answer, *count * sizeof **rights);
    for (ULONG n = 0; n < *count; n++)
        RtlInitUnicodeString((UNICODE_STRING *)&(*rights)[n], next(&answer));
    return 0;
}

static NTSTATUS change_rights(const char *name, PSID account, BOOL all,
                              const LSA_UNICODE_STRING *rights, ULONG count) {
    REQUIRE(rights || !count, nt_status(INVALID));
    MESSAGE call = question(name);
    put(&call, "Suu", account, all, count);
    for (ULONG n = 0; n < count; n++) {
        wchar_t right[256] = L"";
        REQUIRE(rights[n].Length <= rights[n].MaximumLength && rights[n].Length < sizeof right,
                nt_status(INVALID));
        put(&call, "w", memcpy(right, rights[n].Buffer, rights[n].Length));
    }
    MESSAGE answer = submit(&call);
    return nt_status(answer.status);
}

FAKE(LsaAddAccountRights);
NTSTATUS fake_LsaAddAccountRights(LSA_HANDLE policy, PSID account, PLSA_UNICODE_STRING rights,
                                  ULONG count) {
    REQUIRE(policy_has(policy, POLICY_LOOKUP_NAMES | POLICY_CREATE_ACCOUNT), nt_status(INVALID));
    return change_rights("LsaAddAccountRights", account, FALSE, rights, count);
}

FAKE(LsaRemoveAccountRights);
NTSTATUS fake_LsaRemoveAccountRights(LSA_HANDLE policy, PSID account, BOOLEAN all,
                                     PLSA_UNICODE_STRING rights, ULONG count) {
    REQUIRE(policy_has(policy, POLICY_LOOKUP_NAMES), nt_status(INVALID));
    return change_rights("LsaRemoveAccountRights", account, all, rights, all ? 0 : count);
}

FAKE(CreateProfile);
HRESULT fake_CreateProfile(LPCWSTR sid, LPCWSTR name, LPWSTR path, DWORD size) {
    REQUIRE(path && size >= MAX_PATH, E_INVALIDARG);
    MESSAGE answer = ask("CreateProfile", "ww", sid, name);
    if (!answer.status)
        wcscpy(path, next(&answer));
    return HRESULT_FROM_WIN32(answer.status);
}

FAKE(DeleteProfileW);
BOOL fake_DeleteProfileW(LPCWSTR sid, LPCWSTR path, LPCWSTR computer) {
    REQUIRE(!path && !computer, FALSE);
    return succeeded(tell("DeleteProfileW", "w", sid));
}
