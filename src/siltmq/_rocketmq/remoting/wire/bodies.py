"""Inflates a message's body as its system flag says, never past a limit."""

import zlib
from collections.abc import Callable

from siltmq._errors import ErrorCode, RefusedError
from siltmq._records.compression import Codec, inflate

COMPRESSED = 0x01
LOOP_BYTES = 256 << 10
"""Inflating this much takes about a millisecond."""

_CODEC_SHIFT, _CODEC_MASK = 8, 0x07
# Clients from before there was a choice leave these bits empty.
_ZLIB = (0, 3)
_FRAMED = {1: Codec.LZ4, 2: Codec.ZSTD}


def inflate_quickly(
    packed: bytes, system_flag: int, max_bytes: int, scratch: memoryview
) -> bytes | None:
    """None also if it would hold up the loop. `scratch` has LOOP_BYTES."""
    if len(packed) > LOOP_BYTES:
        return None
    return inflate_body(
        packed, system_flag, min(max_bytes, LOOP_BYTES), lambda size: scratch[:size]
    )


def inflate_body(
    packed: bytes, system_flag: int, max_bytes: int, buffer: Callable[[int], memoryview]
) -> bytes | None:
    """None if it is longer than `max_bytes`. Raises RefusedError. `buffer` gives room to work."""
    codec = system_flag >> _CODEC_SHIFT & _CODEC_MASK
    if codec not in _ZLIB and codec not in _FRAMED:
        raise RefusedError(ErrorCode.INVALID_RECORD, f"the body has the unknown codec {codec}")
    try:
        if codec in _FRAMED:
            return bytes(inflate(_FRAMED[codec], memoryview(packed), buffer(max_bytes)))
        stream = zlib.decompressobj()
        if len(body := stream.decompress(packed, max_bytes + 1)) > max_bytes:
            return None
        if not stream.eof:
            raise zlib.error("it ends early")
        return body
    except (zlib.error, RefusedError) as error:
        if isinstance(error, RefusedError) and error.code == ErrorCode.MESSAGE_TOO_LARGE:
            return None
        why = f"the body is marked as compressed, and can't be inflated: {error}"
        raise RefusedError(ErrorCode.INVALID_RECORD, why) from None
