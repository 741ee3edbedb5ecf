"""One commit log with its queue table and index: the unit of flush and of leadership.

A batch is given its offset and added to the open frame as it arrives. Once per turn of the loop, or
at once if it is large, the frame is written and indexed. Whoever leads the shard hears of that, and
of each sync, through `on_progress`, and calls `commit`; only then are writers answered and readers
shown the batch. A follower is given whole frames instead.
"""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Self

from siltmq._errors import ErrorCode, RefusedError
from siltmq._kernels import Bytes
from siltmq._kernels.frame import FrameBuffer
from siltmq._kernels.plan import Source
from siltmq._kernels.writes import Writes
from siltmq._loop.tasks import ShieldedTasks
from siltmq._records.file_slice import FileSlice
from siltmq._storage.disk.interface import remove_tree
from siltmq._storage.files.damage import DamageReports
from siltmq._storage.files.manifest import Settled
from siltmq._storage.files.shard_files import ShardFiles
from siltmq._storage.holding.move import admit_holding
from siltmq._storage.index.queue_index import QueueIndex
from siltmq._storage.keys.index import KeyIndex
from siltmq._storage.log.frames import (
    CHANGES_SIZE,
    TRIM_ROW,
    Frame,
    FrameKind,
    drop_payloads,
    with_header_room,
)
from siltmq._storage.log.milestone import Callback, Milestone, shard_failed
from siltmq._storage.log.mishaps import changing_files
from siltmq._storage.log.recovery import Recovery, examine, make_durable
from siltmq._storage.log.rolling import FRAME_BYTES, Rolling
from siltmq._storage.log.writer import Contents, Log
from siltmq._storage.options import Environment, ShardOptions
from siltmq._storage.positions import is_settled, offset_of, position_in, segment_of
from siltmq._storage.standing import Standing
from siltmq._storage.state.checkpoints import Checkpoints
from siltmq._storage.state.objects import payload_of
from siltmq._storage.tiers.adopted import AdoptedObjects
from siltmq._storage.tiers.strays import delete_elsewhere

# A batch this large is written from the buffer that it arrived in, which saves a copy.
_BORROW_BYTES = 96 << 10
_NO_BATCHES = Contents()


class Shard:
    def __init__(
        self,
        shard_id: int,
        files: ShardFiles,
        recovery: Recovery,
        index: QueueIndex,
        options: ShardOptions,
        environment: Environment,
    ) -> None:
        self.id = shard_id
        self.files = files
        self.state = recovery.state
        self.ledger = recovery.state.ledger
        self.index = index
        self.environment = environment
        self.stopped_cleanly = recovery.clean
        self.lost_frames = not recovery.writable
        self.damage = DamageReports(files)
        self.compactions = 0
        self.last_compaction_ms = 0
        """How long the last round took to rewrite its files."""
        self.source = Source(self.ledger, index.tables, self.open_slice)
        self.log = Log(files, recovery.end, options, environment, self._report_progress)
        self.options = options
        self.committed = Milestone(files.manifest.snapshot, self.why_uncommitted)
        self.answered = Milestone(files.manifest.snapshot, self.why_uncommitted)
        """The commit point too, but it gives up on those who wait while none can be expected."""
        self.durable = Milestone(recovery.end, self.why_uncommitted)
        """On this replica."""
        self.known_committed = max(files.manifest.snapshot, recovery.vouched)
        """When it was opened."""
        self.standing = Standing()
        self.adopted = AdoptedObjects(self.state.objects, files)
        self.keys = KeyIndex(self)
        self.on_progress: Callable[[], None] = lambda: None
        self.capture_attachment: Callable[[], Awaitable[Sequence[Bytes]]] | None = None
        """Called once all that the snapshot covers is committed. It may take many turns."""

        self.state.activity.begin()
        self.ledger.producers.limit = options.max_producers
        self.log.space.held_bytes += self.size_bytes()
        index.on_damage = self.damage.report
        self._loop = asyncio.get_running_loop()
        self._frame = FrameBuffer(_BORROW_BYTES)
        self._flush_due = False
        self._flushed_records = 0
        self._vouched_for = self._needs_vouching = recovery.end
        self._is_stopping = False
        self.checkpoints = Checkpoints(self, recovery)
        self.rolling = Rolling(self)
        self._swaps = ShieldedTasks()

    @classmethod
    async def open(
        cls,
        shard_id: int,
        directory: Path,
        options: ShardOptions,
        environment: Environment,
        *,
        is_in_sync: bool = True,
    ) -> Self:
        """Recover a shard. Raises DamageError if nothing of it can be served."""
        files = await ShardFiles.load(environment.disk, directory, environment.handles)
        recovery = await examine(files, is_in_sync=is_in_sync)
        if recovery.drops_vouched:
            # As another copy, since a change of the set that names this one may still be under way.
            await files.change(partial(replace, copy=environment.rng.randrange(1, 2**32)))
        await make_durable(files, recovery)
        index = await QueueIndex.open(
            files, recovery.end, environment.policies, options.table_entries
        )
        shard = cls(shard_id, files, recovery, index, options, environment)
        await shard.keys.load()
        for damage in recovery.damage:
            shard.damage.report(damage)
        if not recovery.writable:
            shard.log.fail("frames are lost, so offsets could be given out twice")
        return shard

    def stop_waiting(self) -> None:
        """The broker is stopping, so whatever waits for room on the disk fails instead."""
        self._is_stopping = True
        self._report_progress()

    async def close(self, *, clean: bool = True) -> None:
        self.stop_waiting()
        await self._swaps.finish()
        if clean:
            with suppress(RefusedError):
                await self.checkpoint(clean=True)
        await self.log.close()
        self._report_progress()
        await self.checkpoints.close()
        await self.rolling.close()
        await self.keys.close()
        await self.index.close()
        await self.files.close()

    async def destroy(self) -> None:
        """Close the shard and delete it from every tier. After an OSError, it is still open."""
        settled = self.files.manifest.settled
        await self.files.swap([n for n, each in settled.items() if each.tier != "cold"], [])
        await delete_elsewhere(self.files, self.state.objects)
        await self.close(clean=False)
        await remove_tree(self.files.disk, self.files.directory)
        await self.files.disk.sync_directory(self.files.directory.parent)

    def configure(self, options: ShardOptions) -> None:
        """Only those of its segments take effect."""
        self.options = options
        self.rolling.limit_size()

    @property
    def writable(self) -> bool:
        return self.log.failure is None

    @property
    def unflushed_records(self) -> int:
        return self.ledger.records_admitted - self._flushed_records

    @property
    def is_damaged(self) -> bool:
        """In its own files, or in a retired object, of which the others have their own copies."""
        return (
            self.lost_frames
            or self.damage.has_local
            or not self.adopted.retired.isdisjoint(self.files.unsound)
        )

    @property
    def takes_changes(self) -> bool:
        return self.standing.is_leader and self.log.failure is None

    def add(self, writes: Writes, milestone: Milestone, done: Callback) -> None:
        """Append this shard's validated batches, and call `done` when `milestone` has passed them.

        `admission` decides who may, and what they wait for.
        """
        if writes.parcels is None:
            self._admit(writes)
        else:
            with suppress(RefusedError):
                admit_holding(self, writes, writes.parcels, self.rolling.frame_bytes)
        if not self.writable:
            writes.refuse(ErrorCode.KAFKA_STORAGE_ERROR, self.id)
            done(False)
        elif self._frame.count:
            if not self._flush_due:
                self._flush_due = True
                self._loop.call_soon(self._flush_turn)
            # The commit point stands between frames, so any position inside this one will do.
            milestone.when(self.log.end + 1, done)
        else:
            # Also for a duplicate, whose first copy may not be committed yet.
            milestone.when(self.log.end, done)

    def copy(self, frames: Sequence[Frame], data: memoryview) -> None:
        """Add the leader's next frames in one write. A seal needs the next segment to be ready."""
        self.log.add([data], len(data), frames[-1].next_position)
        for frame in frames:
            self.state.replay(frame)
            self.keys.add_copied(frame)
            self._note(frame)
        self._report_progress()

    def why_uncommitted(self) -> RefusedError:
        """For a write that was refused or given up on."""
        if not self.writable or self.log.stall:
            return shard_failed()
        why = "too few replicas are in sync"
        if self.standing.refusal == ErrorCode.NOT_LEADER_OR_FOLLOWER:
            why = "this node no longer leads the shard"
        return RefusedError(ErrorCode.KAFKA_STORAGE_ERROR, why)

    def step_down(self) -> None:
        """Writers are told to try elsewhere. What they wrote may yet be committed."""
        self.flush()
        self.standing.follow()
        for milestone in (self.answered, self.committed, self.durable):
            milestone.give_up()

    def hold(self, position: int) -> None:
        """See `Standing.held_from`."""
        was, self.standing.held_from = self.standing.held_from, position
        if segment_of(position) > segment_of(was) and self.state.seals:
            self.environment.on_seal(self)

    def strand(self, is_stranded: bool) -> None:
        """While no commit can be expected, nobody waits for one but the internal queues."""
        self.standing.is_stranded = is_stranded
        if is_stranded:
            self.answered.give_up()

    def cut(self, position: int) -> None:
        """See `Standing.cut_at`. Writes go on, and NOT_HELD lets their answers go."""
        self.standing.cut_at = position
        self._report_progress()

    def commit(self, position: int) -> None:
        position = min(position, self.standing.cut_at)
        watchers = self.environment.watchers
        grown = self.ledger.commit(position, watchers.by_queue)
        if grown is not None:
            watchers.notify(grown)
        self.answered.advance(position)
        self.committed.advance(position)

    def begin_epoch(self, epoch: int) -> None:
        """If the disk is full, the epoch begins once it has room."""
        self.flush()
        self._write(with_header_room(b""), FrameKind.EPOCH, epoch)

    async def trim(self, queue: int, offset: int) -> None:
        self.change(FrameKind.TRIM, TRIM_ROW.pack(queue, offset))
        await self.sync()

    async def drop(self, queues: Sequence[range]) -> None:
        for rows in drop_payloads(queues):
            self.change(FrameKind.DROP, rows)
            await asyncio.sleep(0)
        await self.sync()

    def change(self, kind: FrameKind, payload: bytes = b"") -> None:
        """Append and apply a frame that changes the state. Raises RefusedError on failure."""
        if not self.standing.is_leader:
            raise RefusedError(ErrorCode.NOT_LEADER_OR_FOLLOWER, "another node leads the shard")
        self.flush()
        self._write(with_header_room(payload), kind, self.ledger.epoch)

    def write_move(self, batches: FrameBuffer, changes: bytes) -> None:
        """The ledger has seen the batches. Raises RefusedError on failure."""
        contents = Contents(batches.count, self.unflushed_records)
        self._flushed_records = self.ledger.records_admitted
        data = batches.take(changes + CHANGES_SIZE.pack(len(changes)))
        frame = self.log.append(data, FrameKind.MOVE, self.ledger.epoch, contents)
        self.state.apply(frame)
        self.keys.add_copied(frame)
        self._note(frame)
        self._report_progress()

    async def sync(self) -> None:
        """Wait until all that was appended is synced and committed, whatever the flush mode.

        Raises RefusedError if the shard fails or stalls; after a stall it may still happen.
        """
        self.flush()
        end = self.log.end
        self.log.request_sync()
        await self.await_commit()
        await self.log.synced.reach(end)

    async def prove_leadership(self) -> None:
        """Raises RefusedError unless this node still leads, as a new commit shows."""
        self.change(FrameKind.MARK)
        await self.sync()

    async def await_commit(self) -> None:
        """As `sync`, but only as durably as the flush mode asks."""
        self.flush()
        if self.standing.is_stranded and self.committed.position < self.log.end:
            raise RefusedError(ErrorCode.NOT_ENOUGH_REPLICAS, "too few replicas are in sync")
        await self.answered.reach(self.log.end)

    def flush(self) -> None:
        """Write and index the open frame."""
        if batches := self._frame.count:
            records, self._flushed_records = self.unflushed_records, self.ledger.records_admitted
            frame = self._frame
            contents = Contents(batches, records, frame.loans)
            if frame.size > 4 * FRAME_BYTES:
                # One huge batch shouldn't hold its memory for good.
                self._frame = FrameBuffer(_BORROW_BYTES)
            try:
                self._write(frame.take(), FrameKind.BATCHES, self.ledger.epoch, contents)
            except RefusedError:
                return  # the failure has reached every waiting writer

    def tick(self) -> None:
        """Call it about twice a second."""
        self.log.hot.age(self.log.end, self.environment.clock())
        self.rolling.limit_size()
        if self.log.space.is_full:
            self.log.give_back_reserved()
        self._mind_buckets()
        # Record that the newest frames are synced, if no later frame has said so.
        if self.takes_changes and self._vouched_for < self._needs_vouching <= self.log.vouched:
            with suppress(RefusedError):
                self.change(FrameKind.MARK)

    async def checkpoint(self, *, clean: bool = False) -> None:
        await self.checkpoints.take(clean=clean)

    async def swap(self, old: Collection[int], new: Sequence[Settled]) -> None:
        """Replace claimed files by ones that hold all their live messages, which may be none.

        An object among them is retired for all replicas, which only the leader may do.
        """
        segments = [number for number in old if not is_settled(number)]
        await self.checkpoints.cover(position_in(max(segments, default=-1) + 1))
        settled, retired = self.files.manifest.settled, self.adopted.retired
        if objects := [
            settled[n].name for n in old if self.files.is_remote(n) and n not in retired
        ]:
            self.change(FrameKind.OBJECTS, payload_of("retire", objects))
        # What the new files lack may have gone by a frame that is not yet durable.
        await self.sync()
        await self._swaps.run(self._swap(old, new))

    def size_bytes(self) -> int:
        """In the shard's own directory."""
        sealed = sum(seal.segment_bytes for seal in self.state.seals.values())
        settled = sum(r.size for r in self.files.manifest.settled.values() if r.tier == "hot")
        return sealed + settled + offset_of(self.log.end)

    def bytes_since(self, position: int) -> int:
        """How much of the log follows this position, as far as its segments are kept."""
        first, size = segment_of(position), offset_of(self.log.end) - offset_of(position)
        if first != segment_of(self.log.end):
            size += sum(seal.segment_bytes for n, seal in self.state.seals.items() if n >= first)
        return max(0, size)

    def _admit(self, writes: Writes) -> None:
        index: int | None = 0
        while index is not None and self.writable:
            now = self.environment.clock()
            index = self.ledger.admit(
                writes, index, self.id, self._frame, self.rolling.frame_bytes, self.log.end, now
            )
            if index is not None or self._frame.loans:
                self.flush()
        self.keys.add(writes)

    def _flush_turn(self) -> None:
        self._flush_due = False
        self.flush()

    def _write(
        self, data: memoryview, kind: FrameKind, epoch: int, contents: Contents = _NO_BATCHES
    ) -> None:
        assert not self._frame.count, "admitted batches count on being next in the log"
        frame = self.log.append(data, kind, epoch, contents)
        self.state.apply(frame)
        self._note(frame)
        self._report_progress()

    def _note(self, frame: Frame) -> None:
        header, manifest = frame.header, self.files.manifest
        self.index.add(frame)
        if manifest.clean and header.position == manifest.snapshot:
            # Or a power cut could leave the log as the stop did, and hide that a tail is lost.
            self.log.require_sync()
        if self.ledger.transactions.has_changed or header.kind == FrameKind.MOVE:
            # On every replica, or a commit could outlast a part of what it commits.
            self.ledger.transactions.has_changed = False
            self.log.require_sync()
            self._mind_buckets()
        self._vouched_for = header.synced
        if header.kind != FrameKind.MARK:
            self._needs_vouching = frame.next_position
        if header.kind == FrameKind.SEAL:
            self.environment.on_seal(self)

        self.rolling.note_growth()
        self.checkpoints.count_frame(header.size)

    def _mind_buckets(self) -> None:
        if self.state.buckets and self.standing.is_established:
            self.environment.on_buckets(self)

    async def _swap(self, old: Collection[int], new: Sequence[Settled]) -> None:
        self.index.forget_segments([number for number in old if not is_settled(number)])
        async with changing_files(self.log):
            await self.files.swap(old, new)
        for number in old:
            self.state.seals.pop(number, None)
        self.damage.forget_files(old)

    def _report_progress(self) -> None:
        if self.log.stall and self._is_stopping:
            self.log.fail(self.log.stall)
        if not self.writable:
            for milestone in (self.answered, self.committed, self.durable):
                milestone.fail()
        # Writers wait while a full segment has no successor, so it cannot grow without bound.
        elif self.log.stall or not self.rolling.is_full():
            durable = min(self.log.durable, self.standing.cut_at)
            self.durable.advance(max(durable, self.durable.position))
        self.on_progress()
        if self.log.stall:
            self.answered.give_up()
            self.durable.give_up()

    def open_slice(self, position: int, size: int) -> FileSlice | None:
        """Only for what is in the hot window."""
        # After a failure, the page cache no longer stands for the disk.
        if not self.log.hot.start <= position < self.log.end or not self.writable:
            return None
        try:
            return FileSlice(self.files.segment(segment_of(position)), offset_of(position), size)
        except OSError:
            return None
