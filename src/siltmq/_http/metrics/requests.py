"""Connections, and where the time of requests goes, as Prometheus metrics."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from time import thread_time
from typing import NamedTuple, Protocol

from prometheus_client import Metric

from siltmq._broker.core import BrokerCore
from siltmq._histogram import BOUNDS_S, Durations
from siltmq._http.metrics.families import counter, gauge, histograms
from siltmq._kernels.stopwatch import PhaseTimes

# Each bound is a series for each API, so the parts of a request's time have fewer than the whole.
_PHASE_BOUNDS_S = (0.000025, 0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1.0, 10.0)
_Phase = tuple[str, str, str, Sequence[float]]
_PHASES = (
    ("total", "request", "Time from a whole request to its reply, waits included.", BOUNDS_S),
    ("queue", "request_queue", "Time until a whole request's handler starts.", _PHASE_BOUNDS_S),
    ("local", "request_local", "Time in which a request's handler runs.", _PHASE_BOUNDS_S),
)


class FrontEnd(Protocol):
    """What a protocol's listener counts."""

    @property
    def request_times(self) -> Mapping[str, PhaseTimes]: ...

    @property
    def connection_count(self) -> int: ...


class FrontEnds(NamedTuple):
    kafka: FrontEnd
    rocketmq: FrontEnd | None = None
    rocketmq_grpc: FrontEnd | None = None


def request_metrics(core: BrokerCore, front_ends: FrontEnds) -> Iterator[Metric]:
    """On the loop's thread."""
    kafka, classic, grpc = front_ends
    yield gauge("connections", "Open Kafka connections.", kafka.connection_count)
    yield from _times("", "api", kafka, _PHASES)
    if classic:
        doc = "Open connections of classic RocketMQ clients."
        yield gauge("rocketmq_connections", doc, classic.connection_count)
        yield from _times("rocketmq_", "request", classic, _PHASES)
    if grpc:
        doc = "Open connections of 5.x RocketMQ clients."
        yield gauge("rocketmq_grpc_connections", doc, grpc.connection_count)
        # A call's clock starts with its handler, so there is no queue to show.
        yield from _times("rocketmq_grpc_", "request", grpc, _PHASES[::2])
    yield histograms(
        "produce_duration_seconds",
        "Time from a whole request that stores messages to its reply, in any protocol.",
        [],
        {(): Durations.of(Durations(*each.total) for each in core.history.requests.producing())},
    )
    yield histograms(
        "fetch_duration_seconds",
        "Time to read messages for a consumer, without the wait for them to come.",
        [],
        {(): core.messages.fetcher.fetch_times},
    )
    yield counter("event_loop_busy_seconds", "Processor time of the event loop.", thread_time())


def _times(
    prefix: str, label: str, listener: FrontEnd, phases: Iterable[_Phase]
) -> Iterator[Metric]:
    for field, name, doc, bounds_s in phases:
        series: dict[tuple[str, ...], Durations] = {
            (request,): Durations(*getattr(times, field))
            for request, times in listener.request_times.items()
        }
        yield histograms(f"{prefix}{name}_duration_seconds", doc, [label], series, bounds_s)
