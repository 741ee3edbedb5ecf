"""Compiles a condition into a program for the kernel, and applies that to batches."""

from array import array
from collections.abc import Iterator, Mapping, Sequence

from siltmq._kernels import Bytes
from siltmq._kernels.sieve import Op, Sieve, rebuild_batch, summarize_tag
from siltmq._records.batch import HEADER_BYTES, Batch
from siltmq._records.compression import Codec, deflate
from siltmq._records.filters.conditions import (
    ALWAYS,
    Condition,
    Header,
    Test,
    all_of,
    implied_tags,
    renamed,
)

# So many steps for each record take about as long as walking over it.
_STEPS_PER_WALK = 4


class Filter:
    def __init__(self, condition: Condition) -> None:
        steps = list(_postfix(condition))
        operands = dict.fromkeys(operand for step in steps for operand in step[1:])
        headers = [operand for operand in operands if isinstance(operand, Header)]
        constants = [operand for operand in operands if not isinstance(operand, Header)]
        slots = {operand: slot for slot, operand in enumerate([*headers, *constants])}
        self._condition = condition
        self._sieve = Sieve(
            [header.name for header in headers],
            constants,
            [(op, slots[left], slots[right]) for op, left, right in steps],
        )
        self.header_names = [header.name for header in headers]
        self.matches_all = condition == ALWAYS
        self.weight = 1 + len(steps) // _STEPS_PER_WALK
        """How many times as long as a plain walk over a batch it may take."""
        tags = implied_tags(condition)
        self.summaries = None if tags is None else array("I", map(summarize_tag, tags)).tobytes()
        """Unless this is None, a batch that matches has all bits of one of them in its own."""

    def __and__(self, other: "Filter") -> "Filter":
        if self.matches_all or other.matches_all:
            return other if self.matches_all else self
        return Filter(all_of([self._condition, other._condition]))

    def renamed(self, names: Mapping[bytes, bytes]) -> "Filter":
        """It looks at other headers in place of those with these names."""
        return Filter(renamed(self._condition, names))

    def offsets_in(self, batch: Batch, body: Bytes, from_offset: int = 0) -> Sequence[int]:
        """`body` is the batch's records, inflated."""
        return self._sieve.sift(batch.data, body, from_offset, False)[0]

    def narrow(self, batch: Batch, body: Bytes, from_offset: int = 0) -> Batch | None:
        """A batch of only the matching records, at their own offsets. None if there are none."""
        offsets, records, newest_ms = self._sieve.sift(batch.data, body, from_offset, True)
        if not offsets:
            return None
        if len(offsets) == batch.header.record_count:
            return batch
        # Compressing it again is worth the time only if it would outgrow the whole.
        is_small = HEADER_BYTES + len(records) <= len(batch.data)
        codec = Codec.NONE if is_small else batch.header.codec
        packed = deflate(codec, records)
        return Batch(memoryview(rebuild_batch(batch.data, packed, len(offsets), codec, newest_ms)))

    def narrow_inflated(self, batch: Batch, body: Bytes, from_offset: int = 0) -> Batch | None:
        """As `narrow`, but never compressed."""
        offsets, records, newest_ms = self._sieve.sift(batch.data, body, from_offset, True)
        if not offsets:
            return None
        rebuilt = rebuild_batch(batch.data, records, len(offsets), Codec.NONE, newest_ms)
        return Batch(memoryview(rebuilt))

    def narrow_plain(
        self, batches: Bytes, from_offset: int, max_bytes: int, takes_transactional: bool
    ) -> tuple[Bytes, int, int]:
        """`narrow` for many at once; see `Sieve.narrow_plain`."""
        return self._sieve.narrow_plain(batches, from_offset, max_bytes, takes_transactional)


def _postfix(condition: Condition) -> Iterator[Test]:
    if isinstance(condition, Test):
        yield condition
        return
    for index, part in enumerate(condition.parts):
        yield from _postfix(part)
        if index or condition.op == Op.NOT:
            yield Test(condition.op, b"")
