from typing import Self, final

from . import Bytes

HEADER_BYTES: int
LABEL_BYTES: int

@final
class FrameBuffer:
    """The frame that is being filled, with room for its header in front.

    The records of a batch from `borrow_bytes` up are not copied. They stay where they arrived and
    leave a hole, which neither the frame's checksum nor the index looks into.
    """

    def __new__(cls, borrow_bytes: int = ...) -> Self: ...
    @property
    def loans(self) -> list[tuple[int, memoryview]]:
        """Where each hole starts, and the bytes that belong in it."""

    @property
    def size(self) -> int: ...
    @property
    def count(self) -> int: ...
    def take(self, insert: bytes = b"") -> memoryview:
        """Finish the frame, with `insert` between its batches and their labels.

        Release the view before the next batch is added.
        """

def checksum_batches(payload: Bytes, count: int, crc: int) -> int:
    """Extend `crc` over all of a payload but its records, which each batch's own CRC covers."""

def list_batches(
    payload: Bytes, count: int, only_corrupt: bool = False
) -> list[tuple[int, int, int]]:
    """The queue, start and size of each batch, or of each that fails its own CRC."""
