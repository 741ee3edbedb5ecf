"""Trials of a cluster: its throughput, and its pause when a leader fails."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace

from bench.cluster.kinds import Cluster
from bench.cluster.nodes import Node, Nodes, formed
from bench.java.generator import JavaGenerator, JavaLoad
from bench.plan import Plan, Round, Side
from bench.raw.generator import RawLoad
from bench.stopwatch import Sample
from bench.trials.rounds import Measurement, prepare_round, take_turns, warm_up
from bench.trials.streaming import verified_round

Fault = Callable[[Node], None]

# Kills come last, so that nothing has to wait for the last of them to be restarted.
FAULTS: Mapping[str, Fault] = {"frozen_failover_s": Node.freeze, "failover_s": Node.kill}

_CALM_SECONDS = 1.0  # of steady writes, before a fault and after the failover
_HEARTBEAT_CYCLE_SECONDS = 2.0  # Kafka's, which is a whole number of siltmq's


@dataclass(frozen=True)
class Replicated:
    """Two clusters take the same load in turn."""

    load: RawLoad
    clusters: Mapping[Side, Cluster]

    def run(self, plan: Plan) -> Iterator[Measurement]:
        # Each replica writes it all, and the peer's longer warm-up takes a further share.
        plan = replace(plan, disk_bytes=plan.disk_bytes // (self.load.replicas + 1))
        with self.load.generating() as generator, ExitStack() as stack:
            clusters = {
                side: stack.enter_context(formed(self.clusters[side], plan, self.load.replicas))
                for side in plan.sides
            }
            for nodes in clusters.values():
                generator.create_topic(nodes)

            def measure(side: Side, limits: Round) -> Sample:
                clusters[side].heal()
                prepare_round(clusters.values(), limits)
                sample = verified_round(generator, clusters[side], limits)
                if not limits.warm_up:
                    clusters[side].check_in_sync()
                return sample

            if "theirs" in clusters:  # each of its JVMs has to compile for itself
                yield from warm_up(plan, ["theirs"] * (self.load.replicas - 1), measure)
            yield from take_turns(plan, measure)


@dataclass(frozen=True)
class Failover:
    """Each cluster, alone and new, loses leaders under a paced load."""

    steady: JavaLoad
    clusters: Mapping[Side, Cluster]

    def run(self, plan: Plan) -> Iterator[Measurement]:
        for side in plan.sides:
            yield from self._failing(plan, side)

    def _failing(self, plan: Plan, side: Side) -> Iterator[Measurement]:
        with (
            self.steady.generating() as generator,
            formed(self.clusters[side], plan, self.steady.replicas) as nodes,
        ):
            generator.create_topic(nodes)
            generator.produce(nodes, plan.round(warm_up=True))
            for metric, fault in FAULTS.items():
                for turn in range(plan.repeats):
                    # So that the faults don't all fall at the same time after a heartbeat.
                    calm_seconds = _CALM_SECONDS + _HEARTBEAT_CYCLE_SECONDS * turn / plan.repeats
                    pause = _pause_seconds(generator, nodes, fault, calm_seconds)
                    yield Measurement(side, {metric: pause})


def _pause_seconds(
    generator: JavaGenerator, nodes: Nodes, fault: Fault, calm_seconds: float
) -> float:
    nodes.heal()
    victim = nodes.choose_victim()

    def fail_over() -> None:
        time.sleep(calm_seconds)
        fault(victim)
        nodes.await_failover(victim)
        time.sleep(_CALM_SECONDS)

    pause = generator.longest_pause_during(nodes, fail_over)
    generator.verify(nodes)  # while the victim is still away
    return pause
