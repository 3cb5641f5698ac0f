/* Tokens. A handle is a real one of Wine's, whose id the machine maps to a token of the model. */
#include "fakes.h"

#define LARGEST_INFORMATION 0x10000
#define TOKEN_IS_RESTRICTED 40

UINT64 token_id(HANDLE token) {
    TOKEN_STATISTICS statistics;
    DWORD length;
    HANDLE self = GetCurrentProcess(), readable;
    /* A pseudo-handle stands for the caller's own token. */
    if ((INT_PTR)token < 0)
        return 0;
    if (GetTokenInformation(token, TokenStatistics, &statistics, sizeof statistics, &length))
        return statistics.TokenId.LowPart;
    if (!DuplicateHandle(self, token, self, &readable, TOKEN_QUERY, FALSE, 0))
        return 0;
    BOOL found =
        GetTokenInformation(readable, TokenStatistics, &statistics, sizeof statistics, &length);
    CloseHandle(readable);
    return found ? statistics.TokenId.LowPart : 0;
}

HANDLE new_token(UINT64 id, DWORD access, TOKEN_TYPE type) {
    HANDLE own, token = NULL;
    OpenProcessToken(GetCurrentProcess(), TOKEN_ALL_ACCESS, &own);
    DuplicateTokenEx(own, access, NULL, SecurityImpersonation, type, &token);
    CloseHandle(own);
    tell("name token", "qq", id, token_id(token));
    return token;
}

static BOOL hand_over(Message *answer, DWORD access, TOKEN_TYPE type, HANDLE *token) {
    if (!answer->status)
        *token = new_token(next_number(answer), access, type);
    return succeeded(answer->status);
}

FAKE(OpenProcessToken);
BOOL fake_OpenProcessToken(HANDLE process, DWORD access, PHANDLE token) {
    REQUIRE(token && has_rights(process, PROCESS_QUERY_LIMITED_INFORMATION), FALSE);
    MESSAGE answer = ask("OpenProcessToken", "qu", process_key(process), access);
    return hand_over(&answer, access, TokenPrimary, token);
}

FAKE(LogonUserW);
BOOL fake_LogonUserW(LPCWSTR user, LPCWSTR domain, LPCWSTR password, DWORD type, DWORD provider,
                     PHANDLE token) {
    REQUIRE(token && type == LOGON32_LOGON_INTERACTIVE && provider == LOGON32_PROVIDER_DEFAULT,
            FALSE);
    MESSAGE answer = ask("LogonUserW", "wwp", user, domain, password);
    return hand_over(&answer, TOKEN_ALL_ACCESS, TokenPrimary, token);
}

static void put_sids(Message *message, DWORD count, const SID_AND_ATTRIBUTES *sids) {
    put(message, "u", count);
    for (DWORD n = 0; n < count; n++)
        put(message, "S", sids[n].Sid);
}

FAKE(CreateRestrictedToken);
BOOL fake_CreateRestrictedToken(HANDLE source, DWORD flags, DWORD disable_count,
                                PSID_AND_ATTRIBUTES disable, DWORD privilege_count,
                                PLUID_AND_ATTRIBUTES privileges, DWORD restrict_count,
                                PSID_AND_ATTRIBUTES restricting, PHANDLE token) {
    REQUIRE(token && has_rights(source, TOKEN_DUPLICATE), FALSE);
    REQUIRE((disable || !disable_count) && (privileges || !privilege_count), FALSE);
    REQUIRE(restricting || !restrict_count, FALSE);
    for (DWORD n = 0; n < restrict_count; n++)
        REQUIRE(restricting[n].Attributes == 0, FALSE);
    MESSAGE call = question("CreateRestrictedToken");
    put(&call, "qu", token_id(source), flags);
    put_sids(&call, disable_count, disable);
    put_sids(&call, restrict_count, restricting);
    put(&call, "u", privilege_count);
    for (DWORD n = 0; n < privilege_count; n++)
        put(&call, "u", privileges[n].Luid.LowPart);
    MESSAGE answer = submit(&call);
    return hand_over(&answer, rights_of(source), TokenPrimary, token);
}

static void *take(BYTE **free, size_t size) {
    void *taken = memset(*free, 0, size);
    *free += (size + 7) & ~(size_t)7;
    return taken;
}

static void *take_next(BYTE **free, Message *answer) {
    DWORD length;
    void *field = next_bytes(answer, &length);
    return memcpy(take(free, length), field, length);
}

static void take_sids(BYTE **free, Message *answer, SID_AND_ATTRIBUTES *sids, DWORD count) {
    for (DWORD n = 0; n < count; n++) {
        sids[n].Sid = take_next(free, answer);
        sids[n].Attributes = next_number(answer);
    }
}

/* Writes the structure of a class, and returns its size. */
static DWORD lay_out(Message answer, TOKEN_INFORMATION_CLASS class, BYTE *start) {
    BYTE *free = start;
    DWORD count = next_number(&answer);
    if (class == TokenUser || class == TokenIntegrityLevel) {
        take_sids(&free, &answer, take(&free, sizeof(TOKEN_USER)), count);
    } else if (class == TokenGroups || class == TokenRestrictedSids) {
        TOKEN_GROUPS *groups = take(&free, offsetof(TOKEN_GROUPS, Groups[count]));
        take_sids(&free, &answer, groups->Groups, groups->GroupCount = count);
    } else if (class == TokenDefaultDacl || class == TokenOwner) {
        void **pointer = take(&free, sizeof *pointer);
        *pointer = take_next(&free, &answer);
    } else {
        *(DWORD *)start = count;
        return sizeof count;
    }
    return free - start;
}

FAKE(GetTokenInformation);
BOOL fake_GetTokenInformation(HANDLE token, TOKEN_INFORMATION_CLASS class, LPVOID buffer,
                              DWORD size, PDWORD needed) {
    REQUIRE(needed && (buffer || !size) && has_rights(token, TOKEN_QUERY), FALSE);
    // Windows refuses a larger buffer too, which Microsoft's page does not say.
    if (class == TokenElevation && size != sizeof(TOKEN_ELEVATION))
        return succeeded(ERROR_BAD_LENGTH);
    if (class == TokenSessionId || class == TokenType || class == TokenStatistics)
        return GetTokenInformation(token, class, buffer, size, needed);
    MESSAGE answer =
        ask(size ? "GetTokenInformation" : "measure token", "qu", token_id(token), class);
    if (answer.status)
        return succeeded(answer.status);
    BYTE *draft = malloc(LARGEST_INFORMATION);
    *needed = lay_out(answer, class, draft);
    free(draft);
    if (*needed > size)
        return succeeded(ERROR_INSUFFICIENT_BUFFER);
    REQUIRE((UINT_PTR)buffer % (*needed > sizeof(DWORD) ? sizeof(void *) : sizeof(DWORD)) == 0,
            FALSE);
    return lay_out(answer, class, buffer) > 0;
}

FAKE(IsTokenRestricted);
BOOL fake_IsTokenRestricted(HANDLE token) {
    DWORD is_restricted = 0, length;
    fake_GetTokenInformation(token, TOKEN_IS_RESTRICTED, &is_restricted, sizeof(DWORD), &length);
    return is_restricted != 0;
}

FAKE(SetTokenInformation);
BOOL fake_SetTokenInformation(HANDLE token, TOKEN_INFORMATION_CLASS class, LPVOID value,
                              DWORD size) {
    REQUIRE(value && size >= sizeof(void *) && has_rights(token, TOKEN_ADJUST_DEFAULT), FALSE);
    REQUIRE(class != TokenIntegrityLevel || size >= sizeof(TOKEN_MANDATORY_LABEL), FALSE);
    const char *format = class == TokenDefaultDacl ? "quA" : "quS";
    return succeeded(tell("SetTokenInformation", format, token_id(token), class, *(void **)value));
}

FAKE(ImpersonateLoggedOnUser);
BOOL fake_ImpersonateLoggedOnUser(HANDLE token) {
    REQUIRE(has_rights(token, TOKEN_QUERY | TOKEN_DUPLICATE), FALSE);
    return succeeded(tell("ImpersonateLoggedOnUser", "q", token_id(token)));
}

FAKE(RevertToSelf);
BOOL fake_RevertToSelf(void) { return succeeded(tell("RevertToSelf", "")); }
