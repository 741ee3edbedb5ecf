"""Puts a stream into a broker, with the raw client or with RocketMQ's."""

import time

from bench import http_api
from bench.brokers import Launched, Siltmq
from bench.java import jvm
from bench.plan import WireProtocol
from bench.raw import topics
from bench.raw.consumer import Consumer
from bench.raw.producer import Producer
from bench.raw.stream import Shape, Stream
from bench.stopwatch import Sample, Stopwatch
from bench.trials.rounds import wait_for_quiet, with_deferred_work

HOLD_SETTLING = {"settle.after.ms": "365d", "settle.max.backlog.bytes": "1000GB"}
HASTEN_SETTLING = {"log.roll.ms": "1s", "log.cleaner.backoff.ms": "500ms"}
SEALED_WITHIN_SECONDS = 2  # under HASTEN_SETTLING

_QUEUES_PER_CONSUMER = 1000
_FETCH_BYTES = 8 * 2**20


def filled(broker: Launched, shape: Shape, laps: int) -> Stream:
    stream = Stream(shape)
    if broker.plan.protocol is WireProtocol.ROCKETMQ:
        _fill_by_rocketmq(broker, shape, laps)
        stream.laps = laps
        return stream
    with broker.connect() as connection:
        topics.create(connection, shape)
        if not isinstance(broker.broker, Siltmq):
            topics.patiently(Consumer(connection, [stream]).verify)
        Producer(connection, stream).write(laps)
    return stream


def _fill_by_rocketmq(broker: Launched, shape: Shape, laps: int) -> None:
    sizes = (shape.partitions, laps, shape.batch_messages, shape.message_bytes)
    program = ["Filler", broker.address, shape.name, *map(str, sizes)]
    with jvm.running("filler", WireProtocol.ROCKETMQ, program) as filler:
        filler.answer_to(f"fill {broker.address}")


def settle_all(broker: Launched) -> None:
    """Have siltmq seal its active segment too, and settle what it will. It is restarted."""
    assert isinstance(broker.broker, Siltmq)
    broker.restart(broker.broker.with_settings(HASTEN_SETTLING))
    http_api.await_settled(broker, SEALED_WITHIN_SECONDS)
    broker.restart()


def timed_write(broker: Launched, stream: Stream, laps: int) -> Sample:
    """The requests are built beforehand, so that the broker sets the pace."""
    shape = stream.shape
    messages = laps * shape.queues * shape.batch_messages
    with broker.connect() as connection:
        writes = list(stream.next_laps(laps))

        def send() -> Sample:
            stopwatch, start = Stopwatch(broker.process), time.monotonic()
            Producer(connection, stream).send_all(writes)
            return stopwatch.sample(messages, shape.message_bytes, time.monotonic() - start)

        wait_for_quiet(broker)
        return with_deferred_work(broker, send)


def verify(broker: Launched, *streams: Stream) -> None:
    with broker.connect() as connection:
        for stream in streams:
            for queues in topics.slices(stream.shape.queues, _QUEUES_PER_CONSUMER):
                Consumer(connection, [stream], queues, fetch_bytes=_FETCH_BYTES).verify()
