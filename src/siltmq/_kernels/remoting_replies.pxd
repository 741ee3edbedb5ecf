# Writes the responses to a stored send and to a pull with messages, as `wire/frames.py` would.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, strlen

from .memory cimport Vector, store16, store32
from .record cimport Field
from .send_properties cimport decimal_of


cdef struct Receipt:
    int32_t opaque, queue_id
    uint32_t queue, count
    int64_t offset


cdef struct Found:
    int32_t opaque
    int64_t next_offset, start_offset, end_offset


cdef inline uint64_t physical_offset(uint32_t queue, int64_t offset) noexcept:
    """As in `rocketmq/ids.py`."""
    cdef uint64_t choice = 0
    while <uint64_t>queue >> (10 + 3 * choice):
        choice += 1
    cdef int offset_bits = 50 - 3 * choice
    return choice << 60 | <uint64_t>queue << offset_bits | offset & (<uint64_t>1 << offset_bits) - 1


cdef inline int put_text(Vector out, const char* text) except -1:
    memcpy(out.extend(strlen(text)), text, strlen(text))
    return 0


cdef inline int put_decimal(Vector out, int64_t number) except -1:
    cdef uint8_t room[20]
    cdef Field digits = decimal_of(number, room + 20)
    memcpy(out.extend(digits.size), digits.data, digits.size)
    return 0


cdef inline int put_ids(Vector out, const Receipt* receipt, bytes host_hex) except -1:
    cdef const char* digits = "0123456789ABCDEF"
    cdef uint8_t* at
    cdef uint64_t place
    cdef uint32_t index, digit
    for index in range(receipt.count):
        if index:
            put_text(out, ",")
        memcpy(out.extend(len(host_hex)), <const char*>host_hex, len(host_hex))
        place, at = physical_offset(receipt.queue, receipt.offset + index), <uint8_t*>out.extend(16)
        for digit in range(16):
            at[digit] = digits[place >> (60 - 4 * digit) & 15]
    return 0


cdef inline int64_t begin_sized(Vector out) except -1:
    out.extend(4)
    return out.count


cdef inline void end_sized(Vector out, size_t start) noexcept:
    store32(out.data + start - 4, out.count - start)


cdef struct Head:
    bint is_binary
    int32_t opaque
    int version
    const char* remark
    size_t start, fields_start


cdef inline int begin_head(Vector out, Head* head) except -1:
    """Of a successful response. Its fields follow, and then `end_head`."""
    cdef uint8_t* fixed
    head.start = out.count
    out.extend(8)
    if not head.is_binary:
        put_text(out, '{"code":0,"extFields":{')
        head.fields_start = out.count
        return 0
    fixed = <uint8_t*>out.extend(17)
    store32(fixed, 0)  # the code and the language
    store16(fixed + 3, head.version)
    store32(fixed + 5, head.opaque)
    store32(fixed + 9, 1)  # it is a response
    store32(fixed + 13, strlen(head.remark))
    put_text(out, head.remark)
    head.fields_start = begin_sized(out)
    return 0


cdef inline int end_head(Vector out, const Head* head, size_t body_bytes) except -1:
    if head.is_binary:
        end_sized(out, head.fields_start)
    else:
        put_text(out, '},"flag":1,"language":"JAVA","opaque":')
        put_decimal(out, head.opaque)
        if head.remark[0]:
            put_text(out, ',"remark":"')
            put_text(out, head.remark)
            put_text(out, '"')
        put_text(out, ',"serializeTypeCurrentRPC":"JSON","version":')
        put_decimal(out, head.version)
        put_text(out, "}")
    store32(out.data + head.start, out.count - head.start - 4 + body_bytes)
    end_sized(out, head.start + 8)
    out.data[head.start + 4] = head.is_binary
    return 0


cdef inline int64_t begin_field(Vector out, const Head* head, const char* name) except -1:
    """Its value follows, which JSON must need no escapes for, and then `end_field`."""
    if head.is_binary:
        store16(<uint8_t*>out.extend(2), strlen(name))
        put_text(out, name)
        return begin_sized(out)
    if out.count > head.fields_start:
        put_text(out, ",")
    put_text(out, '"')
    put_text(out, name)
    put_text(out, '":"')
    return out.count


cdef inline int end_field(Vector out, const Head* head, size_t start) except -1:
    if not head.is_binary:
        return put_text(out, '"')
    end_sized(out, start)
    return 0


cdef inline int put_number(Vector out, const Head* head, const char* name, int64_t value) except -1:
    cdef size_t start = begin_field(out, head, name)
    put_decimal(out, value)
    return end_field(out, head, start)


cdef inline int put_stored(
    Vector out, const Receipt* receipt, bint is_binary, bytes host_hex, int version
) except -1:
    cdef Head head = Head(is_binary, receipt.opaque, version, "", 0, 0)
    begin_head(out, &head)
    cdef size_t start = begin_field(out, &head, "msgId")
    put_ids(out, receipt, host_hex)
    end_field(out, &head, start)
    put_number(out, &head, "queueId", receipt.queue_id)
    put_number(out, &head, "queueOffset", receipt.offset)
    start = begin_field(out, &head, "TRACE_ON")
    put_text(out, "true")
    end_field(out, &head, start)
    return end_head(out, &head, 0)


cdef inline int put_found(
    Vector out, const Found* found, bint is_binary, int version, size_t body_bytes
) except -1:
    cdef Head head = Head(is_binary, found.opaque, version, "FOUND", 0, 0)
    begin_head(out, &head)
    put_number(out, &head, "suggestWhichBrokerId", 0)
    put_number(out, &head, "nextBeginOffset", found.next_offset)
    put_number(out, &head, "minOffset", found.start_offset)
    put_number(out, &head, "maxOffset", found.end_offset)
    return end_head(out, &head, body_bytes)
