"""The body of a thread that syncs files or reads past the page cache, and never takes the GIL.

A Python thread would wait for a busy loop's GIL after every job, for longer than the job took.
"""

from libc.errno cimport EINTR, errno
from libc.stdint cimport int64_t, uintptr_t
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec
from posix.unistd cimport read, write

from .memory cimport View


cdef extern from "disk_calls.h" nogil:
    int sync_file(int descriptor)
    int64_t read_uncached(int descriptor, char* to, int64_t size, int64_t offset)


# Smaller than PIPE_BUF, so threads that share the pipes never see half of one.
cdef struct Job:
    int64_t ticket
    int64_t descriptor
    uintptr_t address  # zero for a sync
    int64_t offset
    int64_t size  # on return: minus the error, the bytes read, or the nanoseconds of a sync


cdef int64_t now_ns() noexcept nogil:
    cdef timespec now
    clock_gettime(CLOCK_MONOTONIC, &now)
    return now.tv_sec * 1_000_000_000LL + now.tv_nsec


cdef int64_t run(Job* job) noexcept nogil:
    if job.address:
        return read_uncached(job.descriptor, <char*>job.address, job.size, job.offset)
    cdef int64_t began_ns = now_ns()
    return -errno if sync_file(job.descriptor) else now_ns() - began_ns


def address_of(buffer):
    cdef View view = View(buffer)
    if view.buffer.readonly:
        raise TypeError("the buffer is read-only")
    return <uintptr_t>view.data


def serve(int jobs, int results):
    cdef Job job
    cdef ssize_t size
    with nogil:
        while True:
            size = read(jobs, &job, sizeof(Job))
            if size < 0 and errno == EINTR:
                continue
            if size != sizeof(Job):
                break
            job.size = run(&job)
            while write(results, &job, sizeof(Job)) < 0 and errno == EINTR:
                pass
