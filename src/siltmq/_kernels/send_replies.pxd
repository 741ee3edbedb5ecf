# Writes the response to a RocketMQ send that is stored, as `remoting/wire/frames.py` would.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, strlen

from .memory cimport Vector, store16, store32
from .record cimport Field
from .send_properties cimport decimal_of


cdef struct Receipt:
    int32_t opaque, queue_id
    uint32_t queue, count
    int64_t offset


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


cdef inline int put_json_header(
    Vector out, const Receipt* receipt, bytes host_hex, int version
) except -1:
    put_text(out, '{"code":0,"extFields":{"msgId":"')
    put_ids(out, receipt, host_hex)
    put_text(out, '","queueId":"')
    put_decimal(out, receipt.queue_id)
    put_text(out, '","queueOffset":"')
    put_decimal(out, receipt.offset)
    put_text(out, '","TRACE_ON":"true"},"flag":1,"language":"JAVA","opaque":')
    put_decimal(out, receipt.opaque)
    put_text(out, ',"serializeTypeCurrentRPC":"JSON","version":')
    put_decimal(out, version)
    return put_text(out, "}")


cdef inline int64_t begin_sized(Vector out) except -1:
    out.extend(4)
    return out.count


cdef inline void end_sized(Vector out, size_t start) noexcept:
    store32(out.data + start - 4, out.count - start)


cdef inline int64_t begin_field(Vector out, const char* name) except -1:
    store16(<uint8_t*>out.extend(2), strlen(name))
    put_text(out, name)
    return begin_sized(out)


cdef inline int put_binary_header(
    Vector out, const Receipt* receipt, bytes host_hex, int version
) except -1:
    cdef uint8_t* fixed = <uint8_t*>out.extend(17)
    store32(fixed, 0)  # the code and the language
    store16(fixed + 3, version)
    store32(fixed + 5, receipt.opaque)
    store32(fixed + 9, 1)  # it is a response
    store32(fixed + 13, 0)  # without a remark
    cdef size_t fields = begin_sized(out), start = begin_field(out, "msgId")
    put_ids(out, receipt, host_hex)
    end_sized(out, start)
    start = begin_field(out, "queueId")
    put_decimal(out, receipt.queue_id)
    end_sized(out, start)
    start = begin_field(out, "queueOffset")
    put_decimal(out, receipt.offset)
    end_sized(out, start)
    start = begin_field(out, "TRACE_ON")
    put_text(out, "true")
    end_sized(out, start)
    end_sized(out, fields)
    return 0


cdef inline int put_reply(
    Vector out, const Receipt* receipt, bint is_binary, bytes host_hex, int version
) except -1:
    cdef size_t frame = begin_sized(out), header = begin_sized(out)
    if is_binary:
        put_binary_header(out, receipt, host_hex, version)
    else:
        put_json_header(out, receipt, host_hex, version)
    end_sized(out, frame)
    end_sized(out, header)
    out.data[frame] = is_binary
    return 0
