"""Replaces a copy that is lost, damaged or too far behind by one of its leader's files.

It copies in rounds, since the leader goes on writing and settling: each takes what the last one
lacks. The new copy has a new id, so it is in no in-sync set until it has caught up.
"""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from siltmq._cluster.copying.lending import SNAPSHOT
from siltmq._cluster.links.link import Link
from siltmq._errors import DamageError
from siltmq._storage.disk.interface import Disk, File, remove_tree
from siltmq._storage.files.manifest import MANIFEST_NAME, Manifest, snapshot_name
from siltmq._storage.files.soundness import flaw_in
from siltmq._storage.positions import is_settled, segment_name
from siltmq._storage.state.shard_state import ShardState

_TIMEOUT_S = 30
_CHECK_TIMEOUT_S = 600
# After a round that copied less, the log that follows can simply be streamed.
_LAST_ROUND_BYTES = 64 << 20
_PATIENT_ROUNDS = 8
_SYNC_BYTES = 32 << 20


class Rebuild:
    """Raises RefusedError, DamageError or OSError, after which its draft is to be discarded."""

    def __init__(self, disk: Disk, draft: Path, link: Link, asker: tuple[int, int, int]) -> None:
        """`asker` is the shard, the leader's epoch, and this node."""
        self._disk = disk
        self._draft = draft
        self._link = link
        self._asker = asker
        self._copied: dict[str, int] = {}
        self._round_bytes = 0

    async def copy_files(self, *, is_throttled: bool) -> Manifest:
        """Returns a manifest for them."""
        self._disk.make_directory(self._draft)
        rounds = 0
        while True:
            fields, sizes, is_sound = await self._ask("list files")
            manifest, self._round_bytes = Manifest.from_fields(fields), 0
            is_whole = True
            for number, size in sizes.items():
                is_first = is_throttled and not rounds
                is_whole &= await self._copy(manifest, number, size, is_sound, is_first)
            rounds += 1
            if is_whole and (self._round_bytes < _LAST_ROUND_BYTES or rounds >= _PATIENT_ROUNDS):
                return await self._narrow(manifest, set(sizes))

    async def finish(self, manifest: Manifest, copy_id: int, strays: tuple[str, ...]) -> None:
        """`strays` are the old copy's files on the warm tier."""
        manifest = replace(manifest, copy=copy_id, clean=False, strays=strays, unfinished=())
        await manifest.write(self._disk, self._draft / MANIFEST_NAME)

    async def discard(self) -> None:
        with suppress(OSError):  # the next start does it
            await remove_tree(self._disk, self._draft)

    async def _copy(
        self, manifest: Manifest, number: int, size: int, is_sound: bool, is_throttled: bool
    ) -> bool:
        """False if the leader has replaced the file meanwhile."""
        name = _name_of(manifest, number)
        if number == SNAPSHOT and self._copied.get(name) != size:
            # It is taken again under the same name when compaction has forgotten some aborts.
            self._copied.pop(name, None)
        start = offset = self._copied.get(name, 0)
        if name in self._copied and start >= size:
            return True
        file = (
            self._disk.open(self._draft / name) if start else self._disk.create(self._draft / name)
        )
        while offset < size:
            data = await self._ask("read file", number, offset, size - offset, is_throttled)
            if data is None:
                return False
            if not data:
                break
            await file.write_behind(data, offset)
            offset += len(data)
            if offset % _SYNC_BYTES < len(data):
                await file.sync()
        await file.sync()
        self._copied[name], self._round_bytes = offset, self._round_bytes + offset - start
        # A damaged leader with nobody to hand over to is copied as it is: that is all there is.
        if is_sound and (flaw := await self._flaw_in(file, manifest, number, start, size)):
            await self._ask("check file", number, timeout_s=_CHECK_TIMEOUT_S)
            raise DamageError(f"node {self._link.node}'s {name} {flaw}")
        file.drop_cache(0, 0)
        return True

    async def _flaw_in(
        self, file: File, manifest: Manifest, number: int, start: int, size: int
    ) -> str | None:
        if number != SNAPSHOT:
            return await flaw_in(file, manifest, number, size, start)
        try:
            await ShardState.from_snapshot(self._disk, file.path)
        except DamageError:
            return "is damaged"
        return None

    async def _narrow(self, manifest: Manifest, numbers: set[int]) -> Manifest:
        for name in self._copied.keys() - {_name_of(manifest, number) for number in numbers}:
            await self._disk.remove(self._draft / name)
        settled = {
            number: record._replace(tier="hot", name="") if number in numbers else record
            for number, record in manifest.settled.items()
        }
        segments = tuple(sorted(n for n in numbers if n != SNAPSHOT and not is_settled(n)))
        return replace(manifest, segments=segments, settled=settled)

    async def _ask(self, method: str, *arguments: object, timeout_s: float = _TIMEOUT_S) -> Any:
        return await self._link.call(method, *self._asker, *arguments, timeout_s=timeout_s)


def _name_of(manifest: Manifest, number: int) -> str:
    return snapshot_name(manifest.snapshot) if number == SNAPSHOT else segment_name(number)
