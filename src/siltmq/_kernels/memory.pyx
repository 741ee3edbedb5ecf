"""Containers of fixed-width rows, so that a row costs no Python object."""

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memcpy, memset

# `make fuzz` gives smaller vectors no spare room, in which AddressSanitizer would miss an overrun.
cdef extern from *:
    """
    #ifndef TIGHT_VECTOR_BYTES
    #define TIGHT_VECTOR_BYTES 0
    #endif
    """
    const size_t TIGHT_VECTOR_BYTES

# Peers choose some keys. Rows keep insertion order, so the seed never shows in a result.
cdef uint64_t HASH_SEED = <uint64_t><int64_t>hash("siltmq")


@cython.final
cdef class View:
    """A pointer into a Python buffer, valid while this object lives."""

    def __cinit__(self, source):
        PyObject_GetBuffer(source, &self.buffer, PyBUF_SIMPLE)
        self.data = <const uint8_t*>self.buffer.buf
        self.size = self.buffer.len

    def __dealloc__(self):
        PyBuffer_Release(&self.buffer)


@cython.final
cdef class Vector:
    """A growable array. Growing it invalidates pointers to its rows."""

    def __cinit__(self, size_t width):
        self.width = width

    def __dealloc__(self):
        free(self.data)

    cdef void* extend(self, size_t count) except NULL:
        """Append `count` uninitialised rows, and return the first."""
        cdef size_t capacity
        cdef void* grown
        if self.data == NULL or self.count + count > self.capacity:
            capacity = max(self.count + count, 2 * self.capacity, 1 + 256 // self.width)
            if (self.count + count) * self.width < TIGHT_VECTOR_BYTES:
                capacity = max(self.count + count, <size_t>1)
            grown = realloc(self.data, capacity * self.width)
            if grown == NULL:
                raise MemoryError
            self.data = <uint8_t*>grown
            self.capacity = capacity
        self.count += count
        return row_at(self, self.count - count)

    cdef void* add(self) except NULL:
        return memset(self.extend(1), 0, self.width)

    cdef bytes to_bytes(self):
        return self.data[:self.count * self.width] if self.count else b""


@cython.final
cdef class Capture:
    """A table's rows as of one moment, read in steps. A row is saved before it changes."""

    def __cinit__(self, Vector rows not None):
        self.rows = rows
        self.count = rows.count
        self.size = rows.count * rows.width
        self.saved = Vector(rows.width)
        self.is_saved = Vector(1)
        memset(self.is_saved.extend(self.count), 0, self.count)

    cdef int save(self, size_t index) except -1:
        if index < self.count and not self.is_saved.data[index]:
            memcpy(self.saved.extend(1), row_at(self.rows, index), self.rows.width)
            self.is_saved.data[index] = True
        return 0

    def read(self, size_t limit):
        while self.cursor < self.count and self.saved.count < limit:
            self.save(self.cursor)
            self.cursor += 1
        rows = self.saved.to_bytes()
        self.saved.count = 0
        return rows


cdef inline size_t hash_of(uint64_t major, int64_t minor) noexcept:
    cdef uint64_t mixed = (major ^ HASH_SEED) * 0x9E3779B97F4A7C15ULL
    mixed = (mixed ^ (mixed >> 32) ^ <uint64_t>minor) * 0xD6E8FEB86659FD93ULL
    mixed = (mixed ^ (mixed >> 32)) * 0xD6E8FEB86659FD93ULL
    return mixed >> 32


@cython.final
cdef class Table:
    """A hash table of rows that start with a Key. The rows lie side by side in `rows`.

    A slot holds a row's number plus one, or zero when it is free.
    """

    def __cinit__(self, size_t width):
        self.rows = Vector.__new__(Vector, width)
        self.rehash()

    def __dealloc__(self):
        free(self.slots)

    cdef size_t slot_of(self, uint64_t major, int64_t minor) noexcept:
        cdef size_t slot = hash_of(major, minor) & self.mask
        cdef Key* key
        while self.slots[slot]:
            key = <Key*>row_at(self.rows, self.slots[slot] - 1)
            if key.major == major and key.minor == minor:
                break
            slot = (slot + 1) & self.mask
        return slot

    cdef int rehash(self) except -1:
        cdef size_t size = 16, index, slot
        cdef Key* key
        while size < 2 * self.rows.count + 2:
            size *= 2
        cdef uint32_t* slots = <uint32_t*>calloc(size, sizeof(uint32_t))
        if slots == NULL:
            raise MemoryError
        free(self.slots)
        self.slots = slots
        self.mask = size - 1
        for index in range(self.rows.count):
            key = <Key*>row_at(self.rows, index)
            # The keys differ, so no other row need be looked at, which would miss the cache.
            slot = hash_of(key.major, key.minor) & self.mask
            while slots[slot]:
                slot = (slot + 1) & self.mask
            slots[slot] = index + 1
        return 0

    cdef void* find(self, uint64_t major, int64_t minor) noexcept:
        cdef uint32_t number = self.slots[self.slot_of(major, minor)]
        return row_at(self.rows, number - 1) if number else NULL

    cdef void* insert(self, uint64_t major, int64_t minor) except NULL:
        """Return the key's row, which is zeroed if it is new."""
        cdef Key* key = <Key*>self.find(major, minor)
        if key != NULL:
            self.touch(key)
            return key
        if 2 * self.rows.count > self.mask:
            self.rehash()
        key = <Key*>self.rows.add()
        key.major = major
        key.minor = minor
        self.slots[self.slot_of(major, minor)] = self.rows.count
        return key

    cdef int touch(self, void* row) except -1:
        """Call it before changing a row that `find` gave."""
        if self.capture is None:
            return 0
        if self.capture.cursor == self.capture.count:
            self.capture = None
            return 0
        return self.capture.save((<uint8_t*>row - self.rows.data) // self.rows.width)

    cdef Capture start_capture(self):
        """It spoils any earlier capture."""
        self.capture = Capture(self.rows)
        return self.capture

    cdef int remove(self, void* row) except -1:
        """Remove a row. The last row takes its place."""
        self.touch(row)
        self.touch(row_at(self.rows, self.rows.count - 1))
        cdef Key* key = <Key*>row
        cdef size_t hole = self.slot_of(key.major, key.minor), slot = hole, home
        cdef uint32_t number = self.slots[hole]
        # Close the hole, so that no probe sequence ends early.
        while True:
            slot = (slot + 1) & self.mask
            if not self.slots[slot]:
                break
            key = <Key*>row_at(self.rows, self.slots[slot] - 1)
            home = hash_of(key.major, key.minor)
            if ((slot - home) & self.mask) >= ((slot - hole) & self.mask):
                self.slots[hole] = self.slots[slot]
                hole = slot
        self.slots[hole] = 0
        self.rows.count -= 1
        if number <= self.rows.count:
            key = <Key*>row_at(self.rows, self.rows.count)
            self.slots[self.slot_of(key.major, key.minor)] = number
            memcpy(row, key, self.rows.width)
        return 0

    cdef int load(self, object rows) except -1:
        cdef View view = View(rows)
        if view.size % self.rows.width:
            raise ValueError("not a whole number of rows")
        self.rows.count = 0
        memcpy(self.rows.extend(view.size // self.rows.width), view.data, view.size)
        self.rehash()
        cdef size_t index
        cdef Key* key
        for index in range(self.rows.count):
            key = <Key*>row_at(self.rows, index)
            if self.slots[self.slot_of(key.major, key.minor)] != index + 1:
                self.rows.count = 0  # or `remove` would free the wrong slot
                self.rehash()
                raise ValueError("two rows have one key")
        return 0
