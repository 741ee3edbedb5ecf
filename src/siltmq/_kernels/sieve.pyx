"""Runs a filter's program over the records of a batch. It leaves the GIL, since one may be huge."""

cimport cython
from libc.stdint cimport INT64_MAX, INT64_MIN, int32_t, int64_t, uint8_t, uint64_t
from libc.stdio cimport snprintf
from libc.stdlib cimport strtod
from libc.string cimport memcmp, memcpy

from . cimport batch as b
from .growing cimport Growing
from .memory cimport Vector, View, load16, load32, load64, store16, store32, store64
from .record cimport Cursor, Field, Record, read_field, read_record
from .tags cimport bits_of_tag


cdef extern from "string.h" nogil:
    void* memmem(const void* haystack, size_t size, const void* needle, size_t needle_size)


# In this order, AND is the least of two, OR the greatest, and NOT the mirror image.
cdef enum:
    NO = 0
    UNKNOWN = 1
    YES = 2

cpdef enum Op:
    AND
    OR
    NOT
    IS_NULL
    IS_TRUE
    SAME
    CONTAINS
    STARTS_WITH
    ENDS_WITH
    EQUAL
    LESS

cdef enum:
    MAX_NUMBER_BYTES = 64
    MAX_EXPONENT = 9999

cdef enum Reading:
    UNREAD
    NO_NUMBER
    WHOLE
    REAL


cdef struct Step:
    int32_t op
    int32_t left
    int32_t right


cdef struct Slot:
    Field text
    Reading reading
    int64_t whole
    double real


cdef Reading read_number(Slot* slot) noexcept nogil:
    """strtod is given no decimal point, since the locale decides what that looks like."""
    cdef char digits[MAX_NUMBER_BYTES + 16]
    cdef const uint8_t* at = slot.text.data
    cdef const uint8_t* end = at + slot.text.size
    cdef size_t count = 0
    cdef int exponent = 0, decimals = 0, sign = 1
    cdef uint64_t magnitude = 0
    cdef bint has_point = False, is_whole = True
    if not 0 < slot.text.size <= MAX_NUMBER_BYTES:
        return NO_NUMBER
    cdef bint is_negative = at[0] == c"-"
    at += is_negative or at[0] == c"+"
    while at < end and (c"0" <= at[0] <= c"9" or (at[0] == c"." and not has_point)):
        if at[0] == c".":
            has_point, is_whole = True, False
        else:
            digits[count] = at[0]
            count += 1
            decimals += has_point
            is_whole &= magnitude <= <uint64_t>INT64_MAX // 10
            magnitude = 10 * magnitude + (at[0] - c"0")
        at += 1
    if count == 0:
        return NO_NUMBER
    if at == end and is_whole and magnitude <= <uint64_t>INT64_MAX + is_negative:
        slot.whole = <int64_t>(0 - magnitude if is_negative else magnitude)
        slot.real = slot.whole
        return WHOLE
    if at < end:
        if at[0] | 0x20 != c"e":
            return NO_NUMBER
        at += 1
        if at < end and (at[0] == c"-" or at[0] == c"+"):
            sign = -1 if at[0] == c"-" else 1
            at += 1
        if at == end:
            return NO_NUMBER
        while at < end:
            if not c"0" <= at[0] <= c"9":
                return NO_NUMBER
            exponent = min(10 * exponent + (at[0] - c"0"), <int>MAX_EXPONENT)
            at += 1
    snprintf(digits + count, 16, "e%d", sign * exponent - decimals)
    slot.real = -strtod(digits, NULL) if is_negative else strtod(digits, NULL)
    return REAL


cdef inline bint is_number(Slot* slot) noexcept nogil:
    if slot.reading == UNREAD:
        slot.reading = read_number(slot)
    return slot.reading != NO_NUMBER


cdef inline bint says_true(Field text) noexcept nogil:
    return text.size == 4 and load32(text.data) | 0x20202020 == 0x74727565


cdef inline bint holds_at(Field text, int64_t start, Field part) noexcept nogil:
    return part.size <= text.size and memcmp(text.data + start, part.data, part.size) == 0


cdef inline uint8_t test(int32_t op, Slot* left, Slot* right) noexcept nogil:
    cdef Field one = left.text, other = right.text
    if op == IS_NULL:
        return YES * (one.size < 0)
    if one.size < 0 or other.size < 0:
        return UNKNOWN
    if op == SAME:
        return YES * (one.size == other.size and holds_at(one, 0, other))
    if op == IS_TRUE:
        return YES * says_true(one)
    if op == CONTAINS:
        return YES * (memmem(one.data, one.size, other.data, other.size) != NULL)
    if op == STARTS_WITH:
        return YES * holds_at(one, 0, other)
    if op == ENDS_WITH:
        return YES * holds_at(one, one.size - other.size, other)
    if not (is_number(left) and is_number(right)):
        return UNKNOWN
    if left.reading == WHOLE and right.reading == WHOLE:
        return YES * (left.whole == right.whole if op == EQUAL else left.whole < right.whole)
    return YES * (left.real == right.real if op == EQUAL else left.real < right.real)


@cython.final
cdef class Sieve:
    cdef tuple texts  # which `slots` point into
    cdef Vector slots, steps
    cdef size_t header_count

    def __cinit__(self, names, constants, steps):
        cdef Slot* slot
        cdef Step step
        cdef int depth = 0
        self.texts, self.header_count = (*names, *constants), len(names)
        self.slots, self.steps = Vector(sizeof(Slot)), Vector(sizeof(Step))
        for text in self.texts:
            slot = <Slot*>self.slots.add()
            slot.text = Field(NULL, -1) if text is None else Field(<bytes?>text, len(text))
            slot.reading = read_number(slot)
        for step.op, step.left, step.right in steps:
            depth += -1 if step.op in (AND, OR) else step.op != NOT
            if depth < 1 or not 0 <= step.op <= LESS:
                raise ValueError("not a program")
            if <size_t>step.left >= self.slots.count or <size_t>step.right >= self.slots.count:
                raise ValueError("no such slot")
            (<Step*>self.steps.add())[0] = step
        if depth != 1:
            raise ValueError("not a program")

    def sift(self, header, records, int64_t from_offset, bint copies):
        cdef View batch = View(header), body = View(records)
        if batch.size < b.BATCH_HEADER_BYTES:
            raise ValueError("short batch header")
        cdef Run run = Run(self, from_offset, copies)
        with nogil:
            run.sift(batch.data, body.data, body.size)
        return run.offsets.lend().cast("q"), run.kept.lend(), run.newest_ms

    def narrow_plain(
        self, batches, int64_t from_offset, size_t max_bytes, bint takes_transactional
    ):
        cdef View view = View(batches)
        cdef Run run = Run(self, from_offset, True)
        cdef const uint8_t* batch
        cdef size_t done = 0, size, start, count, total = 0
        cdef int hard = b.CODEC_MASK if takes_transactional else b.CODEC_MASK | b.TRANSACTIONAL
        run.kept.reserve(min(view.size, max_bytes))
        while size := b.batch_size(view.data + done, min(view.size, max_bytes) - done):
            batch, start = view.data + done, run.kept.size
            if load16(batch + b.ATTRIBUTES) & hard:
                break
            run.kept.append(batch, b.BATCH_HEADER_BYTES)
            run.sift(batch, batch + b.BATCH_HEADER_BYTES, size - b.BATCH_HEADER_BYTES)
            count, run.offsets.size = run.offsets.size // sizeof(int64_t), 0
            if count == 0:
                run.kept.size = start
            elif run.kept.size - start < size:
                amend(run.kept.data + start, run.kept.size - start, count, 0, run.newest_ms)
            done, total = done + size, total + count
        return run.kept.lend(), total, done


@cython.final
cdef class Run:
    """What one call works with, since several threads may run one program."""

    cdef Sieve sieve
    cdef Vector slots, stack
    cdef Growing offsets, kept
    cdef int64_t from_offset, newest_ms
    cdef bint copies

    def __cinit__(self, Sieve sieve not None, int64_t from_offset, bint copies):
        self.sieve, self.from_offset, self.copies = sieve, from_offset, copies
        self.slots, self.stack = Vector(sizeof(Slot)), Vector(1)
        cdef size_t count = sieve.slots.count
        memcpy(self.slots.extend(count), sieve.slots.data, count * sizeof(Slot))
        self.stack.extend(sieve.steps.count + 1)
        self.offsets, self.kept = Growing(), Growing()

    cdef int sift(self, const uint8_t* batch, const uint8_t* records, size_t size) except -1 nogil:
        cdef Cursor cursor = Cursor(records, records + (0 if b.is_marker(batch) else size))
        cdef Record record
        cdef int64_t offset
        self.newest_ms = INT64_MIN
        while read_record(&cursor, batch, &record):
            offset = load64(batch + b.BASE_OFFSET) + record.offset_delta
            if offset >= self.from_offset and self.matches(&record):
                self.offsets.append(&offset, sizeof(offset))
                self.newest_ms = max(self.newest_ms, b.time_of(batch, record.timestamp))
                if self.copies:
                    self.kept.append(records, cursor.at - records)
            records = cursor.at
        return 0

    cdef bint matches(self, const Record* record) noexcept nogil:
        cdef const Slot* names = <Slot*>self.sieve.slots.data
        cdef Slot* slots = <Slot*>self.slots.data
        cdef uint8_t* stack = self.stack.data
        cdef const Step* step
        cdef Cursor headers = record.headers
        cdef Field name, value
        cdef size_t index
        for index in range(self.sieve.header_count):
            slots[index].text.size, slots[index].reading = -1, UNREAD
        while read_field(&headers, &name) and read_field(&headers, &value):
            for index in range(self.sieve.header_count):
                if name.size == names[index].text.size and holds_at(name, 0, names[index].text):
                    slots[index].text = value
                    break
        for index in range(self.sieve.steps.count):
            step = <Step*>self.sieve.steps.data + index
            if step.op == NOT:
                stack[0] = YES - stack[0]
            elif step.op == AND:
                stack -= 1
                stack[0] = min(stack[0], stack[1])
            elif step.op == OR:
                stack -= 1
                stack[0] = max(stack[0], stack[1])
            else:
                stack += 1
                stack[0] = test(step.op, slots + step.left, slots + step.right)
        return stack[0] == YES


cdef void amend(
    uint8_t* batch, size_t size, int32_t count, int codec, int64_t newest_ms
) noexcept nogil:
    store16(batch + b.ATTRIBUTES, load16(batch + b.ATTRIBUTES) & ~b.CODEC_MASK | codec)
    store32(batch + b.RECORD_COUNT, count)
    store64(batch + b.MAX_TIMESTAMP, newest_ms)
    b.seal(batch, size)


def rebuild_batch(header, records, int32_t count, int codec, int64_t newest_ms):
    cdef View old = View(header), body = View(records)
    if old.size < b.BATCH_HEADER_BYTES:
        raise ValueError("short batch header")
    cdef bytearray rebuilt = bytearray(b.BATCH_HEADER_BYTES + body.size)
    cdef uint8_t* batch = rebuilt
    with nogil:
        memcpy(batch, old.data, b.BATCH_HEADER_BYTES)
        memcpy(batch + b.BATCH_HEADER_BYTES, body.data, body.size)
        amend(batch, b.BATCH_HEADER_BYTES + body.size, count, codec, newest_ms)
    return rebuilt


def count_plain(batches, int64_t from_offset):
    cdef View view = View(batches)
    cdef const uint8_t* batch
    cdef size_t done = 0, size, total = 0
    while size := b.batch_size(view.data + done, view.size - done):
        batch = view.data + done
        if load16(batch + b.ATTRIBUTES) & (b.CODEC_MASK | b.TRANSACTIONAL | b.CONTROL):
            return 0
        if load64(batch + b.BASE_OFFSET) < from_offset or load32(batch + b.RECORD_COUNT) < 1:
            return 0
        done, total = done + size, total + load32(batch + b.RECORD_COUNT)
    return total if done == view.size else 0


def last_of(batches):
    cdef View view = View(batches)
    cdef size_t start = 0, end = 0, size
    while size := b.batch_size(view.data + end, view.size - end):
        start, end = end, end + size
    return memoryview(batches)[start:end]


def summarize_tag(bytes tag not None):
    return bits_of_tag(tag, len(tag))
