"""A producer at full rate, with settling and with settling held off."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from bench import http_api
from bench.brokers import Launched, Siltmq, launched
from bench.plan import Plan
from bench.raw.producer import Producer
from bench.raw.stream import Shape
from bench.stopwatch import Sample, Stopwatch
from bench.trials import filling
from bench.trials.rounds import Measurement, wait_for_quiet

_WRITTEN_BYTES = (
    "siltmq_disk_write_bytes_total",
    "siltmq_settle_write_bytes_total",
    "siltmq_settle_scratch_bytes_total",
)
_LOOKS = 24  # at how much is unsettled


@dataclass(frozen=True)
class WhileSettling:
    shape: Shape
    payload_bytes: int
    segment_bytes: int
    max_backlog_bytes: int
    ours: Siltmq

    def run(self, plan: Plan) -> Iterator[Measurement]:
        settling = self.ours.with_settings(
            {
                "log.segment.bytes": str(round(self.segment_bytes * plan.scale)),
                "settle.max.backlog.bytes": str(round(self.max_backlog_bytes * plan.scale)),
            }
        )
        kinds = {"ours": settling, "theirs": settling.with_settings(filling.HOLD_SETTLING)}
        laps = self.shape.laps_for(self.payload_bytes * plan.scale / _LOOKS)
        for side in plan.sides:
            with launched(kinds[side], plan) as broker:
                sample = self._measure(broker, laps, settles=side == "ours")
            yield Measurement(side, sample)

    def _measure(self, broker: Launched, laps_per_look: int, *, settles: bool) -> Sample:
        shape = self.shape
        stream = filling.filled(broker, shape, laps=0)
        unsettled = http_api.metrics(broker, http_api.UNSETTLED_BYTES)
        wait_for_quiet(broker)
        stopwatch, start = Stopwatch(broker.process), time.monotonic()
        with broker.connect() as connection:
            for _ in range(_LOOKS):
                Producer(connection, stream).write(laps_per_look)
                unsettled += http_api.metrics(broker, http_api.UNSETTLED_BYTES)
        amount = (shape.queues * stream.messages_each, shape.message_bytes)
        producing = stopwatch.sample(*amount, time.monotonic() - start)
        if settles:
            http_api.await_settled(broker)
        overall = stopwatch.sample(*amount, time.monotonic() - start)
        log_bytes, *settling_bytes = http_api.metrics(broker, *_WRITTEN_BYTES)
        filling.verify(broker, stream)
        return producing | {
            "overall_mb_per_s": overall["mb_per_s"],
            "cpu_s_per_gb": overall["cpu_s_per_gb"],
            "disk_write_ratio": overall["disk_write_ratio"],
            "write_amplification": 1 + sum(settling_bytes) / log_bytes,
            "unsettled_mb": max(unsettled) / 1e6,
        }
