"""Kafka's primitive types, for the two APIs that are too hot for the general codec."""

cimport cython
from libc.string cimport memcpy

from .memory cimport load16, load32, load64, store16, store32, store64

from siltmq._errors import MalformedError

# Each element costs a row in memory, however few bytes it took on the wire.
MAX_ELEMENTS = 1_100_000


@cython.final
cdef class Reader:
    def __cinit__(self, body, bint flexible):
        self.view = View.__new__(View, body)
        self.end = self.view.size
        self.flexible = flexible
        self.elements_left = MAX_ELEMENTS

    cdef const uint8_t* take(self, size_t size) except NULL:
        if size > self.end - self.at:
            raise MalformedError("the request ends early")
        self.at += size
        return self.view.data + self.at - size

    cdef int16_t int16(self) except? -1:
        return load16(self.take(2))

    cdef int32_t int32(self) except? -1:
        return load32(self.take(4))

    cdef int64_t int64(self) except? -1:
        return load64(self.take(8))

    cdef int64_t varint(self) except -1:
        cdef int64_t value = 0
        cdef uint8_t byte
        cdef int shift
        for shift in range(0, 35, 7):
            byte = self.take(1)[0]
            value |= <int64_t>(byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise MalformedError("a varint is too long")

    cdef int64_t length(self, bint short) except -2:
        """The length of a string (`short`), bytes or an array; -1 for null."""
        cdef int64_t value
        if self.flexible:
            value = self.varint() - 1
        else:
            value = self.int16() if short else self.int32()
        if value < -1 or value > <int64_t>(self.end - self.at):
            raise MalformedError("a length is out of bounds")
        return value

    cdef int64_t count(self) except -1:
        cdef int64_t value = self.length(False)
        self.elements_left -= value
        if value < 0 or self.elements_left < 0:
            raise MalformedError("an array is null or too long")
        return value

    cdef str string(self, bint nullable):
        cdef int64_t size = self.length(True)
        if size < 0 and nullable:
            return None
        if size < 0 or size > 0x7FFF:
            raise MalformedError("a string is null or too long")
        try:
            return (<const char*>self.take(size))[:size].decode()
        except UnicodeDecodeError:
            raise MalformedError("a string is not UTF-8") from None

    cdef int skip_tags(self) except -1:
        cdef int64_t left = self.varint() if self.flexible else 0
        self.elements_left -= left
        if self.elements_left < 0:
            raise MalformedError("too many tagged fields")
        while left:
            self.varint()
            self.take(self.varint())
            left -= 1
        return 0


@cython.final
cdef class Writer:
    def __cinit__(self, bint flexible):
        self.out = Vector.__new__(Vector, 1)
        self.flexible = flexible

    cdef int raw(self, const void* data, size_t size) except -1:
        memcpy(self.out.extend(size), data, size)
        return 0

    cdef int int16(self, int16_t value) except -1:
        store16(<uint8_t*>self.out.extend(2), value)
        return 0

    cdef int int32(self, int32_t value) except -1:
        store32(<uint8_t*>self.out.extend(4), value)
        return 0

    cdef int int64(self, int64_t value) except -1:
        store64(<uint8_t*>self.out.extend(8), value)
        return 0

    cdef int length(self, int64_t value, bint short) except -1:
        if not self.flexible:
            return self.int16(value) if short else self.int32(value)
        value += 1
        while value >= 0x80:
            (<uint8_t*>self.out.extend(1))[0] = value & 0x7F | 0x80
            value >>= 7
        (<uint8_t*>self.out.extend(1))[0] = value
        return 0

    cdef int string(self, const char* text, size_t size) except -1:
        self.length(size, True)
        return self.raw(text, size)

    cdef int end_tags(self) except -1:
        if self.flexible:
            self.out.add()
        return 0

    cdef bytes take(self):
        written = self.out.to_bytes()
        self.out.count = 0
        return written


def read_client_id(request, bint flexible):
    cdef Reader reader = Reader.__new__(Reader, request, False)
    reader.take(8)
    cdef size_t size = max(<int64_t>0, reader.length(True))
    # Kafka doesn't refuse a client for its name.
    client_id = (<const char*>reader.take(size))[:size].decode("utf-8", "replace")
    reader.flexible = flexible
    reader.skip_tags()
    return client_id, reader.at
