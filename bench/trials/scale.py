"""What a message costs at ten times the data, queues, connections or groups.

Each load goes in steps, which have the same requests and as many at once at either size.
"""

import resource
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import cycle, islice

from bench import http_api
from bench.brokers import Launched, Siltmq, launched
from bench.plan import Plan, Side
from bench.raw import topics
from bench.raw.consumer import Consumer
from bench.raw.member import Member
from bench.raw.producer import Producer, idempotent_stream
from bench.raw.stream import Shape
from bench.stopwatch import Stopwatch
from bench.trials import filling
from bench.trials.rounds import Measurement, await_deferred_work, wait_for_quiet

Step = Callable[[], int]  # returns the number of messages that it wrote, or that groups read
Scene = Callable[[Launched, Shape, int], AbstractContextManager[Step]]

_FACTORS = {"ours": 10, "theirs": 1}
_TURNS = 8  # of each side in a round, so that a drift in the machine's speed falls on both
_STEP_REQUESTS = 1000  # of connections or of groups
_AT_ONCE = 50  # connections or groups with a request in flight
_HEARTBEAT_SECONDS = 3  # as for Kafka's Java consumer


@dataclass(frozen=True)
class TenTimes:
    """Our side has ten times `size`."""

    scene: Scene
    size: int
    shape: Shape
    steps_per_turn: int
    ours: Siltmq

    def run(self, plan: Plan) -> Iterator[Measurement]:
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        size = max(1, round(self.size * plan.scale))
        with ExitStack() as stack:
            brokers, steps = {}, {}
            for side in plan.sides:
                brokers[side] = broker = stack.enter_context(launched(self.ours, plan))
                scene = self.scene(broker, self.shape, size * _FACTORS[side])
                steps[side] = stack.enter_context(scene)
                steps[side]()  # pays what is paid only once
                http_api.await_settled(broker)
            for _ in range(plan.repeats):
                yield from self._round(brokers, steps, plan)

    def _round(
        self, brokers: dict[Side, Launched], steps: dict[Side, Step], plan: Plan
    ) -> Iterator[Measurement]:
        wait_for_quiet(*brokers.values())
        stopwatches = {side: Stopwatch(broker.process) for side, broker in brokers.items()}
        messages = Counter[Side]()
        for _ in range(max(1, round(_TURNS * plan.scale))):
            for side, step in steps.items():
                messages[side] += sum(step() for _ in range(self.steps_per_turn))
        await_deferred_work(*brokers.values())
        for side, stopwatch in stopwatches.items():
            yield Measurement(side, stopwatch.costs(messages[side], self.shape.message_bytes))


def active_queues(broker: Launched, shape: Shape, count: int) -> AbstractContextManager[Step]:
    """A step has as many batches as `shape` has partitions."""
    laps = max(1, shape.partitions // count)
    return _tailed(broker, replace(shape, partitions=count), laps_before=0, laps_per_step=laps)


def data_behind(broker: Launched, shape: Shape, size_bytes: int) -> AbstractContextManager[Step]:
    return _tailed(broker, shape, laps_before=shape.laps_for(size_bytes), laps_per_step=1)


@contextmanager
def _tailed(broker: Launched, shape: Shape, laps_before: int, laps_per_step: int) -> Iterator[Step]:
    """Each request is written while a consumer of all the queues waits, and is then fetched."""
    with broker.connect() as writing, broker.connect() as reading:
        topics.create(writing, shape)
        stream = idempotent_stream(writing, shape, range(shape.queues))
        producer = Producer(writing, stream)
        producer.write(laps_before)
        consumer = Consumer(reading, [stream], first_lap=laps_before)

        def step() -> int:
            messages = 0
            for write in stream.next_laps(laps_per_step):
                consumer.ask()
                producer.send_all([write])
                messages += consumer.receive()
            return messages + sum(consumer.read())

        yield step
        consumer.verify()
    filling.verify(broker, stream)


@contextmanager
def connections(broker: Launched, shape: Shape, count: int) -> Iterator[Step]:
    """Each is an idempotent producer of one batch at a time, to one queue."""
    with ExitStack() as stack:
        reading = stack.enter_context(broker.connect())
        topics.create(reading, shape)
        producers = []
        for number in range(count):
            connection = stack.enter_context(broker.connect())
            stream = idempotent_stream(connection, shape, [number % shape.queues])
            producers.append(Producer(connection, stream, is_alone=False))
        in_turn = cycle(producers)

        def step() -> int:
            unanswered: deque[Producer] = deque()
            for producer in islice(in_turn, _STEP_REQUESTS):
                if len(unanswered) == _AT_ONCE:
                    unanswered.popleft().flush()
                producer.send(*producer.stream.next_laps(1))
                unanswered.append(producer)
            for producer in unanswered:
                producer.flush()
            return _STEP_REQUESTS * shape.batch_messages

        yield step
        Consumer(reading, [producer.stream for producer in producers]).verify()


@contextmanager
def groups(broker: Launched, shape: Shape, count: int) -> Iterator[Step]:
    """Every group reads and commits each lap of one topic."""
    with ExitStack() as stack:
        writing = stack.enter_context(broker.connect())
        topics.create(writing, shape)
        producer = Producer(writing, idempotent_stream(writing, shape, range(shape.queues)))
        members = [
            Member(stack.enter_context(broker.connect()), f"{shape.name}-{number}", producer.stream)
            for number in range(count)
        ]
        # By a clock that runs only during this side's steps.
        heartbeat_times = {each: _HEARTBEAT_SECONDS * n / count for n, each in enumerate(members)}
        now = 0.0

        def read_together(some: list[Member]) -> int:
            nonlocal now
            start, messages = time.monotonic(), 0
            for member in some:
                member.consumer.ask()
            for member in some:
                messages += sum(member.consumer.read())
                is_due = now >= heartbeat_times[member]
                heartbeat_times[member] += is_due * _HEARTBEAT_SECONDS
                member.commit(with_heartbeat=is_due)
            for member in some:
                member.check_answers()
            now += time.monotonic() - start
            return messages

        def step() -> int:
            messages = 0
            for _ in range(max(1, _STEP_REQUESTS // count)):
                producer.write(laps=1)
                for first in range(0, count, _AT_ONCE):
                    messages += read_together(members[first : first + _AT_ONCE])
            return messages

        yield step
        for member in members:
            member.verify()
