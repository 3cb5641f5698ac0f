/* Reading and writing descriptors. The machine keeps them, and Wine's are left alone. */
#include "fakes.h"

typedef union {
    UNICODE_STRING text;
    BYTE room[1024];
} ObjectText;

static BOOL is(const ObjectText *type, const wchar_t *name) {
    return type->text.Buffer && !wcscmp(type->text.Buffer, name);
}

/* A type and a name, by which every process means the same object. */
static void put_object(Message *message, HANDLE object) {
    ObjectText type = {0}, name = {0};
    HANDLE self = GetCurrentProcess(), known;
    NtQueryObject(object, ObjectTypeInformation, &type, sizeof type, NULL);
    put(message, "w", type.text.Buffer);
    if (is(&type, L"File")) {
        put_file(message, object);
    } else if (is(&type, L"Desktop") || is(&type, L"WindowStation")) {
        LAZY(L"user32", GetUserObjectInformationW)(object, UOI_NAME, &name, sizeof name, NULL);
        put(message, "w", &name);
    } else if (is(&type, L"Process") || is(&type, L"Thread")) {
        DuplicateHandle(self, object, self, &known, GENERIC_ALL, FALSE, 0);
        DWORD id = is(&type, L"Process") ? GetProcessId(known) : GetThreadId(known);
        put(message, "w", _ultow(id, (wchar_t *)&name, 10));
        CloseHandle(known);
    } else {
        NtQueryObject(object, ObjectNameInformation, &name, sizeof name, NULL);
        put(message, "w", name.text.Buffer ? name.text.Buffer : L"");
    }
}

FAKE(GetKernelObjectSecurity);
BOOL fake_GetKernelObjectSecurity(HANDLE object, SECURITY_INFORMATION parts,
                                  PSECURITY_DESCRIPTOR buffer, DWORD size, LPDWORD needed) {
    REQUIRE(needed && (buffer || !size) && has_rights(object, READ_CONTROL), FALSE);
    REQUIRE(!(parts & ~(OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION)), FALSE);
    MESSAGE call = question(size ? "GetKernelObjectSecurity" : "measure descriptor");
    put_object(&call, object);
    put(&call, "u", parts);
    MESSAGE answer = submit(&call);
    if (answer.status)
        return succeeded(answer.status);
    void *found = next_bytes(&answer, needed);
    if (*needed > size)
        return succeeded(ERROR_INSUFFICIENT_BUFFER);
    memcpy(buffer, found, *needed);
    return TRUE;
}

/* MinGW declares this one only in its driver kit. */
NTSTATUS NTAPI NtSetSecurityObject(HANDLE, SECURITY_INFORMATION, PSECURITY_DESCRIPTOR);

FAKE(NtSetSecurityObject);
NTSTATUS fake_NtSetSecurityObject(HANDLE object, SECURITY_INFORMATION parts,
                                  PSECURITY_DESCRIPTOR descriptor) {
    const NTSTATUS invalid = nt_status(ERROR_INVALID_PARAMETER);
    BOOL sets_owner = parts & OWNER_SECURITY_INFORMATION,
         sets_dacl = parts & DACL_SECURITY_INFORMATION;
    REQUIRE(descriptor && !(parts & ~(OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION)),
            invalid);
    if (!has_rights(object, (sets_owner ? WRITE_OWNER : 0) | (sets_dacl ? WRITE_DAC : 0)))
        return nt_status(ERROR_ACCESS_DENIED);
    MESSAGE call = question("NtSetSecurityObject");
    put_object(&call, object);
    put(&call, "uDu", parts, descriptor, ((SECURITY_DESCRIPTOR *)descriptor)->Control);
    MESSAGE answer = submit(&call);
    return nt_status(answer.status);
}

PSECURITY_DESCRIPTOR descriptor_in(const SECURITY_ATTRIBUTES *attributes) {
    REQUIRE(!attributes || attributes->nLength == sizeof *attributes, NULL);
    return attributes ? attributes->lpSecurityDescriptor : NULL;
}

FAKE(CreateDesktopW);
HDESK fake_CreateDesktopW(LPCWSTR name, LPCWSTR device, LPDEVMODEW mode, DWORD flags,
                          ACCESS_MASK access, LPSECURITY_ATTRIBUTES attributes) {
    const ACCESS_MASK objects = DESKTOP_READOBJECTS | DESKTOP_WRITEOBJECTS;
    BOOL has_all = access & GENERIC_ALL;
    REQUIRE(name && !wcschr(name, L'\\') && !device && !mode, NULL);
    REQUIRE(has_all || access & DESKTOP_CREATEWINDOW, NULL);
    REQUIRE(has_all || !(access & (READ_CONTROL | WRITE_DAC | WRITE_OWNER)) ||
                (access & objects) == objects,
            NULL);
    if (!succeeded(tell("CreateDesktopW", "wD", name, descriptor_in(attributes))))
        return NULL;
    return LAZY(L"user32", CreateDesktopW)(name, NULL, NULL, flags, access, NULL);
}
