/* Preloaded into weir, so that its disk fails while a file exists in $FAILING_DISK. This needs no
 * privilege, as a mount would. Sockets and the log are written by other calls. */
#define _GNU_SOURCE
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static int is_on(const char *fault) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("FAILING_DISK"), fault);
    return access(path, F_OK) == 0;
}

/* A full disk lets a file grow to the end of its last block, so a write can be cut short. */
ssize_t pwrite64(int fd, const void *bytes, size_t count, off64_t offset) {
    struct stat file;
    if (is_on("full") && fstat(fd, &file) == 0) {
        off64_t room = (file.st_size + 4095) / 4096 * 4096 - offset;
        if (room <= 0) {
            errno = ENOSPC;
            return -1;
        }
        count = count < (size_t)room ? count : (size_t)room;
    }
    return syscall(SYS_pwrite64, fd, bytes, count, offset);
}

/* Like Linux, it reports a lost write once, and succeeds when asked again. */
int fdatasync(int fd) {
    static int reported;
    if (is_on("broken") && !__atomic_exchange_n(&reported, 1, __ATOMIC_SEQ_CST)) {
        errno = EIO;
        return -1;
    }
    return syscall(SYS_fdatasync, fd);
}
