"""Searching and merging sorted arrays of index entries."""

cimport cython
from libc.stdint cimport INT64_MIN, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from .crc cimport extend_crc
from .memory cimport Vector, View
from .memtable cimport Entry


# What a run remembers of a block. It is an entry itself, so the same searches serve it.
cdef struct Fence:
    Entry last  # with the block's top stamp
    uint64_t crc


cdef struct Input:
    const uint8_t* at
    const uint8_t* end
    size_t number


FENCE_BYTES = sizeof(Fence)


cdef size_t count_of(View view, size_t width) except? 0:
    if width < sizeof(Entry) or width % 8 or view.size % width:
        raise ValueError("not a whole number of entries")
    return view.size // width


cdef inline bint before(const uint8_t* at, uint64_t major, int64_t minor) noexcept:
    cdef const Entry* entry = <const Entry*>at
    return entry.major < major or (entry.major == major and entry.minor < minor)


def lower_bound(entries, size_t width, uint64_t major, int64_t minor):
    cdef View view = View(entries)
    cdef size_t low = 0, high = count_of(view, width), middle
    while low < high:
        middle = (low + high) // 2
        if before(view.data + middle * width, major, minor):
            low = middle + 1
        else:
            high = middle
    return low


def find_stamp(entries, size_t width, size_t start, size_t end, int64_t stamp):
    cdef View view = View(entries)
    end = min(end, count_of(view, width))
    while start < end and (<const Entry*>(view.data + start * width)).stamp < stamp:
        start += 1
    return start


def top_stamp(entries, size_t width):
    cdef View view = View(entries)
    return top_of(view, width)


cdef int64_t top_of(View view, size_t width) except? -1:
    cdef int64_t top = INT64_MIN
    cdef size_t index
    for index in range(count_of(view, width)):
        top = max(top, (<const Entry*>(view.data + index * width)).stamp)
    return top


def fence_of(block, size_t width):
    cdef View view = View(block)
    cdef Fence fence
    if count_of(view, width) == 0:
        raise ValueError("empty block")
    memcpy(&fence.last, view.data + view.size - width, sizeof(Entry))
    fence.last.stamp = top_of(view, width)
    fence.crc = extend_crc(0, view.data, view.size)
    return (<const char*>&fence)[:sizeof(Fence)]


cdef inline bint precedes(Input* one, Input* other) noexcept:
    return before(one.at, (<const Entry*>other.at).major, (<const Entry*>other.at).minor)


@cython.final
cdef class Merger:
    cdef Vector heap, merged
    cdef dict views

    def __cinit__(self, size_t width):
        self.heap = Vector(sizeof(Input))
        self.merged = Vector(width)
        self.views = {}

    def __len__(self):
        return self.merged.count

    def feed(self, size_t number, chunk):
        cdef View view = View(chunk)
        if number in self.views or count_of(view, self.merged.width) == 0:
            raise ValueError("the input has not run dry, or the chunk is empty")
        self.views[number] = view
        cdef Input added = Input(view.data, view.data + view.size, number)
        cdef size_t place = self.heap.count
        self.heap.add()
        cdef Input* heap = <Input*>self.heap.data
        while place and precedes(&added, heap + (place - 1) // 2):
            heap[place] = heap[(place - 1) // 2]
            place = (place - 1) // 2
        heap[place] = added

    def run(self, size_t limit):
        cdef Input* heap = <Input*>self.heap.data
        cdef size_t number
        while self.heap.count and self.merged.count < limit:
            memcpy(self.merged.extend(1), heap.at, self.merged.width)
            heap.at += self.merged.width
            if heap.at == heap.end:
                number = heap.number
                self.heap.count -= 1
                heap[0] = heap[self.heap.count]
                self.sink()
                del self.views[number]
                return number
            self.sink()
        return None

    cdef void sink(self) noexcept:
        cdef Input* heap = <Input*>self.heap.data
        cdef size_t place = 0, child = 1
        while child < self.heap.count:
            child += child + 1 < self.heap.count and precedes(heap + child + 1, heap + child)
            if not precedes(heap + child, heap + place):
                return
            heap[place], heap[child] = heap[child], heap[place]
            place, child = child, 2 * child + 1

    def take(self):
        entries = self.merged.to_bytes()
        self.merged.count = 0
        return entries
