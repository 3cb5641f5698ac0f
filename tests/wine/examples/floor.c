/* The least that any launcher does: start the no-op on a desktop of its own, and wait for it. */
#include <windows.h>

int main(void) {
    wchar_t line[] = L"cmd.exe /d /c exit";
    STARTUPINFOW startup = {.cb = sizeof startup, .lpDesktop = L"floor"};
    PROCESS_INFORMATION started;
    return !CreateDesktopW(startup.lpDesktop, NULL, NULL, 0, GENERIC_ALL, NULL) ||
           !CreateProcessW(L"C:\\windows\\system32\\cmd.exe", line, NULL, NULL, FALSE, 0, NULL,
                           NULL, &startup, &started) ||
           WaitForSingleObject(started.hProcess, INFINITE) != WAIT_OBJECT_0;
}
