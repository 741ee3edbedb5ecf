"""The warm and the cold tier, each a place for whole copies of settled files.

A manifest names a copy by its full path or URL. Only its last part is used, in the place that the
settings name now; the rest tells when a setting has changed.
"""

import asyncio
from collections.abc import AsyncIterable, Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Protocol, Self

from siltmq._config import Settings
from siltmq._errors import StartupError
from siltmq._kernels import Bytes
from siltmq._storage.disk.interface import Disk, Readable
from siltmq._storage.files.manifest import Settled, Tier
from siltmq._storage.tiers.disposal import Disposal
from siltmq._storage.tiers.health import Health
from siltmq._storage.tiers.store import ObjectStore, StoreError

SETTING_OF = {"warm": "tier.warm.dir", "cold": "tier.cold.url"}
# An empty mount point lacks it, which tells a disk that is away from files that are lost.
WARM_SUBDIRECTORY = "settled"
_FOREVER_MS = 2**62
_MAX_REST_S = 5.0
_SYNC_BYTES = 32 << 20
_WARM_SPARE_BYTES = 16 << 20


def home_of(location: str) -> str:
    return location.rpartition("/")[0]


def name_of(location: str) -> str:
    return location.rpartition("/")[2]


class Place(Protocol):
    home: str
    late_ms: int
    """How long after it has failed a put may still land."""

    def is_present(self) -> bool: ...

    async def prepare(self) -> None:
        """Make it present, durably. Not for a place that should hold copies and doesn't."""

    def has_room(self, size: int) -> bool: ...

    def open(self, name: str) -> Readable: ...

    async def size(self, name: str) -> int: ...

    async def put(self, name: str, chunks: AsyncIterable[Bytes], size: int) -> None: ...

    async def delete(self, name: str) -> None: ...

    async def ensure_gone(self, names: Collection[str]) -> None:
        """Delete them with no long wait. After an OSError, ask again later."""


class WarmDirectory:
    late_ms = 0

    def __init__(self, disk: Disk, path: Path) -> None:
        self.path = path
        self.home = str(path)
        self._disk = disk
        self._is_durable = False

    def is_present(self) -> bool:
        return self._disk.is_directory(self.path)

    async def prepare(self) -> None:
        if self._is_durable and self.is_present():
            return
        self._is_durable, made = False, self._disk.make_directory(self.path)
        # A broker that was killed may have made some of them.
        for each in (self.path, *self.path.parents[:-1]):
            try:
                await self._disk.sync_directory(each.parent)
            except OSError:  # those above may be closed to us
                if each in made:
                    raise
        self._is_durable = True

    def has_room(self, size: int) -> bool:
        total_bytes, free_bytes = self._disk.space(self.path)
        return free_bytes - size >= min(total_bytes // 64, _WARM_SPARE_BYTES)

    def open(self, name: str) -> Readable:
        try:
            return self._disk.open(self.path / name)
        except FileNotFoundError:
            if self.is_present():
                raise
            raise StoreError(f"{self.path} is missing: is its disk mounted?") from None

    async def size(self, name: str) -> int:
        return self._disk.open(self.path / name).size()

    async def put(self, name: str, chunks: AsyncIterable[Bytes], size: int) -> None:
        file, offset = self._disk.create(self.path / name), 0
        async for chunk in chunks:
            await file.write_behind(chunk, offset)
            offset += len(chunk)
            # In parts, so that a slow disk doesn't fill the page cache.
            if offset == size or offset % _SYNC_BYTES < len(chunk):
                await file.sync()
                file.drop_cache(0, 0)
        await self._disk.sync_directory(self.path)

    async def delete(self, name: str) -> None:
        await self.ensure_gone([name])

    async def ensure_gone(self, names: Collection[str]) -> None:
        for name in names:
            await self._disk.remove(self.path / name)
        await self._disk.sync_directory(self.path)


class ColdStore:
    late_ms = 15 * 60_000  # S3 refuses a request that was signed longer ago

    def __init__(self, store: ObjectStore) -> None:
        self.home = store.url
        self._store = store
        self._disposal = Disposal(store)
        self._outage = ""
        self._resting_until_s = 0.0

    def is_present(self) -> bool:
        return True

    async def prepare(self) -> None:
        """The bucket is the operator's to make."""

    def has_room(self, size: int) -> bool:
        return True

    def open(self, name: str) -> Readable:
        return _ColdObject(self, name)

    async def size(self, name: str) -> int:
        return await self._store.size(name)

    async def put(self, name: str, chunks: AsyncIterable[Bytes], size: int) -> None:
        await self._store.put(name, chunks, size)
        self._outage = ""

    async def delete(self, name: str) -> None:
        await self._store.delete(name)

    async def ensure_gone(self, names: Collection[str]) -> None:
        await self._disposal.ensure_gone(names)

    async def read_into(self, name: str, buffer: memoryview, offset: int) -> int:
        """After a long wait in vain, reads fail at once for a while.

        Work that visits every shard, as retention does, would otherwise wait once for each.
        """
        now_s = asyncio.get_running_loop().time
        began_s = now_s()
        if self._outage and began_s < self._resting_until_s:
            raise StoreError(self._outage)
        try:
            return await self._store.read_into(name, buffer, offset)
        except StoreError as error:
            self._outage = f"{self.home} is left alone for a moment, after this: {error}"
            self._resting_until_s = now_s() + min(now_s() - began_s, _MAX_REST_S)
            raise


class _ColdObject:
    def __init__(self, store: ColdStore, name: str) -> None:
        self._store = store
        self._name = name

    def read_cached(self, buffer: memoryview, offset: int) -> bool:
        return False

    async def read_into(self, buffer: memoryview, offset: int) -> int:
        return await self._store.read_into(self._name, buffer, offset)

    def drop_cache(self, offset: int, size: int) -> None:
        """The system caches nothing of it."""


class _Displaced:
    """A copy that was stored under another setting. If it isn't here, that is no damage."""

    def __init__(self, place: Place, record: Settled) -> None:
        self._place = place
        self._record = record

    def read_cached(self, buffer: memoryview, offset: int) -> bool:
        return False

    async def read_into(self, buffer: memoryview, offset: int) -> int:
        with suppress(FileNotFoundError):
            filled = await self._place.open(name_of(self._record.name)).read_into(buffer, offset)
            if filled >= min(len(buffer), self._record.size - offset):
                return filled
        setting = SETTING_OF[self._record.tier]
        raise StoreError(f"{setting} has changed, and {self._place.home} lacks {self._record.name}")

    def drop_cache(self, offset: int, size: int) -> None:
        """It is read this way only until it is found."""


class Tiers:
    def __init__(
        self, places: Mapping[Tier, Place] | None = None, after_ms: Mapping[Tier, int] | None = None
    ) -> None:
        self.places = places or {}
        self.after_ms = after_ms or {}
        self.span_ms = min(self.after_ms.values(), default=_FOREVER_MS) // 2
        """A file moves by its newest message, so its oldest may be only this much older."""
        self.health: dict[Tier, Health] = {"warm": Health("warm"), "cold": Health("cold")}

    @classmethod
    def from_settings(
        cls, settings: Settings, disk: Disk, open_store: Callable[[str], ObjectStore]
    ) -> Self:
        places: dict[Tier, Place] = {}
        after_ms: dict[Tier, int] = {}
        if settings.tier_warm_dir:
            path = settings.tier_warm_dir.absolute()
            for directory in settings.log_dirs:
                if path.resolve().is_relative_to(directory.resolve()):
                    raise StartupError(
                        f"tier.warm.dir {path} must lie outside the data directory {directory}"
                    )
            places["warm"] = WarmDirectory(disk, path / WARM_SUBDIRECTORY)
            after_ms["warm"] = settings.tier_warm_after_ms
        if settings.tier_cold_url:
            places["cold"] = ColdStore(open_store(settings.tier_cold_url))
            after_ms["cold"] = settings.tier_cold_after_ms
        return cls(places, after_ms)

    def place(self, tier: Tier) -> Place:
        if tier not in self.places:
            raise StoreError(f"some data is on the {tier} tier, and {SETTING_OF[tier]} is not set")
        return self.places[tier]

    def open(self, record: Settled) -> Readable:
        place = self.place(record.tier)
        if home_of(record.name) != place.home:
            return _Displaced(place, record)
        return place.open(name_of(record.name))

    def problems(self) -> list[str]:
        return [problem for health in self.health.values() for problem in health.problems()]
