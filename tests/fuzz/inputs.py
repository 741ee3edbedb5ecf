"""Turns a fuzzer's bytes into a parser's input, with lengths and checksums that hold.

Most inputs begin with a byte that says how the rest is prepared, and have `CUT` between parts.
"""

import re
import struct
from array import array
from contextlib import suppress

from crc32c import crc32c

from siltmq._kernels.entries import FENCE_BYTES, fences_of
from siltmq._storage.log.frames import FrameHeader, stamp
from tests.support.batches import HEADER_BYTES

CUT = b"\xfe|\xfe"
RAW, SEALED = b"\x00", b"\x01"
FRAME_HEADER_BYTES = 48

_BATCH_HEAD = re.compile(rb".{8}\0\0(..).{4}\x02.{4}\0", re.DOTALL)
_RUN_FOOTER = struct.Struct("<12x4xI24xQ")  # the width and the number of entries
_BLOCK_ENTRIES = 256
_SECTIONS = 8
_SECTION_SIZES = struct.Struct(f"<{_SECTIONS}Q")
_ENVELOPE_HEAD_BYTES, _CRC_BYTES = 12, 4


def exact(data):
    """A copy in a block of its own size. `bytes` have a spare byte, which hides an overread."""
    copy = memoryview(array("B", [0]) * len(data))
    copy[:] = data
    return copy


def choose(options, data):
    """The option that the first byte picks, and the rest."""
    return options[int.from_bytes(data[:1]) % len(options)], data[1:]


def choosing(options, option):
    return bytes([options.index(option)])


def sealing(data):
    """Whether to seal it, and the rest. Most first bytes say yes."""
    return data[:1] != RAW, data[1:]


def parts_of(data, count):
    return [*data.split(CUT, count - 1), *[b""] * count][:count]


def sized(data):
    return len(data).to_bytes(4) + data


def sealed_batch(data):
    """All of it is one batch."""
    data = data.ljust(HEADER_BYTES, b"\0")
    length, crc = (len(data) - 12).to_bytes(4), crc32c(data[21:]).to_bytes(4)
    return data[:8] + length + data[12:17] + crc + data[21:]


def with_sealed_batches(data):
    """Whatever in it looks like a batch gets its CRC."""
    data, at = bytearray(data), 0
    while head := _BATCH_HEAD.search(data, at):
        start, end = head.start(), head.start() + 12 + int.from_bytes(head[1])
        at = start + 1
        if start + HEADER_BYTES <= end <= len(data):
            data[start + 17 : start + 21], at = crc32c(data[start + 21 : end]).to_bytes(4), end
    return bytes(data)


def sealed_envelope(data):
    return data[:-_CRC_BYTES] + crc32c(data[:-_CRC_BYTES]).to_bytes(_CRC_BYTES, "little")


def cut_frames(segment):
    frames = []
    while segment:
        size = FrameHeader.read(memoryview(segment)).size
        frames.append(segment[:size])
        segment = segment[size:]
    return CUT.join(frames)


def sealed_frames(data, tag, position):
    segment = bytearray()
    for part in data.split(CUT):
        head, payload = part[:FRAME_HEADER_BYTES], with_sealed_batches(part[FRAME_HEADER_BYTES:])
        frame = memoryview(bytearray(head.ljust(FRAME_HEADER_BYTES, b"\0") + payload))
        place = {"tag": tag, "position": position + len(segment), "size": len(frame)}
        stamp(frame, FrameHeader.read(frame)._replace(**place))
        segment += frame
    return bytes(segment)


def cut_sections(snapshot):
    at = _ENVELOPE_HEAD_BYTES + _SECTION_SIZES.size
    parts = [snapshot[:_ENVELOPE_HEAD_BYTES]]
    for size in _SECTION_SIZES.unpack_from(snapshot, _ENVELOPE_HEAD_BYTES):
        parts.append(snapshot[at : at + size])
        at += size
    return CUT.join(parts)


def sealed_sections(data):
    head, *sections = parts_of(data, 1 + _SECTIONS)
    sizes = _SECTION_SIZES.pack(*map(len, sections))
    return sealed_envelope(b"".join([head, sizes, *sections, bytes(_CRC_BYTES)]))


def sealed_runs(data, count=1):
    """A file that ends with so many runs, which batches may precede."""
    data, end = bytearray(data), len(data)
    with suppress(ValueError, struct.error):  # its sizes are wrong, which the parser has to notice
        for _ in range(count):
            end = _seal_run(data, end)
        data[:end] = with_sealed_batches(data[:end])
    return bytes(data)


def _seal_run(data, end):
    """Returns where it starts."""
    end -= 8
    trailer = end - int.from_bytes(data[end : end + 8], "little")
    if trailer < 0:
        raise ValueError
    try:
        width, count = _RUN_FOOTER.unpack_from(data, trailer)
        if (start := trailer - width * count) < 0:
            raise ValueError
        fences = range(trailer + _RUN_FOOTER.size, end - FENCE_BYTES, FENCE_BYTES)
        blocks = range(start, trailer, _BLOCK_ENTRIES * width)
        for at, block in zip(fences, blocks, strict=False):
            entries = data[block : min(block + blocks.step, trailer)]
            data[at : at + FENCE_BYTES] = fences_of(entries, width, _BLOCK_ENTRIES)
    finally:
        data[trailer:end] = sealed_envelope(data[trailer:end])
    return start
