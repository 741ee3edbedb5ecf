"""Reads the records of a classic pull or query, as strictly as RocketMQ's Java clients do."""

import io
import ipaddress
import struct
import zlib
from dataclasses import dataclass


@dataclass
class Pulled:
    queue_id: int
    flag: int
    offset: int
    physical_offset: int
    system_flag: int
    born_ms: int
    born_host: tuple[str, int]
    stored_ms: int
    store_host: tuple[str, int]
    reconsume_times: int
    body: bytes
    topic: str
    properties: dict[str, str]
    region: str | None = "DefaultRegion"
    """The property MSG_REGION, which is left out of `properties`."""


def decode_records(data) -> list[Pulled]:
    stream, records = io.BytesIO(data), []
    while stream.tell() < len(data):
        records.append(_decode(stream))
    return records


def _decode(stream) -> Pulled:
    def number(kind):
        return struct.unpack(">" + kind, stream.read(struct.calcsize(kind)))[0]

    def sized(kind):
        size = number(kind)
        assert size >= 0
        return stream.read(size)

    def host(is_ipv6):
        return str(ipaddress.ip_address(stream.read(16 if is_ipv6 else 4))), number("i")

    start = stream.tell()
    size, magic, crc, *fields, system_flag = map(number, "iiiiiqqi")
    fields += system_flag, number("q"), host(system_flag & 0x10)
    fields += number("q"), host(system_flag & 0x20), number("i")
    number("q")
    body, topic, text = sized("i"), sized("b").decode(), sized("h").decode()
    pairs = [item.split("\x01") for item in text.removesuffix("\x02").split("\x02")]
    assert all(len(pair) == 2 and all(pair) for pair in pairs)
    assert len(dict(pairs)) == len(pairs)
    assert (size, magic, crc) == (stream.tell() - start, -626843481, zlib.crc32(body) & 0x7FFFFFFF)
    assert body
    body, properties = zlib.decompress(body) if system_flag & 1 else body, dict(pairs)
    region = properties.pop("MSG_REGION", None)
    return Pulled(*fields, body, topic, properties, region)
