/* The system calls that differ between Linux and macOS. */
#pragma once
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

static int sync_file(int descriptor) {
#if defined(F_FULLFSYNC)
    return fcntl(descriptor, F_FULLFSYNC); /* macOS's fsync stops at the drive's cache */
#else
    return fdatasync(descriptor);
#endif
}

/* Returns the bytes read, or minus the error. A direct read is short only at the end. */
static int64_t read_range(int descriptor, char* to, int64_t size, int64_t offset, int direct) {
    int64_t filled = 0;
    while (filled < size) {
        ssize_t got = pread(descriptor, to + filled, size - filled, offset + filled);
        if (got < 0 && errno == EINTR) continue;
        if (got < 0) return -errno;
        filled += got;
        if (got == 0 || (direct && got % 512)) break;
    }
    return filled;
}

static int64_t read_uncached(int descriptor, char* to, int64_t size, int64_t offset) {
    int64_t result;
#if defined(O_DIRECT)
    /* The flag would hold for the log's writes too, so the file is opened once more. */
    char path[40];
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    int direct = open(path, O_RDONLY | O_DIRECT | O_CLOEXEC);
    if (direct >= 0) {
        result = read_range(direct, to, size, offset, 1);
        close(direct);
        if (result != -EINVAL) return result;
    }
#endif
    result = read_range(descriptor, to, size, offset, 0);
#if defined(POSIX_FADV_DONTNEED)
    posix_fadvise(descriptor, offset, size, POSIX_FADV_DONTNEED);
#endif
    return result;
}
