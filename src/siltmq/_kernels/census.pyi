from collections.abc import Container, Iterable
from typing import Self, final

from . import Bytes
from .ledger import Ledger
from .memtable import MemTable
from .policies import Policies

@final
class Census:
    """Counts sorted spans and shares that point into the files with these `numbers`.

    `tables` is the index's live list of memory tables, if the census sees all files. It then also
    corrects the ledger's sizes, and plans the compaction of what lies in `cleanable` files.
    """

    @property
    def entries(self) -> int: ...
    @property
    def live_offsets(self) -> int: ...
    @property
    def dirty_offsets(self) -> int:
        """How many keys the jobs can have at most."""

    @property
    def awaits_time(self) -> bool:
        """Some queue will become due for compaction even if nothing else changes."""

    def __new__(
        cls,
        ledger: Ledger,
        policies: Policies,
        tables: list[MemTable] | None,
        numbers: Iterable[int],
        cleanable: Container[int],
        now_ms: int,
    ) -> Self: ...
    def add(self, entries: Bytes) -> None: ...
    def finish(self) -> None: ...
    def usage(self, number: int) -> tuple[int, int, int, int, int, int, int, bool, int]:
        """The fields of `siltmq._storage.settling.census.Usage`."""

    def first_due(self, number: int) -> tuple[int, int]:
        """The queue and offset at which a job first has work in a file."""

    def take_jobs(self) -> memoryview:
        """For `cleaning.Cleaner`."""
