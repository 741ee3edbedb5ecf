"""Every message that an API declares, at every version served, and values to fill it with."""

from struct import Struct
from typing import NamedTuple
from uuid import UUID

import pytest
from hypothesis import strategies as st
from kio.index import load_request_schema, load_response_schema

from siltmq._kafka.codec import decode, encode
from siltmq._kafka.codec.shapes import Array, Blob, Id, Number, Record, Text, record_shape
from siltmq._kafka.dispatch import APIS


class Declared(NamedTuple):
    cls: type
    version: int
    flexible: bool
    kio_class: type

    @property
    def shape(self):
        return record_shape(self.cls, self.version)

    def decode(self, data):
        return decode(self.cls, memoryview(data), self.version, self.flexible)

    def encode(self, message):
        return encode(message, self.version, self.flexible)


def _declared(side, load_kio_class):
    for api in APIS.values():
        cls = getattr(api, side)
        for version in range(api.min_version, api.max_version + 1) if cls else ():
            flexible = api.flexible_from is not None and version >= api.flexible_from
            declared = Declared(cls, version, flexible, load_kio_class(api.key, version))
            yield pytest.param(declared, id=f"{api.name}-{side}-v{version}")


REQUESTS = list(_declared("request", load_request_schema))
MESSAGES = REQUESTS + list(_declared("response", load_response_schema))


def values(shape):
    """A Hypothesis strategy for anything that fits `shape`."""
    match shape:
        case Number(Struct(format=">?")):
            return st.booleans()
        case Number(Struct(format=">H")):
            return st.integers(0, 0xFFFF)
        case Number(Struct(format=">d")):
            return st.floats(allow_nan=False)
        case Number(layout):
            limit = 1 << (8 * layout.size - 1)
            return st.integers(-limit, limit - 1)
        case Id():
            return st.builds(UUID, bytes=st.binary(min_size=16, max_size=16))
        case Text(is_name=True):  # one that begins with @ is spelled differently on the wire
            present = st.text(max_size=8).map(lambda text: text.lstrip("@"))
        case Text():
            present = st.text(max_size=8)
        case Blob():
            present = st.binary(max_size=8)
        case Array(element):
            present = st.lists(values(element), max_size=2)
        case Record(cls, fields, absent, tagged=tagged):
            given = {name: values(field) for name, field in fields.items()}
            given |= {each.name: st.just(each.default) | values(each.shape) for each in tagged}
            present = st.builds(cls, **given, **{name: st.just(v) for name, v in absent.items()})
    return st.none() | present if shape.nullable else present
