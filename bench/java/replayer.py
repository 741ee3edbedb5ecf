"""Drives src/Replayer.java."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from bench.brokers import Launched
from bench.java import jvm
from bench.pinned import Pinned
from bench.plan import WireProtocol
from bench.raw.stream import Stream
from bench.stopwatch import Sample, Stopwatch


@dataclass(frozen=True)
class Replayer:
    process: Pinned

    def replay(self, broker: Launched, stream: Stream, partitions: range | None = None) -> Sample:
        """Read and check all of the stream, or some of its partitions, with a new consumer."""
        shape = stream.shape
        partitions = partitions or range(shape.partitions)
        job = {
            "address": broker.address,
            "topic": shape.name,
            "firstPartition": partitions.start,
            "partitions": len(partitions),
            "messagesEach": stream.messages_each,
            "messageBytes": shape.message_bytes,
        }
        stopwatch = Stopwatch(broker.process, self.process)
        seconds = float(self.process.ask(json.dumps(job)))
        messages = len(partitions) * stream.messages_each
        return stopwatch.sample(messages, shape.message_bytes, seconds)


@contextmanager
def replaying(
    protocol: WireProtocol = WireProtocol.KAFKA, *, yielding: bool = False
) -> Iterator[Replayer]:
    with jvm.running("replayer", protocol, ["Replayer"], yielding=yielding) as process:
        yield Replayer(process)
