"""Notes what Kafka's consumers fetch. A Fetch names no group, so the coordinator is asked."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from siltmq._broker.access.names import strip
from siltmq._broker.groups import GroupCoordinator
from siltmq._broker.leaders import Leaders
from siltmq._broker.topics.service import Topics
from siltmq._broker.topics.topic import Topic
from siltmq._broker.tracing.events import MAX_TEXT_CHARACTERS, SEVERAL_GROUPS, Detail, Step
from siltmq._broker.tracing.members import Question, groups_of_readers
from siltmq._broker.tracing.tracer import MAX_WAITING_EVENTS, Client, Tracer
from siltmq._cluster.local_shards import COORDINATOR_SHARD
from siltmq._errors import RefusedError
from siltmq._kernels.plan import Plan
from siltmq._kernels.route import Route
from siltmq._kernels.traced import sent_ranges
from siltmq._loop.tasks import Chore

log = logging.getLogger(__name__)

_REMEMBERED_MS = 5000
_ASKING_S = 1.0
_QUESTIONS_PER_CALL = 10_000


class Connection(Client, Protocol):
    @property
    def serial(self) -> int:
        """No other connection of this run has it."""


@dataclass(eq=False, slots=True)
class _Reader:
    """Of one partition over one connection."""

    detail: Detail


class Readers:
    def __init__(
        self, tracer: Tracer, topics: Topics, groups: GroupCoordinator, leaders: Leaders
    ) -> None:
        self._tracer = tracer
        self._leaders = leaders
        # A topic gets a new route when its settings change, such as a view's filter.
        self._known: dict[tuple[int, Route, int], _Reader] = {}
        self._known_since_ms = 0
        self._unnamed: list[tuple[Question, _Reader]] = []
        self._asking = Chore(self._ask, lambda error: log.error("A trace failed", exc_info=error))
        leaders.serve("groups of readers", partial(groups_of_readers, groups, topics))

    def note_fetch(self, plan: Plan, connection: Connection) -> None:
        tracer, now_ms = self._tracer, self._tracer.clock()
        if abs(now_ms - self._known_since_ms) > _REMEMBERED_MS:
            self._known, self._known_since_ms = {}, now_ms
        for route, partition, queue, first, end in sent_ranges(plan, tracer.topics):
            reader = self._known.get((connection.serial, route, partition))
            reader = reader or self._meet(connection, Topic(route), partition)
            tracer.note((queue, first, end, now_ms, reader))

    async def await_names(self) -> None:
        """For the fetches so far. It takes a second at most."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._asking.finish(), _ASKING_S)

    async def close(self) -> None:
        await self._asking.cancel()

    def _meet(self, connection: Connection, topic: Topic, partition: int) -> _Reader:
        client, host = connection.client_id[:MAX_TEXT_CHARACTERS], connection.client_host
        reader = _Reader(Detail(Step.DELIVERED, client=client, host=host).through(topic))
        if max(len(self._known), len(self._unnamed)) < MAX_WAITING_EVENTS:
            self._known[connection.serial, topic.route, partition] = reader
            self._unnamed.append(((client, host, topic.name, partition), reader))
            self._asking.start()  # at once, since a consumer may leave as soon as it has read
        return reader

    async def _ask(self) -> None:
        while unnamed := self._unnamed[:_QUESTIONS_PER_CALL]:
            del self._unnamed[:_QUESTIONS_PER_CALL]
            questions = [question for question, _ in unnamed]
            with suppress(RefusedError):  # then these readers stay without a group
                answers = await self._leaders.ask(
                    COORDINATOR_SHARD,
                    "groups of readers",
                    questions,
                    patience_s=_ASKING_S,
                    timeout_s=_ASKING_S,
                )
                for (_, reader), groups in zip(unnamed, answers, strict=True):
                    reader.detail = _with_groups(reader.detail, groups)


def _with_groups(detail: Detail, groups: Sequence[str]) -> Detail:
    if len(groups) <= 1:
        return detail._replace(group="".join(groups)[:MAX_TEXT_CHARACTERS])
    why = f"{SEVERAL_GROUPS}: {', '.join(map(strip, groups))}"
    return detail._replace(reason=why[:MAX_TEXT_CHARACTERS])
