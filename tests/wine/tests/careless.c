/* A program that tries the fakes. It prints the status of each call of the part that it is given.
 */
#include <windows.h>

#include <lm.h>
#include <stdio.h>

/* Importing this is what loads the fakes. */
__declspec(dllimport) BOOL WINAPI ProcessPrng(BYTE *bytes, SIZE_T length);

static DWORD add_user(wchar_t *name, DWORD flags) {
    USER_INFO_1 user = {name, L"Made-up-passw0rd", .usri1_priv = USER_PRIV_USER,
                        .usri1_flags = flags};
    return NetUserAdd(NULL, 1, (BYTE *)&user, NULL);
}

static DWORD restrict_token(DWORD access, DWORD attributes) {
    SID everyone = {SID_REVISION, 1, {SECURITY_WORLD_SID_AUTHORITY}, {SECURITY_WORLD_RID}};
    SID_AND_ATTRIBUTES only = {&everyone, attributes};
    HANDLE own, restricted;
    OpenProcessToken(GetCurrentProcess(), access, &own);
    return CreateRestrictedToken(own, 0, 0, NULL, 0, NULL, 1, &only, &restricted) ? 0
                                                                                  : GetLastError();
}

static void report(DWORD status) {
    printf("%lu ", status);
    fflush(stdout);
}

int main(int count, char **words) {
    BYTE unused;
    ProcessPrng(&unused, sizeof unused);
    if (count > 1 && !strcmp(words[1], "accounts")) {
        report(add_user(L"first", UF_SCRIPT));
        report(add_user(L"second", UF_SCRIPT));
    } else if (count > 1 && !strcmp(words[1], "misuse")) {
        report(restrict_token(TOKEN_DUPLICATE, 0));
        report(restrict_token(TOKEN_QUERY, 0));
        report(restrict_token(TOKEN_DUPLICATE, SE_GROUP_ENABLED));
        report(add_user(L"third", 0));
    } else {
        wchar_t line[] = L"cmd /c echo x>inside & echo x>\\Users\\bob\\outside";
        STARTUPINFOW startup = {.cb = sizeof startup};
        PROCESS_INFORMATION cmd;
        if (CreateProcessW(NULL, line, NULL, NULL, TRUE, 0, NULL, NULL, &startup, &cmd))
            WaitForSingleObject(cmd.hProcess, INFINITE);
    }
    return 0;
}
