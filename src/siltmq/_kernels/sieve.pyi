from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import Self, final

from . import Bytes

class Op(IntEnum):
    """The first three work on the stack. The others test slots, and push true, false or unknown."""

    AND = 0
    OR = 1
    NOT = 2
    IS_NULL = 3
    IS_TRUE = 4
    SAME = 5
    CONTAINS = 6
    STARTS_WITH = 7
    ENDS_WITH = 8
    EQUAL = 9
    LESS = 10

@final
class Sieve:
    """A program of steps: an operation and two slots, in postfix order.

    The first slots hold the last header of each of the `names`, and the rest the `constants`.
    """

    def __new__(
        cls,
        names: Sequence[bytes],
        constants: Sequence[bytes | None],
        steps: Iterable[tuple[Op, int, int]],
    ) -> Self: ...
    def sift(
        self, header: Bytes, records: Bytes, from_offset: int, copies: bool
    ) -> tuple[Sequence[int], memoryview, int]:
        """The offsets that match, their records if it `copies`, and the newest of their times.

        `records` is the inflated body of the batch that starts with `header`.
        """

    def narrow_plain(
        self, batches: Bytes, from_offset: int, max_bytes: int, takes_transactional: bool
    ) -> tuple[memoryview, int, int]:
        """Cut batches down to their matches, up to one that is compressed or passes `max_bytes`.

        Returns those with any, how many records they have, and how many bytes are done.
        """

def count_plain(batches: Bytes, from_offset: int) -> int:
    """Their records, if `narrow_plain` would take them all as they are when all match. Else 0."""

def last_of(batches: Bytes) -> memoryview: ...
def rebuild_batch(
    header: Bytes, records: Bytes, count: int, codec: int, newest_ms: int
) -> bytearray:
    """A batch with the offsets and the producer of `header`, and this body."""

def summarize_tag(tag: bytes) -> int:
    """The bits that a batch's summary has if a record of it has this tag."""
