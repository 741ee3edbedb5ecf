"""What the coordinator keeps in its journal. A key's first byte says which kind of record it is.

A write is queued when its method is called, and takes effect in that order whatever becomes of
the caller. Its future gives the code to answer with, and never raises.
"""

import asyncio
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import IntEnum

from siltmq._broker.groups.offsets.position import STEP_ROWS
from siltmq._broker.journal import Journal, Record, in_batches
from siltmq._clock import Clock
from siltmq._errors import ErrorCode, RefusedError, unreadable
from siltmq._kernels.commits import Commits
from siltmq._kernels.offset_records import OffsetRecords
from siltmq._kernels.offsets import OffsetTable
from siltmq._records.batch import Batch, build_batch
from siltmq._storage.shard import Shard

A_RECORD = "a record of the coordinator's journal"
_DUMP_BATCH_BYTES = 256 << 10

Written = asyncio.Future[ErrorCode]


class RecordKind(IntEnum):
    """Of the records that are kept by name, as they were written. Offsets are kind 1."""

    GENERATION = 2
    TRANSACTION = 3
    CONSUMER_GROUP = 4
    CONSUMER_PROFILE = 5
    CONSUMER_HOLDING = 6
    SHARE_GROUP = 7
    SHARE_MEMBER = 8
    QUEUE_LOCK = 9

    def key(self, name: str) -> bytes:
        return bytes([self]) + name.encode()


class GroupStore:
    def __init__(self, clock: Clock) -> None:
        self.offsets = OffsetTable()
        self.journal: Journal | None = None
        self.traced_topics: Collection[str] = ()
        self.trace_commit: Callable[[str, Commits, Written], None]
        self._clock = clock
        self._tables: dict[int, dict[str, bytes]] = {kind: {} for kind in RecordKind}
        self._commits_in_flight: dict[str, dict[Written, Commits]] = {}
        self._watchers: list[Callable[[str, Commits], None]] = []

    async def load(self, shard: Shard | None) -> None:
        self.journal = await Journal.open(shard, self)

    def apply_batch(self, batch: Batch) -> None:
        for key, value in self.offsets.apply(batch.data):
            if (table := self._tables.get(key[0])) is None:
                raise unreadable(A_RECORD, ValueError(f"unknown kind {key[0]}"))
            if value is None:
                table.pop(key[1:].decode(), None)
            else:
                table[key[1:].decode()] = value

    def clear(self) -> None:
        self.offsets, self._tables = OffsetTable(), {kind: {} for kind in RecordKind}

    def finish_loading(self) -> None:
        pass

    def dump(self) -> Iterator[bytes]:
        yield from in_batches(self._named_records())
        walk = self.offsets.walk(STEP_ROWS)
        while records := self.offsets.dump(walk, _DUMP_BATCH_BYTES):
            yield records.to_batch(0)

    def _named_records(self) -> Iterator[Record]:
        for kind in RecordKind:
            table = self._tables[kind]
            for name in list(table):
                if (value := table.get(name)) is not None:
                    yield kind.key(name), value

    def stored(self, kind: RecordKind) -> Mapping[str, bytes]:
        """The committed records of one kind, by name."""
        return self._tables[kind]

    def queues_in_flight(self, group_id: str) -> set[int]:
        """The queues of commits that are written but don't show in `offsets` yet."""
        in_flight = self._commits_in_flight.get(group_id, {}).values()
        return set().union(*(commits.queues() for commits in in_flight))

    async def land_commits(self) -> None:
        """Wait for those that are in flight now."""
        if writes := [written for each in self._commits_in_flight.values() for written in each]:
            await asyncio.wait(writes)

    @contextmanager
    def watching_commits(self, watcher: Callable[[str, Commits], None]) -> Iterator[None]:
        """Tell `watcher` of each commit in flight, and of each new one before it is written."""
        for group_id, in_flight in self._commits_in_flight.items():
            for commits in in_flight.values():
                watcher(group_id, commits)
        self._watchers.append(watcher)
        try:
            yield
        finally:
            self._watchers.remove(watcher)

    def save(self, records: Sequence[Record]) -> Written:
        """All or none. Their keys come from `Kind.key`."""
        return self._write(build_batch(records, self._clock()))

    def commit(self, group_id: str, commits: Commits, retention_ms: int) -> Written:
        """At least one of `commits` must be accepted."""
        return self.commit_together({group_id: commits}, retention_ms, OffsetRecords())

    def commit_together(
        self, by_group: Mapping[str, Commits], retention_ms: int, records: OffsetRecords
    ) -> Written:
        """In one batch with `records`."""
        for group_id, commits in by_group.items():
            for watcher in self._watchers:
                watcher(group_id, commits)
            commits.records(group_id, self._clock(), retention_ms, records)
        written = self.write(records)
        for group_id, commits in by_group.items():
            self._note_in_flight(group_id, commits, written)
            if self.traced_topics:
                self.trace_commit(group_id, commits, written)
        return written

    def _note_in_flight(self, group_id: str, commits: Commits, written: Written) -> None:
        in_flight = self._commits_in_flight.setdefault(group_id, {})
        in_flight[written] = commits

        def land(_: object) -> None:
            del in_flight[written]
            if not in_flight:
                del self._commits_in_flight[group_id]

        written.add_done_callback(land)

    def remove_offsets(self, group_id: str, queue_ids: Iterable[int]) -> Written:
        records = OffsetRecords()
        records.remove_offsets(group_id, sorted(queue_ids))
        return self.write(records)

    def remove_group(self, group_id: str) -> Written:
        """In one batch, so that no crash leaves a part of the group."""
        count = self.offsets.count(group_id)
        records = self.offsets.removals(self.offsets.walk(count, group_id), None)
        records.remove_offsets(group_id, self.queues_in_flight(group_id))
        records.put(RecordKind.GENERATION.key(group_id), None)
        records.put(RecordKind.CONSUMER_GROUP.key(group_id), None)
        records.put(RecordKind.SHARE_GROUP.key(group_id), None)
        return self.write(records)

    def write(self, records: OffsetRecords) -> Written:
        return self._write(records.to_batch(self._clock()))

    def _write(self, batch: bytes) -> Written:
        outcome: Written = asyncio.get_running_loop().create_future()

        def report(appended: asyncio.Future[None]) -> None:
            if appended.cancelled() or appended.exception():
                # Clients know this one: they find the coordinator again, and retry.
                outcome.set_result(ErrorCode.NOT_COORDINATOR)
            else:
                outcome.set_result(ErrorCode.NONE)

        assert self.journal is not None
        self.journal.append_batch(batch).add_done_callback(report)
        return outcome


async def durable(*writes: Written) -> None:
    for written in writes:
        if failure := await asyncio.shield(written):
            raise RefusedError(failure)


def member_name(group_id: str, member_id: str) -> str:
    """In the keys of a member's records."""
    return f"{len(group_id)}:{group_id}{member_id}"


def split_member_name(name: str) -> tuple[str, str]:
    length, _, ids = name.partition(":")
    return ids[: int(length)], ids[int(length) :]
