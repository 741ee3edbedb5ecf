"""Describes one of a shard's files, item by item, for people and scripts."""

from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from siltmq._errors import DamageError, StartupError, decoding
from siltmq._kernels.frame import HEADER_BYTES
from siltmq._kernels.key_table import KEY_ENTRY_BYTES
from siltmq._kernels.spans import SPAN_BYTES
from siltmq._records.batch import Batch
from siltmq._storage.disk.interface import Disk, read_bytes
from siltmq._storage.files.manifest import MANIFEST_NAME, SNAPSHOT_SUFFIX, Manifest
from siltmq._storage.files.settled import read_spans
from siltmq._storage.holding.buckets import Shelf, rows_in
from siltmq._storage.index.run import RUN_SUFFIX, Run
from siltmq._storage.index.spans import Share, Span
from siltmq._storage.keys.dump import dump_key_run, dump_progress
from siltmq._storage.keys.progress import PROGRESS_NAME
from siltmq._storage.log import frames
from siltmq._storage.log.frames import Frame, FrameKind
from siltmq._storage.log.scanner import Gap, Scanner
from siltmq._storage.positions import (
    FIRST_SETTLED,
    SEGMENT_SUFFIX,
    SETTLED_SUFFIX,
    is_settled,
    offset_of,
    position_in,
    segment_of,
)
from siltmq._storage.state.notes import decode_notes
from siltmq._storage.state.objects import ObjectEntry, entries_in
from siltmq._storage.state.shard_state import ShardState

Item = dict[str, object]
"""Its "item" says what it is. The values suit JSON, but for the bytes of users' records."""

_ROWS = {
    FrameKind.TRIM: (frames.TRIM_ROW, "queue offset"),
    FrameKind.DROP: (frames.DROP_ROW, "first_queue end_queue"),
    FrameKind.EXPIRE_PRODUCERS: (frames.EXPIRY_TIME, "before_ms"),
}


async def dump_file(disk: Disk, path: Path, *, records: bool = False) -> AsyncIterator[Item]:
    """Raises StartupError for another kind of file, and DamageError for an unreadable one.

    Damage inside a segment is an item, "damage", and the dump goes on after it.
    """
    with decoding(path):
        async for item in _items(disk, path, records):
            yield item


def _items(disk: Disk, path: Path, records: bool) -> AsyncIterator[Item]:
    if path.suffix == SEGMENT_SUFFIX:
        return _segment(disk, path, records)
    if path.suffix == SETTLED_SUFFIX:
        return _settled(disk, path, records)
    if path.suffix == SNAPSHOT_SUFFIX:
        return _snapshot(disk, path)
    if path.suffix == RUN_SUFFIX:
        return _run(disk, path)
    if path.name == MANIFEST_NAME:
        return _manifest(disk, path)
    if path.name == PROGRESS_NAME:
        return dump_progress(disk, path)
    raise StartupError(f"{path} is not a segment, a snapshot, an index run or a manifest")


async def _segment(disk: Disk, path: Path, records: bool) -> AsyncIterator[Item]:
    file = disk.open(path)
    # The first frame says which shard and segment this is, so a renamed copy can be dumped too.
    head = await read_bytes(file, 0, HEADER_BYTES)
    first = frames.FrameHeader.read(memoryview(head.ljust(HEADER_BYTES, b"\0")))
    number = int(path.stem) if path.stem.isdecimal() else segment_of(first.position)
    tag = first.tag
    with suppress(DamageError):
        tag = (await Manifest.read(disk, path.with_name(MANIFEST_NAME))).tag
    async for found in Scanner(file, tag).scan(position_in(number)):
        if isinstance(found, Gap):
            yield {
                "item": "damage",
                "byte": offset_of(found.start),
                "size": found.end - found.start,
            }
        else:
            for item in _frame(found, records):
                yield item


def _frame(frame: Frame, records: bool) -> Iterator[Item]:
    header, kind = frame.header, FrameKind(frame.header.kind)
    yield {
        "item": "frame",
        "byte": offset_of(header.position),
        "kind": kind.name.lower(),
        "size": header.size,
        "epoch": header.epoch,
        "time_ms": header.time_ms,
        "synced": _place(header.synced),
    }
    if kind in _ROWS:
        layout, names = _ROWS[kind]
        for row in layout.iter_unpack(frame.payload):
            yield {"item": kind.name.lower(), **dict(zip(names.split(), row, strict=True))}
    for entry in entries_in(frame) if kind == FrameKind.OBJECTS else ():
        yield _object(entry)
    for queue, key, value in decode_notes(frame.payload) if kind == FrameKind.NOTES else ():
        yield {"item": "note", "queue": queue, "key": key, "value": value}
    if kind == FrameKind.MOVE:
        yield from _changes(frame)
    corrupt = frame.corrupt_batches()
    for position, queue, batch in frame.batches():
        if position in corrupt:
            yield {"item": "damage", "byte": offset_of(position), "size": len(batch.data)}
            continue
        yield from _batch_and_records(position, queue, batch, records)


def _changes(frame: Frame) -> Iterator[Item]:
    images, marks, _, _ = rows_in(frame.changes)
    for queue, shelf, key, _, _, _, front, end, live in images:
        slot = {"shelf": Shelf(shelf).name.lower(), "key": key}
        yield {"item": "bucket", "queue": queue, **slot, "front": front, "end": end, "live": live}
    for queue, first, end in marks:
        yield {"item": "taken", "queue": queue, "first": first, "end": end}


def _object(entry: ObjectEntry) -> Item:
    item: Item = {"item": "object", "step": entry.step, "name": entry.location}
    if record := entry.record:
        fields = "size", "shares", "group", "first_segment", "end_segment"
        item |= {field: getattr(record, field) for field in fields}
    return item


def _batch_and_records(position: int, queue: int, batch: Batch, records: bool) -> Iterator[Item]:
    yield _batch(position, queue, batch)
    for record in batch.records() if records else ():
        yield {"item": "record", **asdict(record)}


def _batch(position: int, queue: int, batch: Batch) -> Item:
    header = batch.header
    return {
        "item": "batch",
        "byte": offset_of(position),
        "queue": queue,
        "base_offset": header.base_offset,
        "records": header.record_count,
        "size": len(batch.data),
        "codec": header.codec.name.lower(),
        "newest_ms": header.max_timestamp,
        "producer_id": header.producer_id,
        "producer_epoch": header.producer_epoch,
        "sequence": header.base_sequence,
        "transaction": _part_in_transaction(batch),
    }


def _part_in_transaction(batch: Batch) -> str:
    if marker := batch.marker():
        return "commit" if marker.commits else "abort"
    return "data" if batch.header.is_transactional else "none"


async def _settled(disk: Disk, path: Path, records: bool) -> AsyncIterator[Item]:
    spans = await _open_run(disk, path)
    shares = await Run.open(spans.name, spans.pin, spans.offset)
    yield {"item": "settled", "shares": shares.count, "entries": spans.count}
    async for item in _entries(shares):
        yield item
    async for span, batches in read_spans(spans):
        position = span.position
        if batches is None:
            yield {"item": "damage", "byte": offset_of(position), "size": span.size}
        for batch in batches or ():
            for item in _batch_and_records(position, span.queue, batch, records):
                yield item
            position += len(batch.data)


async def _manifest(disk: Disk, path: Path) -> AsyncIterator[Item]:
    manifest = await Manifest.read(disk, path)
    yield {
        "item": "manifest",
        "tag": manifest.tag,
        "copy": manifest.copy,
        "segments": manifest.segments,
        "snapshot": _place(manifest.snapshot),
        "clean": manifest.clean,
    }
    for number, record in manifest.settled.items():
        numbers = {"number": number, "stored_as": record.stored_as or number}
        short = {field: each - FIRST_SETTLED for field, each in numbers.items()}
        yield {"item": "file", **record._asdict(), **short}
    for name in manifest.strays:
        yield {"item": "stray", "name": name}
    for name in manifest.unfinished:
        yield {"item": "unfinished", "name": name}


async def _snapshot(disk: Disk, path: Path) -> AsyncIterator[Item]:
    state = await ShardState.from_snapshot(disk, path)
    ledger = state.ledger
    yield {
        "item": "snapshot",
        "queues": len(ledger),
        "producer_states": len(ledger.producers),
        "open_transactions": ledger.transactions.count()[0],
        "aborted_transactions": ledger.transactions.count()[1],
        "attachment_bytes": len(state.attachment),
    }
    for epoch, position in state.epochs:
        yield {"item": "epoch", "epoch": epoch, "start": _place(position)}
    for number, seal in state.seals.items():
        yield {"item": "sealed", "segment": number, "size": seal.segment_bytes}
    for entry in state.objects.entries():
        yield _object(entry)
    for queue, first, end, *_ in state.queues():
        yield {"item": "queue", "queue": queue, "first_offset": first, "next_offset": end}


async def _run(disk: Disk, path: Path) -> AsyncIterator[Item]:
    run = await _open_run(disk, path)
    if run.width == KEY_ENTRY_BYTES:
        async for item in dump_key_run(run):
            yield item
        return
    _, start, end, _ = run.coverage
    yield {"item": "run", "start": _place(start), "end": _place(end), "entries": run.count}
    async for item in _entries(run):
        yield item


async def _open_run(disk: Disk, path: Path) -> Run:
    file = disk.open(path)
    return await Run.open(str(path), lambda: file, file.size())


async def _entries(run: Run) -> AsyncIterator[Item]:
    async for block in run.chunks(1):
        for index in range(len(block) // run.width):
            if run.width != SPAN_BYTES:
                yield {"item": "entry", "hex": block[index * run.width :][: run.width].hex()}
            elif is_settled(segment_of((span := Span.at(block, index)).position)):
                share = Share.at(block, index)
                yield {"item": "share", **share._asdict(), "position": _place(share.position)}
            else:
                yield {"item": "entry", **span._asdict(), "position": _place(span.position)}


def _place(position: int) -> str:
    number = segment_of(position)
    file = f"settled-{number - FIRST_SETTLED}" if is_settled(number) else number
    return f"{file}:{offset_of(position)}"
