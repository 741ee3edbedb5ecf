"""The named fields in a binary header of RocketMQ's classic protocol."""

from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport UINT16_MAX, uint8_t
from libc.string cimport memcpy

from .memory cimport Vector, View, store16, store32
from .record cimport Cursor, Field
from .remoting_header cimport take_sized


cdef inline str text_of(Field field):
    return PyUnicode_DecodeUTF8(<const char*>field.data, field.size, NULL)


def read_fields(data):
    cdef View view = View(data)
    cdef Cursor cursor = Cursor(view.data, view.data + view.size)
    cdef Field name, value
    cdef dict fields = {}
    while cursor.at < cursor.end:
        if not (take_sized(&cursor, 2, &name) and take_sized(&cursor, 4, &value)):
            raise ValueError("a field runs past its end")
        fields[text_of(name)] = text_of(value)
    return fields


def write_fields(dict fields not None):
    cdef Vector out = Vector.__new__(Vector, 1)
    cdef bytes name, value
    cdef uint8_t* at
    for given_name, given_value in fields.items():
        name, value = (<str?>given_name).encode(), (<str?>given_value).encode("utf-8", "replace")
        if len(name) > UINT16_MAX:
            raise ValueError("a field's name is too long")
        at = <uint8_t*>out.extend(2 + len(name) + 4 + len(value))
        store16(at, len(name))
        memcpy(at + 2, <const char*>name, len(name))
        at += 2 + len(name)
        store32(at, len(value))
        memcpy(at + 4, <const char*>value, len(value))
    return out.to_bytes()
