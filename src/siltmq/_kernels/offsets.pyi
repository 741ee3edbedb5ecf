from collections.abc import Collection, Container
from typing import final

from siltmq._kernels import Bytes
from siltmq._kernels.offset_records import OffsetRecords
from siltmq._kernels.policies import Policies
from siltmq._kernels.sorted_rows import Walk

_Position = tuple[int, int, str]
"""An offset, its leader epoch and its metadata."""

@final
class OffsetTable:
    """A method that takes a walk makes one step of it."""

    def __len__(self) -> int: ...
    def apply(self, batch: Bytes) -> list[tuple[bytes, bytes | None]]:
        """Apply a batch's offsets, and return its records of other kinds. Raises DamageError."""

    def group_ids(self) -> Collection[str]: ...
    def count(self, group_id: str) -> int: ...
    def get(self, group_id: str, queue: int) -> _Position | None: ...
    def commit_ms(self, group_id: str, queue: int) -> int | None: ...
    def last_commit_ms(self, walk: Walk) -> int:
        """0 if the step has no offset."""

    def walk(self, step_rows: int, group_id: str | None = None) -> Walk:
        """Over the offsets of one group, or of all."""

    def positions(self, walk: Walk) -> list[tuple[int, _Position]]:
        """Each with its queue."""

    def topics(self, walk: Walk, policies: Policies) -> list[int]:
        """The first queue of each offset's topic. A topic may come more than once."""

    def dump(self, walk: Walk, enough_bytes: int) -> OffsetRecords: ...
    def removals(self, walk: Walk, ranges: bytes | None) -> OffsetRecords:
        """Records that remove all offsets, or those in sorted u64 pairs of first and end queue."""

    def outlived(
        self,
        walk: Walk,
        policies: Policies,
        spared_topics: Container[int],
        now_ms: int,
        retention_ms: int,
        in_use_until_ms: int,
    ) -> set[int]:
        """The queues whose offsets have gone unused for longer than they are kept.

        A topic is given by its first queue. One whose policy asks what is read is spared too.
        """
