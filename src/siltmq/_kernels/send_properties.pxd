# Turns a RocketMQ message's properties into a record's key and headers, as `message.py` does.

from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memchr, memcmp, memcpy, strlen

from .memory cimport Vector
from .record cimport MAX_VARLONG_BYTES, Field, is_named, write_varlong

cdef enum:
    MAX_PROPERTIES = 48
    NAME_END = 1
    VALUE_END = 2


cdef struct Properties:
    Field key, tag, keys, id
    int count
    Field names[MAX_PROPERTIES]
    Field values[MAX_PROPERTIES]
    bint is_system[MAX_PROPERTIES]


cdef inline bint starts_with(Field name, const char* prefix) noexcept:
    cdef size_t size = strlen(prefix)
    return <size_t>name.size >= size and memcmp(name.data, prefix, size) == 0


cdef inline bint read_properties(Field text, dict reserved, Properties* found) except -1:
    """False if one of them needs more than to be copied."""
    cdef const uint8_t* at = text.data
    cdef const uint8_t* end = text.data + text.size
    cdef const uint8_t* middle
    cdef const uint8_t* stop
    found.key.size = found.tag.size = found.keys.size = found.id.size = found.count = 0
    while at < end:
        stop = <const uint8_t*>memchr(at, VALUE_END, end - at)
        stop = end if stop == NULL else stop
        middle = <const uint8_t*>memchr(at, NAME_END, stop - at)
        if middle != NULL and at < middle < stop - 1 and not add_property(
            Field(at, middle - at), Field(middle + 1, stop - middle - 1), reserved, found
        ):
            return False
        at = stop + 1
    return True


cdef inline bint add_property(
    Field name, Field value, dict reserved, Properties* found
) except -1:
    cdef int index
    if is_named(name, "UNIQ_KEY"):
        found.id = value
    elif is_named(name, "KEYS"):
        found.keys = value
    elif is_named(name, "TAGS"):
        found.tag = value
    elif is_named(name, "__SHARDINGKEY"):
        found.key = value
    elif not is_named(name, "WAIT"):
        is_carried = reserved.get(name.data[:name.size])
        if found.count == MAX_PROPERTIES or is_carried is False:
            return False
        if starts_with(name, "silt-") or starts_with(name, "__RMQ."):
            return False
        for index in range(found.count):
            if found.names[index].size == name.size:
                if memcmp(found.names[index].data, name.data, name.size) == 0:
                    return False
        found.names[found.count], found.values[found.count] = name, value
        found.is_system[found.count] = is_carried is True
        found.count += 1
        if not found.key.size and is_named(name, "SHARDING_KEY"):
            found.key = value
    return True


cdef inline int put_varint(Vector out, int64_t value) except -1:
    cdef size_t size = write_varlong(<uint8_t*>out.extend(MAX_VARLONG_BYTES), value)
    out.count -= MAX_VARLONG_BYTES - size
    return 0


cdef inline int put_field(Vector out, Field field) except -1:
    put_varint(out, field.size)
    memcpy(out.extend(field.size), field.data, field.size)
    return 0


cdef inline int put_own_header(Vector out, const char* name, Field value) except -1:
    if value.size:
        put_field(out, Field(<const uint8_t*>name, strlen(name)))
        put_field(out, value)
    return 0


cdef inline Field decimal_of(int64_t number, uint8_t* end) noexcept:
    """It is written into the 20 bytes before `end`."""
    cdef uint8_t* at = end
    cdef int64_t rest = -number if number < 0 else number
    while rest or at == end:
        at -= 1
        at[0] = c"0" + rest % 10
        rest //= 10
    if number < 0:
        at -= 1
        at[0] = c"-"
    return Field(at, end - at)


cdef inline int put_headers(
    Vector out, const Properties* found, int64_t flag, int64_t retries, int64_t born_ms, bytes host
) except -1:
    cdef uint8_t digits[20]
    cdef Field name
    cdef int index, count = found.count + 1 + (flag != 0) + (retries != 0)
    put_varint(out, count + (found.tag.size > 0) + (found.keys.size > 0) + (found.id.size > 0))
    for index in range(found.count):
        if not found.is_system[index]:
            put_field(out, found.names[index])
            put_field(out, found.values[index])
    for index in range(found.count):
        if found.is_system[index]:
            name = found.names[index]
            put_varint(out, len("silt-rmq-") + name.size)
            memcpy(out.extend(len("silt-rmq-")), <const char*>"silt-rmq-", len("silt-rmq-"))
            memcpy(out.extend(name.size), name.data, name.size)
            put_field(out, found.values[index])
    put_own_header(out, "silt-tag", found.tag)
    put_own_header(out, "silt-keys", found.keys)
    put_own_header(out, "silt-id", found.id)
    if flag:
        put_own_header(out, "silt-flag", decimal_of(flag, digits + 20))
    if retries:
        put_own_header(out, "silt-retries", decimal_of(retries, digits + 20))
    cdef Field born = decimal_of(born_ms, digits + 20)
    put_field(out, Field(<const uint8_t*><const char*>"silt-born", 9))
    put_varint(out, born.size + 1 + len(host))
    cdef uint8_t* at = <uint8_t*>out.extend(born.size + 1 + len(host))
    memcpy(at, born.data, born.size)
    at[born.size] = c" "
    memcpy(at + born.size + 1, <const char*>host, len(host))
    return 0
