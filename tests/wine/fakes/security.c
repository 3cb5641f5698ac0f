/* Reading and writing descriptors. The machine keeps them, and Wine's are left alone. */
#include "fakes.h"

#include <aclapi.h>

#define OWNERS (OWNER_SECURITY_INFORMATION | GROUP_SECURITY_INFORMATION)
#define PROTECTION (PROTECTED_DACL_SECURITY_INFORMATION | UNPROTECTED_DACL_SECURITY_INFORMATION)
#define PARTS (OWNERS | DACL_SECURITY_INFORMATION)

typedef union {
    UNICODE_STRING text;
    BYTE room[1024];
} ObjectText;

static BOOL is_a(HANDLE object, const wchar_t *type) {
    ObjectText found;
    return !NtQueryObject(object, ObjectTypeInformation, &found, sizeof found, NULL) &&
           !wcscmp(found.text.Buffer, type);
}

static SE_OBJECT_TYPE type_of(HANDLE object) {
    if (is_a(object, L"File") && GetFileType(object) == FILE_TYPE_DISK)
        return SE_FILE_OBJECT;
    BOOL is_window = is_a(object, L"Desktop") || is_a(object, L"WindowStation");
    return is_window ? SE_WINDOW_OBJECT : SE_KERNEL_OBJECT;
}

/* A type and a name, by which every process means the same object. */
static void put_object(Message *message, HANDLE object) {
    ObjectText type, name = {0};
    HANDLE self = GetCurrentProcess(), known;
    NtQueryObject(object, ObjectTypeInformation, &type, sizeof type, NULL);
    put(message, "w", type.text.Buffer);
    if (type_of(object) == SE_FILE_OBJECT) {
        put_file(message, object);
    } else if (type_of(object) == SE_WINDOW_OBJECT) {
        LAZY(L"user32", GetUserObjectInformationW)(object, UOI_NAME, &name, sizeof name, NULL);
        put(message, "w", &name);
    } else if (is_a(object, L"Process") || is_a(object, L"Thread")) {
        DuplicateHandle(self, object, self, &known, GENERIC_ALL, FALSE, 0);
        DWORD id = is_a(object, L"Process") ? GetProcessId(known) : GetThreadId(known);
        put(message, "w", _ultow(id, (wchar_t *)&name, 10));
        CloseHandle(known);
    } else {
        NtQueryObject(object, ObjectNameInformation, &name, sizeof name, NULL);
        put(message, "w", name.text.Buffer ? name.text.Buffer : L"");
    }
}

static DWORD read_descriptor(const char *name, HANDLE object, SECURITY_INFORMATION parts,
                             PSECURITY_DESCRIPTOR *descriptor) {
    REQUIRE(descriptor && !(parts & ~PARTS), ERROR_INVALID_PARAMETER);
    REQUIRE(has_rights(object, READ_CONTROL), ERROR_ACCESS_DENIED);
    MESSAGE call = question(name);
    put_object(&call, object);
    put(&call, "u", parts);
    MESSAGE answer = submit(&call);
    if (!answer.status) {
        DWORD length;
        void *found = next_bytes(&answer, &length);
        *descriptor = memcpy(LocalAlloc(LMEM_FIXED, length), found, length);
    }
    return answer.status;
}

static DWORD write_descriptor(const char *name, HANDLE object, SECURITY_INFORMATION parts,
                              PSECURITY_DESCRIPTOR descriptor) {
    REQUIRE(descriptor && !(parts & ~(PARTS | PROTECTION)), ERROR_INVALID_PARAMETER);
    REQUIRE((parts & PROTECTION) != PROTECTION, ERROR_INVALID_PARAMETER);
    ACCESS_MASK needed =
        (parts & OWNERS ? WRITE_OWNER : 0) | (parts & DACL_SECURITY_INFORMATION ? WRITE_DAC : 0);
    if (has_maximum_allowed(object) && !has_rights(object, needed))
        return ERROR_ACCESS_DENIED;
    REQUIRE(has_rights(object, needed), ERROR_ACCESS_DENIED);
    WORD control = ((SECURITY_DESCRIPTOR *)descriptor)->Control;
    MESSAGE call = question(name);
    put_object(&call, object);
    put(&call, "uDuu", parts, descriptor, control, has_maximum_allowed(object));
    MESSAGE answer = submit(&call);
    return answer.status;
}

FAKE(GetSecurityInfo);
DWORD fake_GetSecurityInfo(HANDLE object, SE_OBJECT_TYPE type, SECURITY_INFORMATION parts,
                           PSID *owner, PSID *group, PACL *dacl, PACL *sacl,
                           PSECURITY_DESCRIPTOR *descriptor) {
    REQUIRE(!sacl && type == type_of(object), ERROR_INVALID_PARAMETER);
    DWORD status = read_descriptor("GetSecurityInfo", object, parts, descriptor);
    BOOL unused;
    if (!status && owner)
        GetSecurityDescriptorOwner(*descriptor, owner, &unused);
    if (!status && group)
        GetSecurityDescriptorGroup(*descriptor, group, &unused);
    if (!status && dacl)
        GetSecurityDescriptorDacl(*descriptor, &unused, dacl, &unused);
    return status;
}

FAKE(SetSecurityInfo);
DWORD fake_SetSecurityInfo(HANDLE object, SE_OBJECT_TYPE type, SECURITY_INFORMATION parts,
                           PSID owner, PSID group, PACL dacl, PACL sacl) {
    REQUIRE(!sacl && type == type_of(object), ERROR_INVALID_PARAMETER);
    /* It reads the old descriptor to work out what is inherited. */
    REQUIRE(type != SE_FILE_OBJECT || has_rights(object, READ_CONTROL), ERROR_ACCESS_DENIED);
    SECURITY_DESCRIPTOR given = {
        SECURITY_DESCRIPTOR_REVISION, 0, SE_DACL_PRESENT, owner, group, NULL, dacl};
    return write_descriptor("SetSecurityInfo", object, parts, &given);
}

FAKE(GetKernelObjectSecurity);
BOOL fake_GetKernelObjectSecurity(HANDLE object, SECURITY_INFORMATION parts,
                                  PSECURITY_DESCRIPTOR buffer, DWORD size, LPDWORD needed) {
    REQUIRE(needed && (buffer || !size), FALSE);
    PSECURITY_DESCRIPTOR found;
    const char *name = size ? "GetKernelObjectSecurity" : "measure descriptor";
    if (!succeeded(read_descriptor(name, object, parts, &found)))
        return FALSE;
    *needed = GetSecurityDescriptorLength(found);
    if (*needed <= size)
        memcpy(buffer, found, *needed);
    LocalFree(found);
    return succeeded(*needed <= size ? ERROR_SUCCESS : ERROR_INSUFFICIENT_BUFFER);
}

FAKE(SetKernelObjectSecurity);
BOOL fake_SetKernelObjectSecurity(HANDLE object, SECURITY_INFORMATION parts,
                                  PSECURITY_DESCRIPTOR descriptor) {
    return succeeded(write_descriptor("SetKernelObjectSecurity", object, parts, descriptor));
}

/* MinGW declares this one only in its driver kit. */
NTSTATUS NTAPI NtSetSecurityObject(HANDLE, SECURITY_INFORMATION, PSECURITY_DESCRIPTOR);

FAKE(NtSetSecurityObject);
NTSTATUS fake_NtSetSecurityObject(HANDLE object, SECURITY_INFORMATION parts,
                                  PSECURITY_DESCRIPTOR descriptor) {
    return nt_status(write_descriptor("NtSetSecurityObject", object, parts, descriptor));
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
