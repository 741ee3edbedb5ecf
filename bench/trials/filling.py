"""Puts a stream into a broker, with the raw client or with RocketMQ's."""

import time

from bench import http_api, jvm
from bench.brokers import Launched, Siltmq
from bench.plan import WireProtocol
from bench.raw.loader import Loader
from bench.raw.stream import Shape, Stream
from bench.stopwatch import Sample, Stopwatch
from bench.trials.rounds import wait_for_quiet

HOLD_SETTLING = {"settle.after.ms": "365d", "settle.max.backlog.bytes": "1000GB"}
HASTEN_SETTLING = {"log.roll.ms": "1s", "log.cleaner.backoff.ms": "500ms"}
SEALED_WITHIN_SECONDS = 2  # under HASTEN_SETTLING


def filled(broker: Launched, shape: Shape, laps: int) -> Stream:
    stream = Stream(shape)
    if broker.plan.protocol is WireProtocol.ROCKETMQ:
        _fill_by_rocketmq(broker, shape, laps)
        stream.laps = laps
        return stream
    with broker.connect() as connection:
        loader = Loader(connection, stream)
        loader.create_topics()
        if not isinstance(broker.broker, Siltmq):
            loader.await_leaders()
        loader.write(laps)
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
    """The requests are built beforehand, so that the broker sets the pace.

    The rates last until the final answer, and the CPU time until the broker has fallen idle.
    """
    shape = stream.shape
    messages = laps * shape.queues * shape.batch_messages
    with broker.connect() as connection:
        loader = Loader(connection, stream)
        writes = list(loader.next_laps(laps))
        wait_for_quiet(broker)
        stopwatch, start = Stopwatch(broker.process), time.monotonic()
        loader.send(writes)
        figures = (messages, shape.message_bytes, time.monotonic() - start)
    sample = stopwatch.sample(*figures)
    wait_for_quiet(broker)
    return sample | {"cpu_s_per_gb": stopwatch.sample(*figures)["cpu_s_per_gb"]}


def verify(broker: Launched, *streams: Stream) -> None:
    with broker.connect() as connection:
        for stream in streams:
            Loader(connection, stream).verify()
