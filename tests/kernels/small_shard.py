"""The kernels wired up as a shard wires them, over a log that is one bytearray."""

import struct

from siltmq._kernels import placing
from siltmq._kernels.frame import HEADER_BYTES, FrameBuffer
from siltmq._kernels.ledger import Ledger
from siltmq._kernels.memtable import MemTable, Sorter
from siltmq._kernels.plan import Plan, Source
from siltmq._kernels.policies import Policies
from siltmq._kernels.route import Route
from siltmq._kernels.spans import SPAN_BYTES, index_frame
from siltmq._kernels.validation import validate
from siltmq._kernels.verifying import Verification
from siltmq._kernels.writes import Writes
from siltmq._records.batch import Batch
from siltmq._records.compression import inflate
from siltmq._storage.index.spans import Span
from siltmq._storage.policy import Policy

LOTS = 1 << 40
MOST = 2**63 - 1
MAX_INFLATED_BYTES = 1 << 16
SPAN = struct.Struct("<QqqQqIiII")
TRIM = struct.Struct("<Qq")
SHARE = struct.Struct("<QqqQqIIq")
QUEUE = struct.Struct("<QqqqqQqq")
JOB = struct.Struct("<Qqqqqqii")


def policies_of(**fields):
    """The same policy for every queue."""
    return Policies(Policy(**fields))


def sorted_entries(table):
    sorter = Sorter(table, len(table))
    sorter.sort()
    return sorter.read(LOTS)


def spans_in(entries):
    return [Span(*fields) for fields in SPAN.iter_unpack(entries)]


def entries_of(spans):
    return b"".join(SPAN.pack(*span) for span in spans)


def ledger_of(queues):
    """From each queue's first, next and clean offsets."""
    ledger = Ledger()
    rows = (
        QUEUE.pack(q, 0, first, end, end, 0, 0, clean) for q, (first, end, clean) in queues.items()
    )
    ledger.load(b"".join(rows))
    return ledger


def lay_down(batches, arrival_ms=1):
    """Pairs of a queue and a batch, side by side, and a span for each in queue order."""
    data, spans = b"", []
    for queue, batch in batches:
        header = Batch(memoryview(batch)).header
        stamp = header.max_timestamp if header.max_timestamp >= 0 else -arrival_ms
        place = len(data), header.base_offset, len(batch)
        spans.append(Span(queue, header.end_offset - 1, stamp, *place, header.leader_epoch, 0, 0))
        data += batch
    return data, sorted(spans)


def payload_of(batches):
    """A frame's payload, from pairs of a queue and a batch."""
    directory = b"".join(queue.to_bytes(8, "little") for queue, _ in batches)
    return b"".join(batch for _, batch in batches) + directory


def route_of(count, first_queue=0, shards=(0,)):
    route = Route()
    route.extend(first_queue, count, list(shards))
    route.max_batch_bytes = LOTS
    return route


def writes_of(batches, buffer=bytes):
    """Writes to topic "t", from pairs of a partition and a batch."""
    writes, start = Writes(buffer(b"".join(batch for _, batch in batches))), 0
    for partition, batch in batches:
        writes.add("t", partition, start, len(batch))
        start += len(batch)
    return writes


def inflate_a_little(codec, packed):
    return inflate(codec, packed, memoryview(bytearray(MAX_INFLATED_BYTES)))


class SmallShard:
    """Shard 0, where partition n of topic "t" is queue n."""

    def __init__(self, interval=0):
        self.ledger = Ledger()
        self.routes = {"t": route_of(256)}
        self.tables = [MemTable(SPAN_BYTES)]
        self.log = bytearray()
        self.frames = []
        self.policies = policies_of(interval_bytes=interval)
        self.source = Source(self.ledger, self.tables, lambda at, size: slice(at, at + size))
        self.change_source = lambda source: source
        self._stored_tables = []

    def append(self, *batches, time_ms=0, commit=True):
        """Write one frame, and return each batch's error code and base offset."""
        writes = writes_of(batches)
        self.store(writes, time_ms, commit)
        return [writes.outcome(index) for index in range(len(batches))]

    def store(self, writes, time_ms=0, commit=True):
        writes.route(self.routes, False)
        validate(writes, inflate_a_little)
        self.admit(writes, time_ms, commit)

    def admit(self, writes, time_ms=0, commit=True):
        frame, position = FrameBuffer(), len(self.log)
        assert self.ledger.admit(writes, 0, 0, frame, LOTS, position, time_ms) is None
        count = frame.count
        payload = bytes(frame.take()[HEADER_BYTES:])
        self.log += bytes(HEADER_BYTES) + payload
        self.frames.append((payload, count, position, time_ms))
        index_frame(
            self.tables[-1], payload, count, position + HEADER_BYTES, time_ms, self.policies
        )
        if commit:
            self.ledger.commit(len(self.log), {})

    def trim(self, queue, offset):
        self.ledger.trim(TRIM.pack(queue, offset))

    def move_index_to_disk(self):
        self._stored_tables += self.tables
        self.tables[:] = [MemTable(SPAN_BYTES)]

    def plan(self, reads, max_bytes=LOTS, max_copied_bytes=LOTS, slice_bytes=LOTS):
        sources = [self.change_source(self.source), None]
        return Plan(reads, self.routes, sources, max_bytes, max_copied_bytes, slice_bytes)

    def gather(self, plan):
        while wanted := plan.gather():
            _, queue, offset = wanted
            for table in self._stored_tables + self.tables:
                if not plan.take(table.read(queue, offset, LOTS)):
                    break

    def load(self, plan):
        """Fill the plan's buffers, and return the damage that it finds."""
        for _, position, buffer, _ in placing.lay_out(plan, 100, 300):
            buffer[:] = self.log[position : position + len(buffer)].ljust(len(buffer), b"\0")
        return Verification(plan).finish()

    def fetch(self, reads, **limits):
        plan = self.plan(reads, **limits)
        self.gather(plan)
        assert self.load(plan) == []
        return plan


def errors_of(writes, count):
    return [writes.outcome(index)[0] for index in range(count)]
