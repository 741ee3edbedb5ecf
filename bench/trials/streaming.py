"""Trials in which a load generator writes, and perhaps reads along."""

import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass

from bench import bare_loop
from bench.brokers import Broker, Target, alone, launched
from bench.java.generator import JavaGenerator, JavaLoad
from bench.plan import HOUR_SECONDS, Plan, Round, Side
from bench.raw.generator import RawGenerator, RawLoad
from bench.stopwatch import Sample
from bench.trials.rounds import (
    Measurement,
    prepare_round,
    take_turns,
    wait_for_quiet,
    with_deferred_work,
)

_LARGE_FILE_BYTES = 32 * 2**20


@dataclass(frozen=True)
class UnderLoad:
    """Brokers that are all up and warm take the same load in turn."""

    load: JavaLoad | RawLoad
    brokers: Mapping[Side, Broker]

    def run(self, plan: Plan) -> Iterator[Measurement]:
        with self.load.generating(plan.protocol) as generator, ExitStack() as stack:
            up = {
                side: stack.enter_context(launched(self.brokers[side], plan)) for side in plan.sides
            }
            for broker in up.values():
                generator.create_topic(broker)

            def measure(side: Side, limits: Round) -> Sample:
                prepare_round(up.values(), limits)
                with alone(up[side], up.values()):
                    return verified_round(generator, up[side], limits)

            yield from take_turns(plan, measure)


@dataclass(frozen=True)
class AgainstBareLoop:
    """A broker and the bare loop take the same number of bytes in turn."""

    load: RawLoad
    ours: Broker

    def run(self, plan: Plan) -> Iterator[Measurement]:
        with self.load.generating() as generator, launched(self.ours, plan) as broker:
            generator.create_topic(broker)

            def measure(side: Side, limits: Round) -> Sample:
                wait_for_quiet(broker)
                if side == "ours":
                    return verified_round(generator, broker, limits)
                return bare_loop.measure(plan.directory, limits.max_bytes)

            yield from take_turns(plan, measure)


@dataclass(frozen=True)
class Starting:
    """Each round launches a broker afresh and sends it one message, to a topic it must create."""

    load: JavaLoad
    ours: Broker
    theirs: Broker

    def run(self, plan: Plan) -> Iterator[Measurement]:
        one_message = Round(HOUR_SECONDS, self.load.message_bytes)
        with self.load.generating(plan.protocol) as generator:

            def measure(side: Side, _limits: Round) -> Sample:
                wait_for_quiet()
                with launched(getattr(self, side), plan) as broker:
                    rss_mb = generator.produce(broker, one_message)["rss_mb"]
                    seconds = time.monotonic() - broker.launch_time
                    generator.verify(broker)
                    generator.disconnect(broker)
                return {"seconds": seconds, "rss_mb": rss_mb}

            yield from take_turns(plan, measure)


@dataclass(frozen=True)
class Growing:
    """One broker after half of the plan's disk budget, against itself after a tenth of that."""

    load: RawLoad
    ours: Broker

    def run(self, plan: Plan) -> Iterator[Measurement]:
        tenth = plan.disk_bytes // 20
        with self.load.generating() as generator, launched(self.ours, plan) as broker:
            generator.create_topic(broker)
            wait_for_quiet(broker)
            yield Measurement("theirs", generator.produce(broker, Round(HOUR_SECONDS, tenth)))
            yield Measurement("ours", generator.produce(broker, Round(HOUR_SECONDS, 9 * tenth)))
            generator.verify(broker)


def verified_round(
    generator: JavaGenerator | RawGenerator, broker: Target, limits: Round
) -> Sample:
    # So that it writes into memory that has been used, as a long-running broker does. On a virtual
    # machine the first touch of a page can cost more than filling it, which would count against a
    # broker that lets the cache grow.
    broker.drop_page_cache(above_bytes=_LARGE_FILE_BYTES)
    sample = with_deferred_work(broker, lambda: generator.produce(broker, limits))
    generator.verify(broker)
    return sample
