/* The system calls that differ between Linux and macOS. */
#pragma once
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#if defined(__linux__)
#include <linux/aio_abi.h>
#include <sys/syscall.h>
#endif

static int sync_file(int descriptor) {
#if defined(F_FULLFSYNC)
    return fcntl(descriptor, F_FULLFSYNC); /* macOS's fsync stops at the drive's cache */
#else
    return fdatasync(descriptor);
#endif
}

/* Unlike posix_fallocate, it leaves the size alone, and never falls back on writing zeros. */
static void reserve_range(int descriptor, int64_t offset, int64_t size) {
#if defined(FALLOC_FL_KEEP_SIZE)
    (void)!fallocate(descriptor, FALLOC_FL_KEEP_SIZE, offset, size);
#endif
}

typedef struct {
    int64_t offset, size;
} Range;

/* What a thread keeps between its reads. It starts as zeros. */
typedef struct {
    unsigned long context;
    int lacks_context;
} Reader;

/* Returns the bytes read, or minus the error. A direct read is short only at the end. */
static int64_t read_range(int descriptor, char* to, Range range, int direct) {
    int64_t filled = 0;
    while (filled < range.size) {
        ssize_t got = pread(descriptor, to + filled, range.size - filled, range.offset + filled);
        if (got < 0 && errno == EINTR) continue;
        if (got < 0) return -errno;
        filled += got;
        if (got == 0 || (direct && got % 512)) break;
    }
    return filled;
}

/* Returns once the system uses none of the reader's buffers. */
static void close_reader(Reader* reader) {
#if defined(__linux__)
    if (reader->context) syscall(SYS_io_destroy, reader->context);
#endif
    reader->context = 0;
}

enum { MOST_AT_ONCE = 64 };

/* Hands the disk all ranges at once, which costs it one request's signals and not each one's.
   Returns a bit for each that is read whole. Any other is for `read_range` to try and to explain. */
static uint64_t read_at_once(Reader* reader, int direct, char* to, const Range* ranges, long count) {
    uint64_t whole = 0;
#if defined(__linux__)
    if (!reader->context && !reader->lacks_context)
        reader->lacks_context = syscall(SYS_io_setup, MOST_AT_ONCE, &reader->context) != 0;
    if (!reader->context) return 0;
    struct iocb requests[MOST_AT_ONCE], *list[MOST_AT_ONCE];
    struct io_event events[MOST_AT_ONCE];
    memset(requests, 0, count * sizeof *requests);
    for (long i = 0; i < count; to += ranges[i++].size) {
        list[i] = &requests[i];
        requests[i].aio_data = i;
        requests[i].aio_lio_opcode = IOCB_CMD_PREAD;
        requests[i].aio_fildes = direct;
        requests[i].aio_buf = (uintptr_t)to;
        requests[i].aio_nbytes = ranges[i].size;
        requests[i].aio_offset = ranges[i].offset;
    }
    for (long left = syscall(SYS_io_submit, reader->context, count, list); left > 0;) {
        long got = syscall(SYS_io_getevents, reader->context, left, left, events, NULL);
        if (got < 0 && errno != EINTR) {
            close_reader(reader);
            break;
        }
        for (long i = 0; i < got; i++, left--)
            whole |= (uint64_t)(events[i].res == ranges[events[i].data].size) << events[i].data;
    }
#endif
    return whole;
}

/* `direct` is the reader if the descriptor bypasses the page cache, and else null. */
static int64_t read_ranges(Reader* direct, int file, char* to, const Range* ranges, int64_t count) {
    int64_t filled = 0;
    uint64_t whole = 0;
    for (int64_t i = 0; i < count; i++, whole >>= 1) {
        int64_t next = count - i < MOST_AT_ONCE ? count - i : MOST_AT_ONCE;
        if (direct && i % MOST_AT_ONCE == 0 && next > 1)
            whole = read_at_once(direct, file, to + filled, ranges + i, next);
        int64_t got = whole & 1 ? ranges[i].size : read_range(file, to + filled, ranges[i], !!direct);
        if (got < 0) return got;
        filled += got;
        if (got < ranges[i].size) break;
    }
    return filled;
}

/* Reads the ranges to lie side by side. Returns the bytes up to the first that is missing, or minus
   the error. */
static int64_t read_uncached(Reader* reader, int file, char* to, const Range* ranges, int64_t count) {
    int64_t result;
#if defined(O_DIRECT)
    /* The flag would hold for the log's writes too, so the file is opened once more. */
    char path[40];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    int direct = open(path, O_RDONLY | O_DIRECT | O_CLOEXEC);
    if (direct >= 0) {
        result = read_ranges(reader, direct, to, ranges, count);
        close(direct);
        if (result != -EINVAL) return result;
    }
#endif
    result = read_ranges(NULL, file, to, ranges, count);
#if defined(POSIX_FADV_DONTNEED)
    for (int64_t i = 0; i < count; i++)
        posix_fadvise(file, ranges[i].offset, ranges[i].size, POSIX_FADV_DONTNEED);
#endif
    return result;
}
