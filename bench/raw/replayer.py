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
    """The consumers start at even steps through the offsets, and each reads up to the next."""
    steps = [stream.laps * number // consumers for number in range(consumers + 1)]
    with ExitStack() as stack, ThreadPoolExecutor(consumers) as threads:
        readers = [
            Consumer(
                stack.enter_context(broker.connect()),
                [stream],
                partitions,
                first_lap=first,
                end_lap=end,
            )
            for first, end in pairwise(steps)
        ]
        stopwatch, start = Stopwatch(broker.process), time.monotonic()
        messages = sum(threads.map(lambda reader: sum(reader.read()), readers))
        sample = stopwatch.sample(messages, stream.shape.message_bytes, time.monotonic() - start)
        for reader in readers:
            reader.close_session()
    return sample
