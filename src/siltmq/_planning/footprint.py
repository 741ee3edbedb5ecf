"""What one message takes on disk. The widths are those of docs/disk-format.md."""

from dataclasses import dataclass
from fractions import Fraction

_BATCH_HEADER_BYTES = 61
_LABEL_BYTES = 8
_FRAME_HEADER_BYTES = 48
_SPAN_BYTES = 56
KEY_ENTRY_BYTES = 32
# Attributes, the time's delta, the key's length and the number of headers.
_RECORD_FIXED_BYTES = 4


@dataclass(frozen=True)
class Footprint:
    """Bytes for each message."""

    payload: Fraction
    """After compression."""
    wire: Fraction
    """With the record's and the batch's headers, as clients send and fetch it."""
    log: Fraction
    """With its part of a frame and of the index of spans, which move with it through the tiers."""
    key_index: Fraction
    """It stays on the hot disk."""

    @property
    def total(self) -> Fraction:
        return self.log + self.key_index


def footprint(
    size_bytes: Fraction, batch_messages: Fraction, compression: Fraction, keys: Fraction
) -> Footprint:
    """At worst: each batch has a frame and a span to itself, as before it settles."""
    lengths = 2 * _varint_bytes(size_bytes) + _varint_bytes(batch_messages / 2)
    # Headers of records are inside the compressed part, but they count up and so shrink little.
    wire = (
        size_bytes / compression
        + _RECORD_FIXED_BYTES
        + lengths
        + _BATCH_HEADER_BYTES / batch_messages
    )
    return Footprint(
        payload=size_bytes / compression,
        wire=wire,
        log=wire + (_LABEL_BYTES + _FRAME_HEADER_BYTES + _SPAN_BYTES) / batch_messages,
        key_index=keys * KEY_ENTRY_BYTES,
    )


def _varint_bytes(number: Fraction) -> int:
    """Seven bits to a byte, one of which is the sign."""
    return (int(number).bit_length() + 7) // 7
