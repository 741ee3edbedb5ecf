"""Opens the two runs with which a settled file ends: its shares, then its spans."""

import errno
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from functools import partial

from siltmq._errors import DamageError
from siltmq._kernels.spans import SPAN_BYTES, lie_within, verify_span
from siltmq._records.batch import Batch, split_batches
from siltmq._storage.disk.interface import Readable, read_bytes
from siltmq._storage.files.shard_files import ShardFiles
from siltmq._storage.index.run import Run
from siltmq._storage.index.spans import Span
from siltmq._storage.positions import offset_of, position_in, segment_of
from siltmq._storage.tiers.store import StoreError


class ReplacedError(Exception):
    """A file was replaced or moved while it was read. Its data is found anew."""


class FileDamageError(DamageError):
    def __init__(self, number: int, message: str) -> None:
        super().__init__(message)
        self.number = number


@contextmanager
def blaming(files: ShardFiles, number: int) -> Iterator[None]:
    """Tells apart why a file can't be read: ReplacedError, FileDamageError or a passing OSError."""
    record = files.manifest.settled.get(number)
    if number not in files.live:
        raise ReplacedError
    try:
        yield
    except (DamageError, OSError) as error:
        if number not in files.live or files.manifest.settled.get(number) != record:
            raise ReplacedError from error
        if isinstance(error, FileNotFoundError):
            raise FileDamageError(number, f"{files.locate(number)} is missing") from error
        if isinstance(error, OSError):
            if error.errno != errno.EIO:
                raise
            raise FileDamageError(number, f"{files.locate(number)} cannot be read") from error
        if files.is_remote(number):
            files.cached(number).distrust()
            raise StoreError(f"the store gave wrong bytes: {error}") from error
        raise FileDamageError(number, str(error)) from error


async def open_spans(files: ShardFiles, number: int, file: Readable | None = None) -> Run:
    if run := files.handles.indexes.get(files, number):
        return run
    with blaming(files, number):
        record = files.manifest.settled[number]
        opener = partial(files.readable, number)
        run = await Run.open(files.locate(number), opener, record.size, files.handles.pool, file)
        require_file(run, files.manifest.tag, record.stored_as or number)
    run.number = number if record.stored_as else None
    return files.handles.indexes.put(files, number, run)


async def open_shares(files: ShardFiles, number: int) -> Run:
    spans = await open_spans(files, number)
    with blaming(files, number):
        return await shares_before(spans, partial(files.readable, number))


async def shares_before(spans: Run, open_file: Callable[[], Readable]) -> Run:
    run = await Run.open(spans.name, open_file, spans.offset)
    if run.width != SPAN_BYTES:
        raise DamageError(f"{run.name} is damaged: it has no shares")
    run.number, run.is_plausible = spans.number, spans.is_plausible
    return run


def require_file(spans: Run, tag: int, number: int) -> None:
    """From now on, an entry that points out of that file's batches is damage too."""
    found = spans.coverage.tag, segment_of(spans.coverage.start), spans.width
    if found != (tag, number, SPAN_BYTES):
        raise DamageError(f"{spans.name} is damaged: it is another file")
    start = position_in(number)
    spans.is_plausible = partial(lie_within, start=start, end=start + spans.offset)


async def read_spans(spans: Run) -> AsyncIterator[tuple[Span, list[Batch] | None]]:
    """For tools: each span of a settled file with its batches, or with None if it is damaged."""
    file = spans.pin()
    async for block in spans.chunks(1):
        found = [Span.at(block, index) for index in range(len(block) // SPAN_BYTES)]
        for index, span in enumerate(found):
            size = min(span.size, spans.offset)  # a wrong one could be gigabytes
            data = await read_bytes(file, offset_of(span.position), size)
            is_sound = verify_span(block[index * SPAN_BYTES : (index + 1) * SPAN_BYTES], data)
            yield span, list(split_batches(bytes(data))) if is_sound else None
