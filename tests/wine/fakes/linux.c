/* Linux's own calls, which Wine lets a program make. Each of Winsock's would be several round trips
 * to Wine's server, and cost more than the call that is being faked. */
#include "fakes.h"

enum { OPEN = 2, CLOSE = 3, LSTAT = 6, SOCKET_CALL = 41, CONNECT = 42, SENDTO = 44 };
enum { RECVFROM = 45, FLOCK = 73, SHARED = 1, EXCLUSIVE = 2 };
enum { LINUX_ENOENT = 2, LINUX_EINTR = 4, CLOSE_ON_EXEC = 0x80000, NO_SIGPIPE = 0x4000 };

/* Returns the result, or the error's number negated. */
static INT64 call(INT64 number, INT64 first, INT64 second, INT64 third, INT64 fourth) {
    INT64 result;
    do {
        register INT64 r10 __asm__("r10") = fourth, r8 __asm__("r8") = 0, r9 __asm__("r9") = 0;
        __asm__ volatile("syscall"
                         : "=a"(result)
                         : "a"(number), "D"(first), "S"(second), "d"(third), "r"(r10), "r"(r8),
                           "r"(r9)
                         : "rcx", "r11", "memory");
    } while (result == -LINUX_EINTR);
    return result;
}

/* Both systems give Unix sockets and streams the same numbers. */
int linux_connect(const char *abstract_name) {
    struct {
        USHORT family;
        char zero, name[107];
    } address = {.family = AF_UNIX};
    lstrcpynA(address.name, abstract_name, sizeof address.name);
    INT64 length = offsetof(__typeof__(address), name) + strlen(address.name);
    INT64 socket = call(SOCKET_CALL, AF_UNIX, SOCK_STREAM | CLOSE_ON_EXEC, 0, 0);
    return call(CONNECT, socket, (INT64)&address, length, 0) ? -1 : socket;
}

INT64 linux_send(int socket, const void *bytes, size_t length) {
    return call(SENDTO, socket, (INT64)bytes, length, NO_SIGPIPE);
}

INT64 linux_receive(int socket, void *bytes, size_t room) {
    return call(RECVFROM, socket, (INT64)bytes, room, 0);
}

BOOL linux_lacks(const char *path) {
    UINT64 found[32];
    return call(LSTAT, (INT64)path, (INT64)found, 0, 0) == -LINUX_ENOENT;
}

int linux_lock(const char *path, BOOL is_exclusive) {
    int file = call(OPEN, (INT64)path, CLOSE_ON_EXEC, 0, 0);
    call(FLOCK, file, is_exclusive ? EXCLUSIVE : SHARED, 0, 0);
    return file;
}

void linux_unlock(const int *file) { call(CLOSE, *file, 0, 0, 0); }
