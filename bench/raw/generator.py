"""A flat-out load from the raw client: idempotent producers, and a consumer for each leader."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

from bench.brokers import Target
from bench.plan import Round, WireProtocol
from bench.raw import topics
from bench.raw.connection import Connection
from bench.raw.consumer import Consumer
from bench.raw.producer import Producer, idempotent_stream
from bench.raw.stream import Shape, Stream
from bench.stopwatch import Sample, Stopwatch

# Large messages would fill the disk before a JVM had seen enough requests to compile their path.
_WARM_UP_MESSAGE_BYTES = 20
# Producers wait beyond this. They outnumber the consumer, which would end up reading a backlog.
_TAIL_BYTES = 64 * 2**20
_LAG_PAUSE_SECONDS = 0.001


@dataclass(frozen=True)
class RawLoad:
    shape: Shape
    producers: int = 1  # each writes to every partition
    replicas: int = 1
    tail: bool = False  # a consumer reads along; otherwise it checks the messages afterwards

    @contextmanager
    def generating(self, _protocol: WireProtocol = WireProtocol.KAFKA) -> Iterator["RawGenerator"]:
        with ExitStack() as connections:
            yield RawGenerator(self, connections)


@dataclass(frozen=True)
class _Clients:
    producers: list[Producer]
    consumers: list[Consumer]


class RawGenerator:
    """Its clients stay connected from one round to the next. Each has a thread."""

    def __init__(self, load: RawLoad, connections: ExitStack) -> None:
        self._load = load
        self._connections = connections
        self._clients: dict[str, _Clients] = {}

    def create_topic(self, broker: Target) -> None:
        with broker.connect() as connection:
            topics.create(connection, self._load.shape, self._load.replicas)

    def produce(self, broker: Target, limits: Round) -> Sample:
        clients, shape = self._clients_of(broker), self._load.shape
        stopwatch = Stopwatch(broker.process)
        messages, seconds = self._run(clients, limits, shape.message_bytes)
        sample = stopwatch.sample(messages, shape.message_bytes, seconds)
        if limits.warm_up and self._load.tail and seconds < limits.seconds:
            rest = Round(limits.seconds - seconds, limits.max_bytes // 4)
            self._run(clients, rest, _WARM_UP_MESSAGE_BYTES)
            sample["compiling"] = stopwatch.compiling_share()
        return sample | {"rss_mb": broker.process.rss_mb()}

    def verify(self, broker: Target) -> None:
        """Raise BenchError unless the broker serves each message sent so far, once and in order."""
        for consumer in self._clients_of(broker).consumers:
            consumer.verify()

    def _run(self, clients: _Clients, limits: Round, message_bytes: int) -> tuple[int, float]:
        """The messages, and the seconds until the last is acknowledged and at any tail consumer."""
        streams = [producer.stream for producer in clients.producers]
        tails = clients.consumers if self._load.tail else []
        lap_messages = sum(len(each.queues) for each in streams) * self._load.shape.batch_messages
        most_laps = max(1, limits.max_bytes // (lap_messages * message_bytes))
        tail_batches = _TAIL_BYTES // streams[0].batch_bytes
        before, start = sum(each.messages for each in streams), time.monotonic()
        stop, written = threading.Event(), threading.Event()

        def write(producer: Producer) -> float:
            end_lap = producer.stream.laps + most_laps
            while producer.stream.laps < end_lap and not stop.is_set():
                if sum(each.unread_batches() for each in tails) > tail_batches:
                    time.sleep(_LAG_PAUSE_SECONDS)
                else:
                    for each in producer.stream.next_laps(1, message_bytes):
                        producer.send(each)
                if time.monotonic() - start > limits.seconds:
                    break
            stop.set()  # so that no stretch of the round has only some of the producers
            producer.flush()
            return time.monotonic()

        def read(consumer: Consumer) -> float:
            sum(consumer.read(lambda: not written.is_set()))
            return consumer.last_arrival

        with ThreadPoolExecutor(len(streams) + len(tails)) as threads:
            try:
                reading = threads.map(read, tails)
                last_answer = max(threads.map(write, clients.producers))
            finally:
                stop.set()
                written.set()
            end = max([last_answer, *reading])
        return sum(each.messages for each in streams) - before, end - start

    def _clients_of(self, broker: Target) -> _Clients:
        if broker.address not in self._clients:
            self._clients[broker.address] = clients = _Clients([], [])
            with broker.connect() as connection:
                led = topics.patiently(partial(topics.leaders, connection, self._load.shape))
            for address, queues in led.items():
                self._connect_to_leader(address, queues, clients)
        return self._clients[broker.address]

    def _connect_to_leader(self, address: str, partitions: list[int], clients: _Clients) -> None:
        load, streams = self._load, list[Stream]()
        queues = range(load.shape.queues) if len(partitions) == load.shape.queues else partitions
        for _ in range(load.producers):
            connection = self._connections.enter_context(Connection(address))
            stream = topics.patiently(partial(idempotent_stream, connection, load.shape, queues))
            streams.append(stream)
            clients.producers.append(Producer(connection, stream, is_alone=load.producers == 1))
        consumer = Consumer(self._connections.enter_context(Connection(address)), streams, queues)
        topics.patiently(consumer.verify)
        clients.consumers.append(consumer)
