"""The payload of a frame of batches: the batches side by side, then each one's label."""

cimport cython
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_Resize
from libc.stdint cimport SIZE_MAX
from libc.string cimport memcpy

from .batch cimport BATCH_HEADER_BYTES, batch_size, crc_matches
from .crc cimport extend_crc

HEADER_BYTES = FRAME_HEADER_BYTES
LABEL_BYTES = sizeof(Label)


@cython.final
cdef class FrameBuffer:
    def __cinit__(self, size_t borrow_bytes=SIZE_MAX):
        self.borrow_bytes = borrow_bytes
        self.loans = []
        self.buffer = bytearray()
        self.labels = Vector(sizeof(Label))
        self.size = FRAME_HEADER_BYTES

    @property
    def count(self):
        return self.labels.count

    cdef uint8_t* reserve(self, size_t size) except NULL:
        if self.size + size > <size_t>len(self.buffer):
            PyByteArray_Resize(self.buffer, self.size + size)
        self.size += size
        return <uint8_t*>PyByteArray_AS_STRING(self.buffer) + self.size - size

    cdef uint8_t* add(self, Label label, View source, size_t start, size_t size) except NULL:
        """Add a batch, and return its header for the caller to complete."""
        cdef uint8_t* place = self.reserve(size)
        (<Label*>self.labels.add())[0] = label
        if size < self.borrow_bytes:
            return <uint8_t*>memcpy(place, source.data + start, size)
        records = memoryview(<object>source.buffer.obj)[start + BATCH_HEADER_BYTES:start + size]
        self.loans.append((self.size - size + BATCH_HEADER_BYTES, records))
        return <uint8_t*>memcpy(place, source.data + start, BATCH_HEADER_BYTES)

    def take(self, bytes insert not None=b""):
        memcpy(self.reserve(len(insert)), <const char*>insert, len(insert))
        cdef size_t directory = self.labels.count * sizeof(Label)
        cdef uint8_t* end = self.reserve(directory)
        if directory:
            memcpy(end, self.labels.data, directory)
        frame = memoryview(self.buffer)[:self.size]
        self.size = FRAME_HEADER_BYTES
        self.labels.count = 0
        self.loans = []
        return frame


@cython.final
cdef class BatchWalk:
    """Steps through a payload. It stops early, and stays in bounds, if the lengths are wrong."""

    def __cinit__(self, payload, size_t count):
        self.payload = View.__new__(View, payload)
        if count <= self.payload.size // sizeof(Label):
            self.count = count
            self.end = self.payload.size - count * sizeof(Label)

    cdef bint advance(self) noexcept:
        self.start += self.size
        self.batch = self.payload.data + self.start
        self.size = batch_size(self.batch, self.end - self.start)
        if self.size == 0 or self.index == self.count:
            return False
        cdef Label label
        memcpy(&label, self.payload.data + self.end + sizeof(Label) * self.index, sizeof(Label))
        self.queue, self.tags = label.queue, label.tags
        self.index += 1
        return True


def checksum_batches(payload, size_t count, uint32_t crc):
    cdef BatchWalk walk = BatchWalk(payload, count)
    while walk.advance():
        crc = extend_crc(crc, walk.batch, BATCH_HEADER_BYTES)
    return extend_crc(crc, walk.batch, walk.payload.size - walk.start)


def list_batches(payload, size_t count, bint only_corrupt=False):
    cdef BatchWalk walk = BatchWalk(payload, count)
    found = []
    while walk.advance():
        if not (only_corrupt and crc_matches(walk.batch, walk.size)):
            found.append((walk.queue, walk.start, walk.size))
    return found
