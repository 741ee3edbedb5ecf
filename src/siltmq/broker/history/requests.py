"""Where the time of requests goes. The front ends note it here, by the protocol's own names."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Awaitable, Coroutine, Generator
from time import perf_counter
from typing import Any, Self, TypeVar, cast

from siltmq.histogram import BOUNDS_S, Histogram

T = TypeVar("T")

_CLASSIC_SENDS = "SEND_MESSAGE", "SEND_MESSAGE_V2", "SEND_BATCH_MESSAGE"


class RequestTimes:
    """Of one kind of request. What `queue` and `local` leave of `total` is spent waiting."""

    __slots__ = ("local", "queue", "total")

    def __init__(self) -> None:
        self.total = Histogram()
        """From when it is whole and its connection may go on, to its reply."""
        self.queue = Histogram()
        """Until its handler starts."""
        self.local = Histogram()
        """In which its handler runs."""

    def observe(self, queue_s: float, local_s: float, total_s: float, count: int = 1) -> None:
        # Written out, since three more calls would double what this adds to each request.
        queue, local, total = self.queue, self.local, self.total
        queue.counts[bisect_left(BOUNDS_S, queue_s)] += count
        local.counts[bisect_left(BOUNDS_S, local_s)] += count
        total.counts[bisect_left(BOUNDS_S, total_s)] += count
        queue.total_s += queue_s * count
        local.total_s += local_s * count
        total.total_s += total_s * count


class Timed(Coroutine[Any, Any, T]):
    """A coroutine that adds up the time in which it runs, and leaves out its waits."""

    __slots__ = ("_work", "ran_s")

    def __init__(self, work: Coroutine[Any, Any, T]) -> None:
        self._work = work
        self.ran_s = 0.0

    def send(self, value: object = None) -> Any:
        began_s = perf_counter()
        try:
            return self._work.send(value)
        finally:
            self.ran_s += perf_counter() - began_s

    __next__ = send

    def throw(self, *error: Any) -> Any:
        began_s = perf_counter()
        try:
            return self._work.throw(*error)
        finally:
            self.ran_s += perf_counter() - began_s

    def close(self) -> None:
        self._work.close()

    def __await__(self) -> Generator[Any, Any, T]:
        return self  # type: ignore[return-value]


class Stopwatch:
    """Of requests whose handler runs at once until `pause`, and may go on in `run`."""

    __slots__ = ("_began_s", "_local_s", "_ready_s", "_rest")

    def __init__(self, ready_s: float, began_s: float) -> None:
        self._ready_s = ready_s
        self._began_s = began_s
        self._local_s: float | None = None
        self._rest: Timed[Any] | None = None

    @classmethod
    def paused(cls) -> Self:
        """For a request that starts now, and whose arrival is not known."""
        self = cls(now_s := perf_counter(), now_s)
        self._local_s = 0
        return self

    def pause(self) -> None:
        self._local_s = perf_counter() - self._began_s

    def run(self, work: Awaitable[T]) -> Awaitable[T]:
        self._rest = Timed(cast("Coroutine[Any, Any, T]", work.__await__()))
        return self._rest

    def stop(self, times: RequestTimes, count: int = 1) -> None:
        now_s = perf_counter()
        local_s = now_s - self._began_s if self._local_s is None else self._local_s
        local_s += self._rest.ran_s if self._rest else 0
        times.observe(self._began_s - self._ready_s, local_s / count, now_s - self._ready_s, count)


class Requests:
    def __init__(self) -> None:
        self.kafka: dict[str, RequestTimes] = defaultdict(RequestTimes)
        self.rocketmq: dict[str, RequestTimes] = defaultdict(RequestTimes)
        self.rocketmq_grpc: dict[str, RequestTimes] = defaultdict(RequestTimes)
        self.http_sends = RequestTimes()

    def producing(self) -> list[RequestTimes]:
        """Those of all protocols that store a producer's messages."""
        found = [
            self.kafka.get("Produce"),
            *map(self.rocketmq.get, _CLASSIC_SENDS),
            self.rocketmq_grpc.get("SendMessage"),
            self.http_sends,
        ]
        return list(filter(None, found))
