"""Times the phases of requests. In Python, that added a tenth to the cost of a small one."""

cimport cython
from libc.stdint cimport int64_t

from time import perf_counter

cdef object clock = perf_counter

cdef enum:
    MAX_BOUNDS = 63
    TOTAL = 0
    QUEUE = 1
    LOCAL = 2


@cython.final
cdef class PhaseTimes:
    cdef double bounds[MAX_BOUNDS]
    cdef size_t bound_count
    cdef int64_t counts[3][MAX_BOUNDS + 1]
    cdef double sums[3]

    def __cinit__(self, bounds_s):
        if len(bounds_s) > MAX_BOUNDS:
            raise ValueError("too many bounds")
        for bound in bounds_s:
            self.bounds[self.bound_count] = bound
            self.bound_count += 1

    @property
    def total(self):
        return self.read(TOTAL)

    @property
    def queue(self):
        return self.read(QUEUE)

    @property
    def local(self):
        return self.read(LOCAL)

    cdef tuple read(self, int phase):
        cdef size_t index
        counts = [self.counts[phase][index] for index in range(self.bound_count + 1)]
        return counts, self.sums[phase]

    cpdef observe(self, double queue_s, double local_s, double total_s, int64_t count=1):
        self.add(QUEUE, queue_s, count)
        self.add(LOCAL, local_s, count)
        self.add(TOTAL, total_s, count)

    cdef void add(self, int phase, double seconds, int64_t count) noexcept:
        cdef size_t index = 0
        while index < self.bound_count and self.bounds[index] < seconds:
            index += 1
        self.counts[phase][index] += count
        self.sums[phase] += seconds * count


@cython.final
cdef class Stopwatch:
    cdef double ready_s, began_s, local_s
    cdef bint is_paused
    cdef object work, steps

    def __cinit__(self, double ready_s, double began_s):
        self.ready_s, self.began_s = ready_s, began_s

    @staticmethod
    def paused():
        cdef double now_s = clock()
        cdef Stopwatch made = Stopwatch(now_s, now_s)
        made.is_paused = True
        return made

    def pause(self):
        self.local_s += <double>clock() - self.began_s
        self.is_paused = True

    def run(self, work):
        self.work, self.steps = work, work.__await__()
        return self

    def stop(self, PhaseTimes times not None, int64_t count=1):
        cdef double now_s = clock()
        cdef double local_s = self.local_s if self.is_paused else now_s - self.began_s
        if count > 0:
            times.observe(self.began_s - self.ready_s, local_s / count, now_s - self.ready_s, count)

    # The rest makes it a coroutine, which stands for the work.

    @property
    def cr_frame(self):
        return getattr(self.work, "cr_frame", None)

    def __await__(self):
        return self

    def __iter__(self):
        return self

    def __next__(self):
        return self.step(self.steps.send, (None,))

    def send(self, value):
        return self.step(self.steps.send, (value,))

    def throw(self, *error):
        return self.step(self.steps.throw, error)

    def close(self):
        self.steps.close()

    cdef object step(self, resume, tuple arguments):
        cdef double began_s = clock()
        try:
            return resume(*arguments)
        finally:
            self.local_s += <double>clock() - began_s
