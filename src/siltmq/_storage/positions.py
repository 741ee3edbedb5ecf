"""A position is a file's number in the high bits and a byte offset in the low 32.

The log's segments count from zero, and settled files from `FIRST_SETTLED`.
"""

_OFFSET_BITS = 32
FIRST_SETTLED = 1 << 31
SEGMENT_SUFFIX = ".log"
SETTLED_SUFFIX = ".silt"


def position_in(segment: int, offset: int = 0) -> int:
    return segment << _OFFSET_BITS | offset


def segment_of(position: int) -> int:
    return position >> _OFFSET_BITS


def offset_of(position: int) -> int:
    return position & ((1 << _OFFSET_BITS) - 1)


def is_settled(number: int) -> bool:
    return number >= FIRST_SETTLED


def segment_name(number: int) -> str:
    if is_settled(number):
        return f"{number - FIRST_SETTLED:010d}{SETTLED_SUFFIX}"
    return f"{number:010d}{SEGMENT_SUFFIX}"
