"""What a shard knows from its frames, and the snapshot of that."""

import json
import struct
from array import array
from collections.abc import AsyncIterator, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from siltmq._errors import DamageError, decoding
from siltmq._kernels import Bytes
from siltmq._kernels.activity import Activity
from siltmq._kernels.ledger import Ledger
from siltmq._storage.disk.interface import Disk, in_steps, read_whole
from siltmq._storage.files.envelope import unwrap, wrap_stream
from siltmq._storage.holding.buckets import Buckets, Shelf
from siltmq._storage.log.frames import EXPIRY_TIME, Frame, FrameKind, dropped_in
from siltmq._storage.positions import offset_of, segment_of
from siltmq._storage.state.notes import Notes, encode_copy
from siltmq._storage.state.objects import ObjectTable, encode_entries

_MAGIC = b"siltsnap"
_QUEUE_ROW = struct.Struct("<Q8xq8xqQ8xq")
_SECTION_SIZES = struct.Struct("<8Q")
_STEP_ROWS = 16_384


class QueueRow(NamedTuple):
    queue: int
    first_offset: int
    next_offset: int
    size_bytes: int
    clean_offset: int


class Seal(NamedTuple):
    position: int
    segment_bytes: int
    batch_bytes: int
    switches: int
    """How often the segment goes from one queue to another."""
    oldest_ms: int
    newest_ms: int


class ShardState:
    def __init__(self) -> None:
        self.ledger = Ledger()
        self.activity = Activity(self.ledger)
        self.epochs: list[tuple[int, int]] = []
        """Each leader epoch, and the position at which it began."""
        self.seals: dict[int, Seal] = {}
        self.objects = ObjectTable()
        self.notes = Notes()
        self.buckets = Buckets()
        self.segment_began_ms: int | None = None
        """When the active segment got its first message."""
        self.last_message_ms = 0
        self.segment_batch_bytes = 0
        self.producer_expiries = 0
        """How often it has forgotten producers since it was opened."""
        self.attachment = b""
        """What the layer above has derived from this shard's queues, as of the last snapshot."""

    def apply(self, frame: Frame) -> None:
        """The one path for live traffic and replay. The ledger has already seen any batches."""
        header, ledger = frame.header, self.ledger
        ledger.epoch = header.epoch
        match header.kind:
            case FrameKind.BATCHES | FrameKind.MOVE:
                self.last_message_ms = header.time_ms
                self.segment_batch_bytes += frame.batch_bytes
                if self.segment_began_ms is None:
                    self.segment_began_ms = header.time_ms
                if header.kind == FrameKind.MOVE or ledger.transactions.endings:
                    self._change_buckets(frame)
            case FrameKind.EPOCH:
                self.epochs.append((header.epoch, header.position))
            case FrameKind.SEAL:
                self.seals[segment_of(header.position)] = Seal(
                    header.position,
                    offset_of(frame.end),
                    self.segment_batch_bytes,
                    ledger.switches,
                    self.segment_began_ms or self.last_message_ms,
                    self.last_message_ms,
                )
                self.segment_began_ms, self.segment_batch_bytes, ledger.switches = None, 0, 0
            case FrameKind.TRIM:
                ledger.trim(frame.payload)
            case FrameKind.DROP:
                dropped = dropped_in(frame.payload)
                ledger.drop((queues.start, queues.stop) for queues in dropped)
                self.activity.follow_drop()
                for queues in dropped:
                    self.notes.drop(queues)
            case FrameKind.EXPIRE_PRODUCERS:
                ledger.producers.expire(EXPIRY_TIME.unpack(frame.payload)[0], _STEP_ROWS)
                self.producer_expiries += 1
            case FrameKind.OBJECTS:
                self.objects.apply(frame)
            case FrameKind.NOTES:
                self.notes.apply(frame.payload)

    def replay(self, frame: Frame) -> None:
        """Apply a frame that was read from the log and not admitted by this ledger."""
        header = frame.header
        self.ledger.replay(frame.payload, header.batch_count, header.position, header.time_ms)
        self.apply(frame)

    def _change_buckets(self, frame: Frame) -> None:
        for ending in self.ledger.transactions.endings or ():
            self.buckets.end_transaction(*ending)
        if frame.header.kind == FrameKind.MOVE:
            self.buckets.apply(frame.changes)
        self._watch_transactions()

    def _watch_transactions(self) -> None:
        self.ledger.transactions.endings = [] if self.buckets.shelves[Shelf.STAGED] else None

    def queues(self) -> Iterator[QueueRow]:
        """For tools; it makes an object for each queue."""
        return map(QueueRow._make, _QUEUE_ROW.iter_unpack(self.ledger.dump()))

    @classmethod
    async def from_snapshot(cls, disk: Disk, path: Path) -> Self:
        try:
            payload = unwrap(_MAGIC, await read_whole(disk, path), path)
        except FileNotFoundError:
            raise DamageError(f"{path} is missing") from None
        with decoding(path):
            return cls._from_sections(payload)

    @classmethod
    def _from_sections(cls, payload: memoryview) -> Self:
        sections, start = [], _SECTION_SIZES.size
        for size in _SECTION_SIZES.unpack_from(payload):
            sections.append(payload[start : start + size])
            start += size
        encoded_facts, objects, notes, buckets, transactions, queues, producers, attachment = (
            sections
        )
        facts = json.loads(bytes(encoded_facts))

        state = cls()
        state.epochs = [(epoch, at) for epoch, at in map(_numbers, facts["epochs"])]
        state.seals = {segment_of(seal[0]): Seal(*_numbers(seal)) for seal in facts["seals"]}
        if (began_ms := facts["segment_began_ms"]) is not None:
            [state.segment_began_ms] = _numbers([began_ms])
        state.last_message_ms, state.segment_batch_bytes = _numbers(
            [facts["last_message_ms"], facts["batch_bytes"]]
        )
        state.attachment = bytes(attachment)
        state.ledger.epoch = state.epochs[-1][0] if state.epochs else 0
        state.ledger.switches = facts["switches"]
        state.objects.load(objects)
        state.notes.apply(notes)
        state.ledger.load(queues)
        state.ledger.producers.load(producers)
        state.ledger.transactions.load(transactions)
        state.buckets.load(buckets)
        state._watch_transactions()
        return state


def _numbers(values: list[int]) -> list[int]:
    """Raises TypeError or OverflowError unless JSON has given what kernels take."""
    return array("q", values).tolist()


class Snapshot:
    """A state as it is now, to be written out once and in steps while it goes on changing."""

    def __init__(self, state: ShardState) -> None:
        facts = {
            "epochs": state.epochs,
            "seals": list(state.seals.values()),
            "segment_began_ms": state.segment_began_ms,
            "last_message_ms": state.last_message_ms,
            "batch_bytes": state.segment_batch_bytes,
            "switches": state.ledger.switches,
        }
        self._facts = json.dumps(facts).encode()
        self._objects = state.objects.entries()
        self._notes = state.notes.copy()
        self._buckets = state.buckets.dump()
        self._tables = state.ledger.capture(), state.ledger.producers.capture()
        self._transactions = state.ledger.transactions.dump()
        self.size_bytes = len(self._transactions) + sum(table.size for table in self._tables)

    def content(self, attachment: Sequence[Bytes]) -> AsyncIterator[Bytes]:
        return wrap_stream(_MAGIC, self._sections(attachment))

    async def _sections(self, attachment: Sequence[Bytes]) -> AsyncIterator[Bytes]:
        objects = await encode_entries(self._objects)
        notes = await encode_copy(self._notes)
        sizes = [len(self._facts), *(sum(map(len, each)) for each in (objects, notes))]
        sizes += len(self._buckets), len(self._transactions)
        sizes += (table.size for table in self._tables)
        yield _SECTION_SIZES.pack(*sizes, sum(map(len, attachment))) + self._facts
        for piece in (*objects, *notes):
            yield piece
        async for chunk in in_steps(self._buckets, self._transactions):
            yield chunk
        for table in self._tables:
            while rows := table.read(_STEP_ROWS):
                yield rows
        async for chunk in in_steps(*attachment):
            yield chunk
