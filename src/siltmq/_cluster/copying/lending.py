"""The leader's side of a rebuild or a backup: it lists a shard's files, and reads them out."""

from typing import TYPE_CHECKING, Any

from siltmq._errors import ErrorCode, RefusedError
from siltmq._storage.disk.interface import File, Readable, read_bytes
from siltmq._storage.files.manifest import Manifest, snapshot_name
from siltmq._storage.files.settled import FileDamageError
from siltmq._storage.files.soundness import flaw_in
from siltmq._storage.positions import offset_of, segment_of
from siltmq._storage.shard import Shard

if TYPE_CHECKING:  # it needs the extra `cluster`, and a single node takes backups too
    from siltmq._cluster.host import MoveThrottle

SNAPSHOT = -1
"""In place of a file's number."""
_STEP_BYTES = 1 << 20


class Loan:
    def __init__(self, shard: Shard, throttle: "MoveThrottle") -> None:
        self._shard = shard
        self._throttle = throttle
        self._snapshot: Readable | None = None
        self._lent_bytes = 0

    def bytes_left(self) -> int:
        return max(0, sum(sizes_to_copy(self._shard).values()) - self._lent_bytes)

    def list_files(self) -> tuple[dict[str, Any], dict[int, int], bool]:
        """The manifest, how much to copy of each file, and whether those can be trusted."""
        shard, sizes = self._shard, sizes_to_copy(self._shard)
        files = shard.files
        try:
            # It is kept open, since the next one may replace it before it is read.
            snapshot = files.disk.open(files.snapshot_path) if files.manifest.snapshot else None
            self._snapshot = snapshot
            sizes = {SNAPSHOT: snapshot.size(), **sizes} if snapshot else sizes
        except OSError as error:
            raise RefusedError(ErrorCode.KAFKA_STORAGE_ERROR, str(error)) from None
        return files.manifest.fields(), sizes, not shard.is_damaged

    async def read(self, number: int, offset: int, size: int, is_throttled: bool) -> bytes | None:
        """Up to so many bytes. None if the file has been replaced."""
        files = self._shard.files
        size = min(size, self._throttle.step_bytes(_STEP_BYTES) if is_throttled else _STEP_BYTES)
        if is_throttled:
            await self._throttle.spend(size)
        try:
            if number != SNAPSHOT and (number not in files.live or files.is_remote(number)):
                return None
            file = self._snapshot if number == SNAPSHOT else files.readable(number)
            data = await read_bytes(file, offset, size) if file else b""
        except FileNotFoundError:
            data = b""
        except OSError as error:
            raise RefusedError(ErrorCode.KAFKA_STORAGE_ERROR, str(error)) from None
        self._lent_bytes += len(data)
        return bytes(data)

    async def check(self, number: int) -> None:
        """The follower has found a flaw in its copy of this file."""
        files, size = self._shard.files, sizes_to_copy(self._shard).get(number)
        if number == SNAPSHOT:
            await self._shard.checkpoint()
        elif size is not None:
            try:
                flaw = await flaw_in(files.readable(number), files.manifest, number, size)
            except FileNotFoundError:
                flaw = "is missing"
            if flaw and number in files.live:
                self._shard.damage.report(FileDamageError(number, f"{files.locate(number)} {flaw}"))


class FixedLoan:
    """A shard as it was at one position, on all tiers. It can't be caught up with in rounds, as
    a rebuild does, so its files are pinned until `give_back`.
    """

    def __init__(self, shard: Shard, end: int) -> None:
        self.shard = shard
        self.end = end
        self.epoch = shard.ledger.epoch
        self.pin = shard.files.pin_files()
        self._segments = _segment_sizes(shard, end)

    def manifest(self) -> Manifest:
        return self.pin.manifest.all_hot(self._segments)

    def sizes(self) -> dict[int, int]:
        """Raises OSError."""
        manifest = self.pin.manifest
        sizes = {SNAPSHOT: self._snapshot().size()} if manifest.snapshot else {}
        return sizes | self._segments | {n: each.size for n, each in manifest.settled.items()}

    def open(self, number: int) -> Readable:
        """Past the shard's open files, which are those of its readers. Raises OSError."""
        files, record = self.shard.files, self.pin.manifest.settled.get(number)
        if number == SNAPSHOT:
            return self._snapshot()
        if record and record.tier != "hot":
            return files.handles.tiers.open(record)
        return files.disk.open(files.segment_path(number))

    async def give_back(self) -> None:
        await self.shard.files.unpin()

    def _snapshot(self) -> File:
        files, name = self.shard.files, snapshot_name(self.pin.manifest.snapshot)
        return self.pin.snapshot or files.disk.open(files.directory / name)


def sizes_to_copy(shard: Shard) -> dict[int, int]:
    settled = shard.files.manifest.settled
    sizes = {n: each.size for n, each in settled.items() if each.tier != "cold"}
    return sizes | _segment_sizes(shard, shard.log.readable_end)


def _segment_sizes(shard: Shard, end: int) -> dict[int, int]:
    seals = shard.state.seals
    sealed = (number for number in shard.files.manifest.segments if number < segment_of(end))
    sizes = {number: seals[number].segment_bytes if number in seals else 0 for number in sealed}
    return sizes | {segment_of(end): offset_of(end)}
