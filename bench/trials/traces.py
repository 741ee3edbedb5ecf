"""What tracing costs a topic's producer, and how fast a trace is told."""

import random
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from statistics import median

from bench import http_api
from bench.brokers import Launched, Siltmq, launched
from bench.errors import BenchError
from bench.plan import Plan, Round, Side
from bench.raw.stream import Shape, Stream
from bench.stopwatch import Sample
from bench.trials import filling
from bench.trials.rounds import Measurement, alternate

_TRACES = 50


@dataclass(frozen=True)
class Traced:
    """Our side has `trace.enable`. Each round writes `messages`, and then traces some."""

    shape: Shape
    messages: int
    ours: Siltmq

    def run(self, plan: Plan) -> Iterator[Measurement]:
        chance = random.Random(0)
        laps = self.shape.laps_for(self.messages * self.shape.message_bytes * plan.scale)
        with ExitStack() as stack:
            stored = {}
            for side in plan.sides:
                broker = stack.enter_context(launched(self.ours, plan))
                setting = {"trace.enable": "true" if side == "ours" else "false"}
                shape = replace(self.shape, topic_settings=setting)
                stored[side] = broker, filling.filled(broker, shape, 1)

            def measure(side: Side, _limits: Round) -> Sample:
                sample = filling.timed_write(*stored[side], laps)
                return sample | {"trace_ms": _trace_ms(*stored[side], chance, side == "ours")}

            yield from alternate(plan, measure)
            for broker, stream in stored.values():
                filling.verify(broker, stream)


def _trace_ms(broker: Launched, stream: Stream, chance: random.Random, is_traced: bool) -> float:
    if dropped := http_api.metrics(broker, "siltmq_trace_dropped_events_total")[0]:
        raise BenchError(f"{dropped:.0f} events were dropped, which makes tracing look cheaper")
    times_ms = []
    with http_api.connect(broker) as connection:
        for _ in range(_TRACES):
            queue = chance.randrange(stream.shape.queues)
            message_id = f"{queue}-{chance.randrange(stream.messages_each)}"
            start = time.perf_counter()
            steps = http_api.trace(connection, stream.shape.name, message_id)
            times_ms.append((time.perf_counter() - start) * 1000)
            if steps != ["stored"] * is_traced:
                raise BenchError(f"the trace of {message_id} is {steps}")
    return median(times_ms)
