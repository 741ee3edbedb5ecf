"""The newest entries of an index. Within one major, minors must arrive in rising order."""

cimport cython
from libc.stdlib cimport qsort
from libc.string cimport memcpy

from .memory cimport row_at


# Entries stay in arrival order, and those of one major form a chain.
cdef struct Chain:
    uint64_t major
    int64_t unused  # the table's second key
    int32_t first
    int32_t last


cdef struct Link:
    int32_t previous
    int32_t next
    int32_t jump  # an earlier entry, spaced so that a search takes logarithmic time
    int32_t depth


cdef int by_major(const void* left, const void* right) noexcept nogil:
    cdef uint64_t one = (<Chain*>left).major, other = (<Chain*>right).major
    return (one > other) - (one < other)


@cython.final
cdef class MemTable:
    def __cinit__(self, size_t width):
        if width < sizeof(Entry) or width % 8:
            raise ValueError("bad entry width")
        self.entries = Vector(width)
        self.links = Vector(sizeof(Link))
        self.chains = Table(sizeof(Chain))

    def __len__(self):
        return self.entries.count

    cdef int insert(self, const Entry* entry) except -1:
        cdef int32_t index = self.entries.count, previous, jump
        cdef size_t known = self.chains.rows.count
        cdef Chain* chain = <Chain*>self.chains.insert(entry.major, 0)
        self.links.add()
        memcpy(self.entries.add(), entry, self.entries.width)
        cdef Link* links = <Link*>self.links.data
        if self.chains.rows.count > known:
            chain.first = index
            links[index] = Link(-1, -1, index, 0)
        else:
            # Skew-binary spacing: two jumps of equal length join into one.
            previous = chain.last
            jump = links[previous].jump
            if (
                links[previous].depth - links[jump].depth
                == links[jump].depth - links[links[jump].jump].depth
            ):
                jump = links[jump].jump
            else:
                jump = previous
            links[index] = Link(previous, -1, jump, links[previous].depth + 1)
            links[previous].next = index
        chain.last = index
        return 0

    cdef int32_t seek(self, uint64_t major, int64_t minor) noexcept:
        """The major's first entry at or after `minor`, or -1."""
        cdef Chain* chain = <Chain*>self.chains.find(major, 0)
        if chain == NULL or (<Entry*>row_at(self.entries, chain.last)).minor < minor:
            return -1
        cdef Link* links = <Link*>self.links.data
        cdef int32_t index = chain.last
        while index != chain.first:
            if (<Entry*>row_at(self.entries, links[index].previous)).minor < minor:
                break
            if (<Entry*>row_at(self.entries, links[index].jump)).minor >= minor:
                index = links[index].jump
            else:
                index = links[index].previous
        return index

    cdef int32_t following(self, int32_t index) noexcept:
        return (<Link*>row_at(self.links, index)).next

    def read(self, uint64_t major, int64_t minor, size_t limit):
        cdef Vector found = Vector(self.entries.width)
        cdef int32_t index = self.seek(major, minor)
        while index >= 0 and found.count < limit:
            memcpy(found.extend(1), row_at(self.entries, index), found.width)
            index = self.following(index)
        return found.to_bytes()


@cython.final
cdef class Sorter:
    def __cinit__(self, MemTable table not None, size_t count):
        self.table = table
        self.count = count
        self.index = -1
        self.chains = Vector(sizeof(Chain))
        cdef Vector chains = table.chains.rows
        if chains.count:
            memcpy(self.chains.extend(chains.count), chains.data, chains.count * sizeof(Chain))

    def sort(self):
        if self.chains.count:
            with nogil:
                qsort(self.chains.data, self.chains.count, sizeof(Chain), by_major)

    def read(self, size_t limit):
        cdef Vector chunk = Vector(self.table.entries.width)
        while chunk.count < limit:
            if 0 <= self.index < <int64_t>self.count:
                memcpy(chunk.extend(1), row_at(self.table.entries, self.index), chunk.width)
                self.index = self.table.following(self.index)
            elif self.next_chain < self.chains.count:
                self.index = (<Chain*>row_at(self.chains, self.next_chain)).first
                self.next_chain += 1
            else:
                break
        return chunk.to_bytes()
