"""Compares the objects that one replica's manifest lists with those that the log has announced."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from siltmq._storage.files.manifest import Settled
from siltmq._storage.files.settled import ReplacedError
from siltmq._storage.files.shard_files import ShardFiles
from siltmq._storage.state.objects import ObjectEntry, ObjectTable
from siltmq._storage.tiers.places import name_of

_MAX_VAIN_ATTEMPTS = 4


class AdoptedObjects:
    def __init__(self, table: ObjectTable, files: ShardFiles) -> None:
        self.vain_attempts = 0
        """How often in a row the replica has got rid of none of its retired objects."""
        self._table = table
        self._files = files
        self._adopting: str | None = None
        self._settled: Mapping[int, Settled] | None = None
        self._changes = -1
        self._held: dict[str, int] = {}
        self._retired = frozenset[int]()
        self._unadopted: list[ObjectEntry] = []

    @property
    def retired(self) -> frozenset[int]:
        """The listed objects that are not announced any more, by their numbers."""
        self._refresh()
        return self._retired

    @property
    def unadopted(self) -> list[ObjectEntry]:
        """The announced objects that are not listed yet, oldest first."""
        self._refresh()
        return self._unadopted

    @property
    def uses_retired(self) -> bool:
        """As of the log's end, committed or not."""
        is_adopting = self._adopting is not None and self._adopting not in self._table.announced
        return is_adopting or bool(self.retired)

    @property
    def is_stuck(self) -> bool:
        """With retired ones that it can't read or has no room for. A rebuild needs no store."""
        return self.vain_attempts >= _MAX_VAIN_ATTEMPTS and self.uses_retired

    def holds(self, name: str) -> bool:
        self._refresh()
        return name in self._held or name == self._adopting

    @contextmanager
    def adopting(self, name: str) -> Iterator[None]:
        """Around the change that lists an object, so that its use never goes unreported."""
        if name not in self._table.announced or self.holds(name):
            raise ReplacedError
        self._adopting = name
        try:
            yield
        finally:
            self._adopting = None

    def _refresh(self) -> None:
        """Every acknowledgement of a follower asks, and nearly always nothing has changed."""
        settled, announced = self._files.manifest.settled, self._table.announced
        if settled is not self._settled:
            self._held = {name_of(r.name): n for n, r in settled.items() if r.tier == "cold"}
        elif self._changes == self._table.changes:
            return
        self._settled, self._changes = settled, self._table.changes
        self._retired = frozenset(n for name, n in self._held.items() if name not in announced)
        self._unadopted = [entry for name, entry in announced.items() if name not in self._held]
