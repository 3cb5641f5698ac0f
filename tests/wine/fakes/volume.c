/* The kind of volume that a test has chosen. Wine has one kind. */
#include "fakes.h"

static BOOL has_acls, needs_long_ids;
static wchar_t subst_letter, subst_folder[LONGEST_PATH];

void learn_volume(void) {
    MESSAGE answer = ask("volume", "");
    has_acls = next_number(&answer);
    needs_long_ids = next_number(&answer);
    subst_letter = next_number(&answer);
    lstrcpynW(subst_folder, next(&answer), ARRAYSIZE(subst_folder));
}

FAKE(GetVolumeInformationByHandleW);
BOOL fake_GetVolumeInformationByHandleW(HANDLE file, LPWSTR label, DWORD label_size, LPDWORD serial,
                                        LPDWORD longest_name, LPDWORD flags, LPWSTR system,
                                        DWORD system_size) {
    if (!GetVolumeInformationByHandleW(file, label, label_size, serial, longest_name, flags, system,
                                       system_size))
        return FALSE;
    if (flags && !has_acls)
        *flags &= ~FILE_PERSISTENT_ACLS;
    if (system && !has_acls)
        lstrcpynW(system, L"FAT32", system_size);
    return TRUE;
}

/* Microsoft's page does not promise that this ID is unique on ReFS. */
FAKE(GetFileInformationByHandle);
BOOL fake_GetFileInformationByHandle(HANDLE file, LPBY_HANDLE_FILE_INFORMATION found) {
    BOOL is_found = GetFileInformationByHandle(file, found);
    if (is_found && needs_long_ids)
        found->nFileIndexHigh = found->nFileIndexLow = MAXDWORD;
    return is_found;
}

void lengthen_id(FILE_ID_INFO *found) {
    found->FileId.Identifier[sizeof found->FileId - 1] = needs_long_ids;
}

/* Wine has only short IDs. */
FAKE(OpenFileById);
HANDLE fake_OpenFileById(HANDLE hint, LPFILE_ID_DESCRIPTOR id, DWORD access, DWORD share,
                         LPSECURITY_ATTRIBUTES reserved, DWORD flags) {
    REQUIRE(id && id->dwSize == sizeof *id && !reserved, INVALID_HANDLE_VALUE);
    REQUIRE(id->Type == ExtendedFileIdType || !needs_long_ids, INVALID_HANDLE_VALUE);
    FILE_ID_DESCRIPTOR shortened = *id;
    shortened.Type = FileIdType;
    return OpenFileById(hint, &shortened, access, share, NULL, flags);
}

/* Windows names a file by its volume. Wine names it by the nearest drive, a `subst` one too. */
FAKE(GetFinalPathNameByHandleW);
DWORD fake_GetFinalPathNameByHandleW(HANDLE file, LPWSTR path, DWORD room, DWORD flags) {
    const size_t letter = wcslen(L"\\\\?\\"), root = wcslen(L"\\\\?\\X:\\");
    DWORD length = GetFinalPathNameByHandleW(file, path, room, flags);
    if (!length || length >= room || path[letter] != subst_letter)
        return length;
    wchar_t whole[2 * LONGEST_PATH] = L"\\\\?\\";
    wcscat(whole, subst_folder);
    if (length > root)
        wcsncat(whole, path + root - 1, LONGEST_PATH);
    if (wcslen(whole) >= room)
        return wcslen(whole) + 1;
    return wcslen(wcscpy(path, whole));
}
