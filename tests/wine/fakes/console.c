/* What Wine lacks of consoles and sessions. */
#include "fakes.h"

#define MOST_ATTACHED 64

/* Wine cannot resize one, so the call is only recorded. */
FAKE(ResizePseudoConsole);
HRESULT fake_ResizePseudoConsole(HPCON console, COORD size) {
    REQUIRE(console && size.X > 0 && size.Y > 0, E_INVALIDARG);
    DWORD status = tell("ResizePseudoConsole", "uu", size.X, size.Y);
    return HRESULT_FROM_WIN32(status);
}

/* Wine delivers only Ctrl-C. Windows starts a thread in each process of the console. */
FAKE(GenerateConsoleCtrlEvent);
BOOL fake_GenerateConsoleCtrlEvent(DWORD event, DWORD group) {
    REQUIRE(event <= CTRL_BREAK_EVENT && !group, FALSE);
    if (event == CTRL_C_EVENT)
        return GenerateConsoleCtrlEvent(event, group);
    FARPROC deliver = GetProcAddress(GetModuleHandleW(L"kernelbase"), "CtrlRoutine");
    DWORD ids[MOST_ATTACHED], count = GetConsoleProcessList(ids, ARRAYSIZE(ids));
    REQUIRE(deliver && count <= ARRAYSIZE(ids), FALSE);
    for (DWORD n = 0; n < count; n++) {
        HANDLE process = OpenProcess(PROCESS_ALL_ACCESS, FALSE, ids[n]);
        CloseHandle(CreateRemoteThread(process, NULL, 0, (LPTHREAD_START_ROUTINE)(void *)deliver,
                                       (void *)(UINT_PTR)event, 0, NULL));
        CloseHandle(process);
    }
    return count > 0;
}

/* Wine has one session. A process on a service's window station is taken to be in session 0. */
FAKE(ProcessIdToSessionId);
BOOL fake_ProcessIdToSessionId(DWORD process, DWORD *session) {
    REQUIRE(process == GetCurrentProcessId() && session, FALSE);
    wchar_t name[MAX_PATH] = L"";
    HWINSTA station = LAZY(L"user32", GetProcessWindowStation)();
    LAZY(L"user32", GetUserObjectInformationW)(station, UOI_NAME, name, sizeof name, NULL);
    *session = wcsncmp(name, L"Service-", wcslen(L"Service-")) != 0;
    return TRUE;
}
