"""The body of a thread that syncs files or reads them, and never takes the GIL.

A Python thread would wait for a busy loop's GIL after every job, for longer than the job took.
"""

from libc.errno cimport EINTR, errno
from libc.stdint cimport int64_t, uintptr_t
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec
from posix.unistd cimport read, write

from .memory cimport View


cdef extern from "disk_calls.h" nogil:
    ctypedef struct Range:
        pass

    ctypedef struct Reader:
        unsigned long context
        int lacks_context

    int sync_file(int descriptor)
    void reserve_range(int descriptor, int64_t offset, int64_t size)
    int64_t read_uncached(Reader* reader, int file, char* to, const Range* ranges, int64_t count)
    int64_t read_ranges(Reader* direct, int file, char* to, const Range* ranges, int64_t count)
    void close_reader(Reader* reader)


cpdef enum Kind:
    SYNC, READ, READ_UNCACHED


# Smaller than PIPE_BUF, so threads that share the pipes never see half of one.
cdef struct Job:
    int64_t ticket
    int64_t kind
    int64_t descriptor
    char* buffer
    const Range* ranges
    int64_t count  # on return: minus the error, the bytes read, or the nanoseconds of a sync


cdef int64_t now_ns() noexcept nogil:
    cdef timespec now
    clock_gettime(CLOCK_MONOTONIC, &now)
    return now.tv_sec * 1_000_000_000LL + now.tv_nsec


cdef int64_t run(Job* job, Reader* reader) noexcept nogil:
    if job.kind == READ_UNCACHED:
        return read_uncached(reader, job.descriptor, job.buffer, job.ranges, job.count)
    if job.kind == READ:
        return read_ranges(NULL, job.descriptor, job.buffer, job.ranges, job.count)
    cdef int64_t began_ns = now_ns()
    return -errno if sync_file(job.descriptor) else now_ns() - began_ns


def address_of(buffer):
    cdef View view = View(buffer)
    if view.buffer.readonly:
        raise TypeError("the buffer is read-only")
    return <uintptr_t>view.data


def reserve(int descriptor, int64_t offset, int64_t size):
    with nogil:
        reserve_range(descriptor, offset, size)


def serve(int jobs, int results):
    cdef Job job
    cdef Reader reader = Reader(0, False)
    cdef ssize_t size
    with nogil:
        while True:
            size = read(jobs, &job, sizeof(Job))
            if size < 0 and errno == EINTR:
                continue
            if size != sizeof(Job):
                break
            job.count = run(&job, &reader)
            while write(results, &job, sizeof(Job)) < 0 and errno == EINTR:
                pass
        close_reader(&reader)
