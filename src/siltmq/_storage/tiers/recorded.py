"""For tools, which have no settings: reads each copy where its manifest says that it lies."""

from collections.abc import Callable
from pathlib import Path

from siltmq._errors import StartupError
from siltmq._storage.disk.interface import Disk, Readable
from siltmq._storage.files.manifest import Settled
from siltmq._storage.tiers.places import ColdStore, Tiers, WarmDirectory, home_of, name_of
from siltmq._storage.tiers.store import ObjectStore, StoreError
from siltmq._storage.tiers.windows import Windowed


class RecordedTiers(Tiers):
    """Without `open_store`, it can't read the cold tier."""

    def __init__(self, disk: Disk, open_store: Callable[[str], ObjectStore] | None) -> None:
        super().__init__()
        self.reads_cold = open_store is not None
        self.unreachable: set[str] = set()
        self._disk = disk
        self._open_store = open_store
        self._stores: dict[str, ColdStore] = {}

    def open(self, record: Settled) -> Readable:
        home, name = home_of(record.name), name_of(record.name)
        if record.tier == "warm":
            return WarmDirectory(self._disk, Path(home)).open(name)
        if home not in self._stores:
            assert self._open_store
            try:
                self._stores[home] = ColdStore(self._open_store(home))
            except StartupError as error:
                raise StoreError(str(error)) from None
        return Windowed(self._stores[home].open(name), record.size)
