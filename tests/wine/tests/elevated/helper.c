/* Plays the parts around penfold that the probe cannot: a terminal, a service and Python. */
#include <windows.h>

#include <sddl.h>
#include <stdio.h>

/* Importing this is what loads the fakes. */
__declspec(dllimport) BOOL WINAPI ProcessPrng(BYTE *bytes, SIZE_T length);

#define FAILED_HERE 99
/* A command that is signalled exits with this, plus the event. */
#define SIGNALLED 40

static void need(BOOL succeeded, const char *step) {
    if (!succeeded) {
        fprintf(stderr, "cannot %s: error %lu\n", step, GetLastError());
        ExitProcess(FAILED_HERE);
    }
}

static void touch(const char *path) {
    HANDLE file = CreateFileA(path, GENERIC_WRITE, 0, NULL, CREATE_ALWAYS, 0, NULL);
    need(file != INVALID_HANDLE_VALUE, "write a file");
    CloseHandle(file);
}

static void await_file(const char *path) {
    for (int tries = 0; GetFileAttributesA(path) == INVALID_FILE_ATTRIBUTES; tries++) {
        need(tries < 6000, "see the file");
        Sleep(20);
    }
}

/* What `os.mkdir(path, 0o700)` does from Python 3.12.4 on, and a file in that folder. */
static void make_private(const char *path) {
    SECURITY_ATTRIBUTES attributes = {.nLength = sizeof attributes};
    need(ConvertStringSecurityDescriptorToSecurityDescriptorA(
             "D:P(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)(A;OICI;FA;;;S-1-3-4)", SDDL_REVISION_1,
             &attributes.lpSecurityDescriptor, NULL),
         "build the descriptor");
    wchar_t name[MAX_PATH];
    swprintf(name, ARRAYSIZE(name), L"%hs", path);
    need(CreateDirectoryW(name, &attributes), "make the folder");
    wcscat(name, L"\\file");
    HANDLE file = CreateFileW(name, GENERIC_WRITE, 0, NULL, CREATE_NEW, 0, NULL);
    need(file != INVALID_HANDLE_VALUE, "write in the folder");
    CloseHandle(file);
}

static BOOL WINAPI leave(DWORD event) { ExitProcess(SIGNALLED + event); }

static BOOL WINAPI stay(DWORD event) { return event <= CTRL_BREAK_EVENT; }

static PROCESS_INFORMATION start(const char *text, DWORD flags, wchar_t *desktop) {
    wchar_t line[MAX_PATH];
    swprintf(line, ARRAYSIZE(line), L"%hs", text);
    STARTUPINFOW startup = {.cb = sizeof startup, .lpDesktop = desktop};
    PROCESS_INFORMATION started;
    need(CreateProcessW(NULL, line, NULL, NULL, !flags, flags, NULL, NULL, &startup, &started),
         "start the program");
    return started;
}

static DWORD finish(PROCESS_INFORMATION started) {
    DWORD code = FAILED_HERE;
    need(WaitForSingleObject(started.hProcess, 120000) == WAIT_OBJECT_0, "see the program end");
    GetExitCodeProcess(started.hProcess, &code);
    return code;
}

static DWORD as_a_service(const char *line) {
    HWINSTA station = CreateWindowStationW(L"Service-0x0-5eed$", 0, WINSTA_ALL_ACCESS, NULL);
    need(station && SetProcessWindowStation(station), "make the window station");
    need(CreateDesktopA("Default", NULL, NULL, 0, GENERIC_ALL, NULL) != NULL, "make the desktop");
    return finish(start(line, 0, L"Service-0x0-5eed$\\Default"));
}

static DWORD with_output_in_a_file(const char *line) {
    SECURITY_ATTRIBUTES inherited = {sizeof inherited, NULL, TRUE};
    HANDLE file = CreateFileA("output", GENERIC_WRITE, 0, &inherited, CREATE_ALWAYS, 0, NULL);
    need(SetStdHandle(STD_OUTPUT_HANDLE, file) && SetConsoleCtrlHandler(stay, TRUE), "redirect");
    return finish(start(line, 0, NULL));
}

/* Starts a program on a console of its own, and does to that console what a user can. */
static DWORD at_a_console(const char *action, const char *line) {
    PROCESS_INFORMATION started = start(line, CREATE_NO_WINDOW, NULL);
    await_file("started");
    FreeConsole();
    need(AttachConsole(started.dwProcessId) && SetConsoleCtrlHandler(stay, TRUE), "attach");
    if (!strcmp(action, "resize")) {
        HANDLE screen = CreateFileA("CONOUT$", GENERIC_READ | GENERIC_WRITE,
                                    FILE_SHARE_READ | FILE_SHARE_WRITE, NULL, OPEN_EXISTING, 0, 0);
        need(SetConsoleWindowInfo(screen, TRUE, &(SMALL_RECT){0, 0, 59, 19}), "resize");
    } else {
        DWORD event = strcmp(action, "break") ? CTRL_C_EVENT : CTRL_BREAK_EVENT;
        need(GenerateConsoleCtrlEvent(event, 0), "signal");
    }
    return finish(started);
}

int main(int count, char **words) {
    BYTE unused;
    ProcessPrng(&unused, sizeof unused);
    if (count == 2 && !strcmp(words[1], "wait")) {
        need(SetConsoleCtrlHandler(leave, TRUE), "handle signals");
        touch("started");
        await_file("finish");
        return 0;
    }
    need(count >= 3, "tell what to do");
    if (!strcmp(words[1], "service"))
        return as_a_service(words[2]);
    if (!strcmp(words[1], "redirect"))
        return with_output_in_a_file(words[2]);
    if (strcmp(words[1], "private"))
        return at_a_console(words[1], words[2]);
    for (int n = 2; n < count; n++)
        make_private(words[n]);
    return 0;
}
