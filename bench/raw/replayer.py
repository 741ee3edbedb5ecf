"""Reads a backlog with the raw client, as fast as the broker serves it."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import pairwise

from bench.brokers import Launched
from bench.raw.consumer import Consumer
from bench.raw.stream import Stream
from bench.stopwatch import Sample, Stopwatch


def replay(
    broker: Launched, stream: Stream, partitions: range | None = None, consumers: int = 1
) -> Sample:
    """The consumers divide the partitions among them, or the offsets if there is only one."""
    partitions = partitions or range(stream.shape.partitions)
    if len(partitions) > 1:
        parts = [(partitions[a:b], 0, stream.laps) for a, b in _cut(len(partitions), consumers)]
    else:
        parts = [(partitions, *laps) for laps in _cut(stream.laps, consumers)]
    with ExitStack() as stack, ThreadPoolExecutor(consumers) as threads:
        readers = []
        for queues, first, end in parts:
            connection = stack.enter_context(broker.connect())
            readers.append(Consumer(connection, [stream], queues, first_lap=first, end_lap=end))
        stopwatch, start = Stopwatch(broker.process), time.monotonic()
        messages = sum(threads.map(lambda reader: sum(reader.read()), readers))
        sample = stopwatch.sample(messages, stream.shape.message_bytes, time.monotonic() - start)
        for reader in readers:
            reader.close_session()
    return sample


def _cut(count: int, parts: int) -> list[tuple[int, int]]:
    return list(pairwise(count * number // parts for number in range(parts + 1)))
