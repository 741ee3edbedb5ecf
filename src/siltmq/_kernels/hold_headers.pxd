# Reads the headers by which a producer asks for a record to be held back.

from libc.stdint cimport int64_t

from .record cimport Cursor, Field, Record, is_named, read_field

cdef enum:
    MAX_DIGITS = 18
    MAX_GROUP_BYTES = 512


cdef struct Wish:
    int64_t due_ms  # or 0
    int64_t check_ms  # from now, or -1
    bint is_half


cdef inline int64_t decimal_in(Field value) noexcept nogil:
    """Or -1."""
    cdef int64_t number = 0, index
    if not 0 < value.size <= MAX_DIGITS:
        return -1
    for index in range(value.size):
        if not c"0" <= value.data[index] <= c"9":
            return -1
        number = 10 * number + value.data[index] - c"0"
    return number


cdef inline const char* read_wish(
    const Record* record, int64_t now_ms, int64_t max_delay_ms, Wish* wish
) noexcept nogil:
    """Returns what is wrong with it, or NULL. Of several times, the latest counts."""
    cdef Cursor headers = record.headers
    cdef Field name, value
    cdef int64_t number
    wish[0] = Wish(0, -1, False)
    while read_field(&headers, &name) and read_field(&headers, &value):
        if is_named(name, "silt-delay-ms"):
            number = decimal_in(value)
            if number < 0:
                return "silt-delay-ms must be milliseconds in decimal digits, such as 30000"
            if number > max_delay_ms:
                return "silt-delay-ms is more than a year"
            wish.due_ms = max(wish.due_ms, now_ms + number)
        elif is_named(name, "silt-deliver-at"):
            number = decimal_in(value)
            if number < 0:
                return "silt-deliver-at must be milliseconds since 1970 in decimal digits"
            if 0 < number < now_ms // 100:
                return "silt-deliver-at must be milliseconds since 1970, and this looks like seconds"
            if number > now_ms + max_delay_ms:
                return "silt-deliver-at is more than a year ahead"
            wish.due_ms = max(wish.due_ms, number)
        elif is_named(name, "silt-half-group"):
            if wish.is_half or not 0 < value.size <= MAX_GROUP_BYTES:
                return "silt-half-group must be given once, and have 1 to 512 bytes"
            wish.is_half = True
        elif is_named(name, "silt-half-check-ms"):
            wish.check_ms = decimal_in(value)
            if not 0 <= wish.check_ms <= max_delay_ms:
                return "silt-half-check-ms must be milliseconds in decimal digits, up to a year"
    if wish.check_ms >= 0 and not wish.is_half:
        return "silt-half-check-ms needs silt-half-group"
    return NULL


cdef inline bint is_about_holding(Field name) noexcept nogil:
    """These don't outlast a delivery, or sending the record on would hold it again."""
    return (
        is_named(name, "silt-delay-ms")
        or is_named(name, "silt-deliver-at")
        or is_named(name, "silt-half-group")
        or is_named(name, "silt-half-check-ms")
        or is_named(name, "silt-origin-offset")
        or is_named(name, "silt-sent-at")
    )
