# Reads the header of a RocketMQ send or pull, as clients write it. What is unusual gives False.

from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport INT32_MAX, INT32_MIN, int32_t, int64_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memchr, memset

from .memory cimport load16, load32
from .record cimport Cursor, Field, is_named

cdef enum:
    SEND = 10
    SEND_V2 = 310
    SEND_BATCH = 320
    PULL = 11
    LITE_PULL = 361
    PREFIX_BYTES = 8
    FIXED_BYTES = 13  # of a binary header: code, language, version, opaque and flag
    MAX_NUMBER_DIGITS = 18
    MAX_FIELDS = 48  # Java writes each twice in a binary header that it has signed

cdef enum Kind:
    SENDS, PULLS

cdef enum Slot:
    TOPIC, QUEUE, SYSTEM_FLAG, BORN, FLAG, PROPERTIES, RETRIES, IS_BATCH, BROKER
    ACCESS_KEY, SIGNATURE, OTHER


cdef struct Pair:
    Field name, value


cdef struct Header:
    int64_t code, opaque, flag
    bint is_escaped  # its properties are as JSON spells them
    Field slots[<int>OTHER + 1]
    int field_count
    Pair fields[<int>MAX_FIELDS]  # all, as they came


cdef inline bint is_of(Kind kind, int64_t code) noexcept:
    if kind == PULLS:
        return code == PULL or code == LITE_PULL
    return code == SEND_V2 or code == SEND_BATCH or code == SEND


cdef inline Slot slot_of(int64_t code, Field name) noexcept:
    if name.size == 9 and is_named(name, "AccessKey"):
        return ACCESS_KEY
    if name.size == 9 and is_named(name, "Signature"):
        return SIGNATURE
    if code == SEND:
        return slot_of_word(name)
    if name.size != 1:
        return OTHER
    if c"e" <= name.data[0] <= c"j":
        return <Slot>(<int>QUEUE + name.data[0] - c"e")
    if name.data[0] == c"b":
        return TOPIC
    return IS_BATCH if name.data[0] == c"m" else BROKER if name.data[0] == c"n" else OTHER


cdef inline Slot slot_of_word(Field name) noexcept:
    return (
        TOPIC if is_named(name, "topic")
        else QUEUE if is_named(name, "queueId")
        else SYSTEM_FLAG if is_named(name, "sysFlag")
        else BORN if is_named(name, "bornTimestamp")
        else FLAG if is_named(name, "flag")
        else PROPERTIES if is_named(name, "properties")
        else RETRIES if is_named(name, "reconsumeTimes")
        else IS_BATCH if is_named(name, "batch")
        else BROKER if is_named(name, "bname")
        else OTHER
    )


cdef inline void begin(Header* header, int64_t code, bint is_escaped) noexcept:
    header.code, header.is_escaped = code, is_escaped
    header.opaque = header.flag = header.field_count = 0
    memset(header.slots, 0, sizeof(header.slots))


cdef inline bint keep_field(Header* header, Slot slot, Field name, Field value) noexcept:
    if header.field_count == MAX_FIELDS:
        return False
    header.slots[<int>slot], header.fields[header.field_count] = value, Pair(name, value)
    header.field_count += 1
    return True


cdef inline bint is_text(Field field) except -1:
    cdef uint8_t bits = 0
    cdef int64_t index
    for index in range(field.size):
        bits |= field.data[index]
    if bits >= 0x80:
        try:
            PyUnicode_DecodeUTF8(<char*>field.data, field.size, NULL)
        except UnicodeDecodeError:
            return False
    return True


cdef inline bint read_number(Field text, int64_t least, int64_t most, int64_t* number) noexcept:
    """An empty text is 0."""
    cdef bint is_negative = text.size > 1 and text.data[0] == c"-"
    cdef int64_t index, value = 0
    if text.size > MAX_NUMBER_DIGITS:
        return False
    for index in range(is_negative, text.size):
        if not c"0" <= text.data[index] <= c"9":
            return False
        value = 10 * value + text.data[index] - c"0"
    number[0] = -value if is_negative else value
    return least <= number[0] <= most


cdef inline bint take_sized(Cursor* cursor, int width, Field* field) noexcept:
    if cursor.end - cursor.at < width:
        return False
    field.size = <uint16_t>load16(cursor.at) if width == 2 else <uint32_t>load32(cursor.at)
    field.data = cursor.at + width
    if field.size > cursor.end - field.data:
        return False
    cursor.at = field.data + field.size
    return True


cdef inline bint read_binary_header(Cursor cursor, Kind kind, Header* header) except -1:
    cdef Field name, value
    if cursor.end - cursor.at < FIXED_BYTES or not is_of(kind, load16(cursor.at)):
        return False
    begin(header, load16(cursor.at), False)
    header.opaque, header.flag = load32(cursor.at + 5), load32(cursor.at + 9)
    cursor.at += FIXED_BYTES
    if not (take_sized(&cursor, 4, &value) and is_text(value)):  # the remark
        return False
    if not take_sized(&cursor, 4, &value) or cursor.at != cursor.end:
        return False
    cursor.at = value.data
    while cursor.at < cursor.end:
        if not (take_sized(&cursor, 2, &name) and take_sized(&cursor, 4, &value)):
            return False
        if not (is_text(name) and is_text(value)):
            return False
        if not keep_field(header, slot_of(header.code, name), name, value):
            return False
    return True


cdef inline bint take_byte(Cursor* cursor, uint8_t byte) noexcept:
    if cursor.at == cursor.end or cursor.at[0] != byte:
        return False
    cursor.at += 1
    return True


cdef inline bint take_string(Cursor* cursor, Field* text, bint may_escape) noexcept:
    if not take_byte(cursor, c'"'):
        return False
    cdef const uint8_t* at = cursor.at
    while at < cursor.end and at[0] != c'"':
        if at[0] == c"\\":
            if not may_escape or at + 1 == cursor.end:
                return False
            at += 1
        at += 1
    text[0] = Field(cursor.at, at - cursor.at)
    cursor.at = at
    return take_byte(cursor, c'"')


cdef inline bint take_int32(Cursor* cursor, int64_t* number) noexcept:
    cdef const uint8_t* start = cursor.at
    take_byte(cursor, c"-")
    cdef const uint8_t* digits = cursor.at
    while cursor.at < cursor.end and c"0" <= cursor.at[0] <= c"9":
        cursor.at += 1
    if cursor.at == digits or (digits[0] == c"0" and cursor.at > digits + 1):
        return False
    return read_number(Field(start, cursor.at - start), INT32_MIN, INT32_MAX, number)


cdef inline bint take_fields(Cursor* cursor, Header* header) noexcept:
    cdef Field name, value
    cdef Slot slot
    if not take_byte(cursor, c"{"):
        return False
    while take_string(cursor, &name, False) and take_byte(cursor, c":"):
        slot = slot_of(header.code, name)
        # Its escapes are checked when they are undone, so it must not be replaced.
        if slot == PROPERTIES and header.slots[<int>slot].data != NULL:
            return False
        if not take_string(cursor, &value, slot == PROPERTIES):
            return False
        if not keep_field(header, slot, name, value):
            return False
        if not take_byte(cursor, c","):
            return take_byte(cursor, c"}")
    return False


cdef inline bint read_json_header(Cursor cursor, Kind kind, Header* header) except -1:
    """It must have no spaces, and its code first."""
    cdef Field name, value, whole = Field(cursor.at, cursor.end - cursor.at)
    cdef int64_t code, version
    cdef bint is_read, has_fields = False
    if not (take_byte(&cursor, c"{") and take_string(&cursor, &name, False)):
        return False
    if not (is_named(name, "code") and take_byte(&cursor, c":") and take_int32(&cursor, &code)):
        return False
    if not is_of(kind, code):
        return False
    begin(header, code, True)
    while take_byte(&cursor, c","):
        if not (take_string(&cursor, &name, False) and take_byte(&cursor, c":")):
            return False
        if is_named(name, "extFields"):
            is_read = not has_fields and take_fields(&cursor, header)
            has_fields = True
        elif is_named(name, "opaque"):
            is_read = take_int32(&cursor, &header.opaque)
        elif is_named(name, "flag"):
            is_read = take_int32(&cursor, &header.flag)
        elif is_named(name, "version"):
            is_read = take_int32(&cursor, &version)
        else:
            is_read = not is_named(name, "code") and take_string(&cursor, &value, False)
        if not is_read:
            return False
    return take_byte(&cursor, c"}") and cursor.at == cursor.end and is_text(whole)


cdef inline bint read_frame(
    Cursor unread, Kind kind, int64_t max_header_bytes, Header* header, Field* body
) except -1:
    if unread.end - unread.at < PREFIX_BYTES:
        return False
    cdef int64_t size = <uint32_t>load32(unread.at)
    cdef int64_t header_size = load32(unread.at + 4) & 0xFFFFFF
    if size > unread.end - unread.at - 4 or header_size > min(size - 4, max_header_bytes):
        return False
    body[0] = Field(unread.at + PREFIX_BYTES + header_size, size - 4 - header_size)
    cdef Cursor cursor = Cursor(unread.at + PREFIX_BYTES, body.data)
    if unread.at[4] == 0:
        return read_json_header(cursor, kind, header)
    return unread.at[4] == 1 and read_binary_header(cursor, kind, header)


cdef inline int64_t unescape(Field text, uint8_t* out) noexcept:
    """Of `take_string`. Returns the new size, which is no larger, or -1."""
    cdef const char* letters = 'btnfr"\\/'
    cdef const char* meanings = '\b\t\n\f\r"\\/'
    cdef const char* found
    cdef int64_t at = 0, size = 0
    cdef int32_t point, index, digit
    while at < text.size:
        if text.data[at] != c"\\":
            out[size] = text.data[at]
            at, size = at + 1, size + 1
        elif text.data[at + 1] != c"u":
            found = <const char*>memchr(letters, text.data[at + 1], 8)
            if found == NULL:
                return -1
            out[size] = meanings[found - letters]
            at, size = at + 2, size + 1
        elif at + 6 > text.size:
            return -1
        else:
            point = 0
            for index in range(2, 6):
                digit = text.data[at + index]
                if c"0" <= digit <= c"9":
                    point = point << 4 | digit - c"0"
                elif c"a" <= digit | 0x20 <= c"f":
                    point = point << 4 | (digit | 0x20) - c"a" + 10
                else:
                    return -1
            if 0xD800 <= point < 0xE000:
                return -1
            at, size = at + 6, size + write_utf8(out + size, point)
    return size


cdef inline int write_utf8(uint8_t* out, int32_t point) noexcept:
    if point < 0x80:
        out[0] = point
        return 1
    if point < 0x800:
        out[0], out[1] = 0xC0 | point >> 6, 0x80 | point & 0x3F
        return 2
    out[0], out[1], out[2] = 0xE0 | point >> 12, 0x80 | point >> 6 & 0x3F, 0x80 | point & 0x3F
    return 3
