"""Takes note of what happens to traced messages, and keeps it until it is written."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Protocol

from siltmq._broker.catalog.state import Catalog
from siltmq._broker.tracing.events import MAX_TEXT_CHARACTERS, Detail, Step, digest_of
from siltmq._clock import Clock
from siltmq._kernels.traced import stored_ranges
from siltmq._kernels.writes import Writes

MAX_WAITING_EVENTS = 100_000
_MANY_EVENTS = MAX_WAITING_EVENTS // 8
_MAX_KEYS = 64
_CUT = slice(MAX_TEXT_CHARACTERS)


class Client(Protocol):
    @property
    def client_id(self) -> str: ...

    @property
    def client_host(self) -> str: ...


class Pending(Protocol):
    """A detail that is complete only by the time that it is written."""

    @property
    def detail(self) -> Detail: ...


Noted = tuple[int, int, int, int, Detail | Pending]
"""A queue, its first and end offset, the time, and what happened."""


@dataclass(slots=True)
class _Loss:
    first: int
    end: int
    since_ms: int
    count: int = 0


class Tracer:
    def __init__(self, catalog: Catalog, clock: Clock) -> None:
        self.topics = catalog.traced_topics
        """Their names. While it is empty, nothing else here needs calling."""
        self.clock = clock
        self.on_first_event: Callable[[], None] = lambda: None
        self.on_many_events: Callable[[], None] = lambda: None
        self.dropped_events = 0
        self._routes = catalog.routes
        self._waiting: list[Noted] = []
        self._losses: dict[int, _Loss] = {}

    def __len__(self) -> int:
        return len(self._waiting) + len(self._losses)

    def traces(self, queue: int) -> bool:
        found = self.topics and self._routes.locate(queue)
        return bool(found and found[0].name in self.topics)

    def record(
        self,
        step: Step,
        queue: int,
        offset: int,
        count: int = 1,
        *,
        group: str = "",
        client: str = "",
        host: str = "",
        attempt: int = 0,
        until_ms: int = 0,
        reason: str = "",
        to: tuple[int, int] | None = None,
        keys: Iterable[bytes] = (),
    ) -> None:
        """It has just happened to `count` messages from `offset` on. Never waits or raises.

        `to` is the queue and first offset at which they go on, in the same order. Nothing is noted
        unless one of the two queues is traced. `keys` are those of one that is held, which no
        index has.
        """
        if count < 1 or not (self.traces(queue) or (to and self.traces(to[0]))):
            return
        detail = Detail(step, group[_CUT], client[_CUT], host, attempt, until_ms, reason[_CUT])
        now_ms = self.clock()
        if keys and (found := self._routes.locate(queue)):
            for key in islice(keys, _MAX_KEYS):
                named = Detail(step, other_queue=queue, key_digest=digest_of(found[0].id, key))
                self.note((queue, offset, offset + count, now_ms, named))
        if to is None:
            self.note((queue, offset, offset + count, now_ms, detail))
            return
        to_queue, to_offset = to
        leaving = detail._replace(other_queue=to_queue, shift=to_offset - offset)
        arriving = detail._replace(other_queue=queue, shift=offset - to_offset, is_arrival=True)
        self.note((queue, offset, offset + count, now_ms, leaving))
        self.note((to_queue, to_offset, to_offset + count, now_ms, arriving))

    def after_storing(
        self, writes: Writes, client: Client | None, done: Callable[[], None]
    ) -> Callable[[], None]:
        """`done`, which first notes the batches that were stored."""
        name, host = (client.client_id[_CUT], client.client_host) if client else ("", "")
        began_ms = self.clock()  # a consumer may be served before the producer is answered

        def note_and_finish() -> None:
            details = [Detail(step, "", name, host) for step in (Step.DUPLICATE, Step.STORED)]
            for queue, first, end, is_new in stored_ranges(writes, self.topics):
                self.note((queue, first, end, began_ms, details[is_new]))
            done()

        return note_and_finish

    def note(self, event: Noted) -> None:
        waiting = self._waiting
        queue, first, end, now_ms, detail = event
        if not waiting:
            waiting.append(event)
            self.on_first_event()
        elif (last := waiting[-1])[2] == first and (last[0], *last[3:]) == (queue, now_ms, detail):
            waiting[-1] = queue, last[1], end, now_ms, detail
        elif len(waiting) < MAX_WAITING_EVENTS:
            waiting.append(event)
            if len(waiting) == _MANY_EVENTS:
                self.on_many_events()
        else:
            loss = self._losses.setdefault(queue, _Loss(first, end, now_ms))
            loss.first, loss.end = min(loss.first, first), max(loss.end, end)
            loss.count += 1
            self.dropped_events += 1

    def take(self) -> list[Noted]:
        """All that waits, in order, and then one event for each queue that has lost some."""
        taken, self._waiting = self._waiting, []
        for queue, loss in self._losses.items():
            why = f"{loss.count:,} events of this partition came faster than they could be written"
            taken.append(
                (queue, loss.first, loss.end, loss.since_ms, Detail(Step.LOST, reason=why))
            )
        self._losses.clear()
        return taken
