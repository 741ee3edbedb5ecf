"""Trials that read a backlog larger than the memory that the broker may use."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from statistics import median

from bench.brokers import Broker, Kafka, Launched, Siltmq, alone, launched
from bench.java.generator import JavaLoad
from bench.java.replayer import replaying
from bench.pinned import BOTH_CORES, BROKER_CORE
from bench.plan import Plan, Round, Side, WireProtocol
from bench.raw.consumer import Consumer
from bench.raw.replayer import replay as raw_replay
from bench.raw.stream import Shape, Stream
from bench.stopwatch import Sample
from bench.trials.filling import HOLD_SETTLING, filled, settle_all
from bench.trials.rounds import Measurement, alternate, prepare_round, wait_for_quiet, warm_up

UNSETTLED = "unsettled"  # siltmq with settling held off
QUIET = "quiet"  # siltmq while nobody reads the backlog

_SINGLE_PARTITIONS = 5
_WARM_UP = Shape("warm-up", partitions=1, message_bytes=100, batch_messages=1)
_WARM_UP_SESSIONS = 300


@dataclass(frozen=True)
class Backlog:
    shape: Shape
    payload_bytes: int
    cap_bytes: int
    ours: Siltmq
    theirs: Broker

    def stored_by(self, side: Side, plan: Plan, stack: ExitStack) -> tuple[Launched, Stream]:
        held = self.ours.with_settings(HOLD_SETTLING)
        kind = {"ours": self.ours, UNSETTLED: held, "theirs": self.theirs}[side]
        broker = stack.enter_context(launched(kind, plan, self.cap_bytes))
        stream = filled(broker, self.shape, self.shape.laps_for(self.payload_bytes * plan.scale))
        if side == "ours":
            settle_all(broker)
        return broker, stream


@dataclass(frozen=True)
class ColdReplay:
    """Each round reads single partitions, if there are several, and then the whole backlog."""

    backlog: Backlog
    consumers: int = 1  # of the raw client

    def run(self, plan: Plan) -> Iterator[Measurement]:
        with ExitStack() as stack:
            replay_one, replay_all = raw_replay, partial(raw_replay, consumers=self.consumers)
            if plan.protocol is WireProtocol.ROCKETMQ:
                replay_one = replay_all = stack.enter_context(replaying(plan.protocol)).replay
            stored = {side: self.backlog.stored_by(side, plan, stack) for side in plan.sides}
            brokers = [broker for broker, _ in stored.values()]

            def measure(side: Side, _limits: Round) -> Sample:
                broker, stream = stored[side]
                if isinstance(broker.broker, Siltmq):
                    broker.restart()  # the only way to empty its cache pool
                wait_for_quiet(*brokers)
                with alone(broker, brokers):
                    single = _read_single_partitions(replay_one, broker, stream)
                    broker.drop_page_cache()
                    return replay_all(broker, stream) | single

            # Only JVMs stay warm, so one side is enough: the peer, if it takes part.
            first = "theirs" if "theirs" in plan.sides else plan.sides[0]
            if isinstance(stored[first][0].broker, Kafka):
                _warm_up_fetching(stored[first][0], plan)
            yield from warm_up(plan, [first], measure)
            yield from alternate(plan, measure)


def _warm_up_fetching(broker: Launched, plan: Plan) -> None:
    """A replay makes too few requests for a JVM to compile their path."""
    stream = filled(broker, _WARM_UP, laps=100)
    broker.process.move_to(BOTH_CORES)
    with broker.connect() as connection:
        for _ in range(round(_WARM_UP_SESSIONS * plan.scale)):
            Consumer(connection, [stream], fetch_bytes=1).verify()  # a batch to a fetch
    broker.process.move_to({BROKER_CORE})


def _read_single_partitions(
    replay: Callable[[Launched, Stream, range], Sample], broker: Launched, stream: Stream
) -> Sample:
    step = stream.shape.partitions // _SINGLE_PARTITIONS
    if not step:
        return {}
    rates = []
    for partition in range(step // 2, stream.shape.partitions, step):
        broker.drop_page_cache()
        rates.append(replay(broker, stream, range(partition, partition + 1))["mb_per_s"])
    return {"one_mb_per_s": median(rates)}


@dataclass(frozen=True)
class BesideReplay:
    """A paced load, for as long as another consumer takes to read the whole backlog."""

    load: JavaLoad
    backlog: Backlog

    def run(self, plan: Plan) -> Iterator[Measurement]:
        owners = {side: "ours" if side == QUIET else side for side in plan.sides}
        distinct = sorted(set(owners.values()), reverse=True)
        with (
            self.load.generating() as generator,
            # It shares the client's core, and must not be what delays the paced messages.
            replaying(yielding=True) as replayer,
            ExitStack() as stack,
        ):
            stored = {side: self.backlog.stored_by(side, plan, stack) for side in distinct}
            for broker, _ in stored.values():
                generator.create_topic(broker)

            def measure(side: Side, limits: Round) -> Sample:
                broker, stream = stored[owners[side]]
                prepare_round([each for each, _ in stored.values()], limits)
                if side == QUIET or limits.warm_up:
                    sample = generator.produce(broker, limits)
                else:
                    sample, replay = generator.produce_during(
                        broker, lambda: replayer.replay(broker, stream)
                    )
                    sample["replay_mb_per_s"] = replay["mb_per_s"]
                    sample["disk_read_ratio"] = replay["disk_read_ratio"]
                generator.verify(broker)
                return sample

            for broker, stream in stored.values():
                replayer.replay(broker, stream)  # warms the reader, and fills the cap with cache
            yield from warm_up(plan, distinct, measure)
            yield from alternate(plan, measure)
