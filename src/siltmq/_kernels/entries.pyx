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
    uint64_t major  # of the entry at hand
    int64_t minor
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
    return top_of(view.data, count_of(view, width), width)


cdef int64_t top_of(const uint8_t* entries, size_t count, size_t width) noexcept:
    cdef int64_t top = INT64_MIN
    cdef size_t index
    for index in range(count):
        top = max(top, (<const Entry*>(entries + index * width)).stamp)
    return top


def fences_of(entries, size_t width, size_t block_entries):
    cdef View view = View(entries)
    cdef Vector fences = Vector(sizeof(Fence))
    cdef Fence* fence
    cdef const uint8_t* block = view.data
    cdef size_t count, left = count_of(view, width)
    if block_entries == 0:
        raise ValueError("empty block")
    while left:
        count = min(left, block_entries)
        fence = <Fence*>fences.extend(1)
        memcpy(&fence.last, block + (count - 1) * width, sizeof(Entry))
        fence.last.stamp = top_of(block, count, width)
        fence.crc = extend_crc(0, block, count * width)
        block += count * width
        left -= count
    return fences.to_bytes()


cdef inline void advance(Input* source, const uint8_t* at) noexcept:
    source.at = at
    source.major = (<const Entry*>at).major
    source.minor = (<const Entry*>at).minor


cdef inline size_t first_of(const Input* inputs, size_t one, size_t other) noexcept:
    return other if before(inputs[other].at, inputs[one].major, inputs[one].minor) else one


cdef inline size_t replay(const Input* inputs, size_t* winners, size_t node, size_t first) noexcept:
    """The matches from a leaf up. Among hashes, a branch on who wins could not be predicted."""
    cdef uint64_t major = inputs[first].major, rival_major
    cdef size_t rival
    while node > 1:
        rival = winners[node ^ 1]
        rival_major = inputs[rival].major
        if rival_major == major:
            first = first_of(inputs, first, rival)
        else:
            first ^= (first ^ rival) & -<size_t>(rival_major < major)
            major = min(major, rival_major)
        node >>= 1
        winners[node] = first
    return first


@cython.final
cdef class Merger:
    # A tournament: node n holds the winner of nodes 2n and 2n + 1, and the inputs are the leaves.
    cdef Vector inputs, winners, merged
    cdef dict views

    def __cinit__(self, size_t width):
        self.inputs = Vector(sizeof(Input))
        self.winners = Vector(sizeof(size_t))
        self.merged = Vector(width)
        self.views = {}

    def __len__(self):
        return self.merged.count

    def feed(self, size_t number, chunk):
        cdef View view = View(chunk)
        if number in self.views or count_of(view, self.merged.width) == 0:
            raise ValueError("the input has not run dry, or the chunk is empty")
        self.views[number] = view
        cdef Input* added = <Input*>self.inputs.add()
        added.end, added.number = view.data + view.size, number
        advance(added, view.data)

    def run(self, size_t limit):
        cdef size_t count = self.inputs.count, width = self.merged.width, first, at
        if count == 0:
            return None
        cdef Input* inputs = <Input*>self.inputs.data
        cdef size_t* winners = self.play()
        cdef size_t room = min(limit - min(limit, self.merged.count), self.entries_held())
        cdef uint8_t* out = <uint8_t*>self.merged.extend(room)
        first = winners[1]
        while room:
            for at in range(0, width, 8):
                memcpy(out + at, inputs[first].at + at, 8)
            out += width
            room -= 1
            if inputs[first].at + width == inputs[first].end:
                self.merged.count -= room
                return self.remove(first)
            advance(inputs + first, inputs[first].at + width)
            first = replay(inputs, winners, count + first, first)
        return None

    cdef size_t* play(self) except NULL:
        cdef size_t count = self.inputs.count, node
        self.winners.count = 0
        cdef size_t* winners = <size_t*>self.winners.extend(2 * count)
        for node in range(count):
            winners[count + node] = node
        for node in reversed(range(1, count)):
            winners[node] = first_of(
                <Input*>self.inputs.data, winners[2 * node], winners[2 * node + 1]
            )
        return winners

    cdef size_t entries_held(self) noexcept:
        cdef Input* inputs = <Input*>self.inputs.data
        cdef size_t index, size = 0
        for index in range(self.inputs.count):
            size += inputs[index].end - inputs[index].at
        return size // self.merged.width

    cdef object remove(self, size_t index):
        cdef Input* inputs = <Input*>self.inputs.data
        number = inputs[index].number
        self.inputs.count -= 1
        inputs[index] = inputs[self.inputs.count]
        del self.views[number]
        return number

    def take(self):
        entries = self.merged.to_bytes()
        self.merged.count = 0
        return entries
