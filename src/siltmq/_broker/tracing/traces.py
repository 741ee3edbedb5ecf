"""The entry point for traces. It ties their recording to the broker, and answers for them."""

import asyncio
import re
from typing import NamedTuple

from siltmq._broker.access.names import strip
from siltmq._broker.holding import Held, HeldQuery, Kind
from siltmq._broker.limits.seats import Seats
from siltmq._broker.messages.lookup import TIMEOUT_S, Query
from siltmq._broker.parts import Parts
from siltmq._broker.topics.topic import TRACES_TOPIC, Topic
from siltmq._broker.tracing.archive import EventArchive, Spot
from siltmq._broker.tracing.glimpses import Glimpses
from siltmq._broker.tracing.journeys import Journey, Journeys
from siltmq._broker.tracing.positions import Positions
from siltmq._broker.tracing.readers import Readers
from siltmq._broker.tracing.writing import Writer
from siltmq._cluster.local_shards import LocalShards
from siltmq._config import Settings
from siltmq._errors import ErrorCode, RefusedError, invalid_request
from siltmq._loop.polling import until

DEFAULT_LIMIT = 10
MAX_LIMIT = 100
_MAX_AT_ONCE = 4
_FLUSH_S = 3.0
_CALL_S = _FLUSH_S + 1
_POLL_S = 0.01
_MESSAGE_ID = re.compile(r"([0-9]{1,9})-([0-9]{1,18})")


class Trace(NamedTuple):
    journeys: list[Journey]
    """The newest message first."""
    has_more: bool
    notes: list[str]


class Traces:
    def __init__(self, settings: Settings, parts: Parts, shards: LocalShards) -> None:
        self._parts = parts
        self._readers = Readers(parts.tracer, parts.topics, parts.groups, parts.leaders)
        self._positions = Positions(parts.tracer, parts.topics, parts.groups.store)
        self._writer = Writer(settings, parts.topics, parts.sender, parts.tracer, self._readers)
        self._glimpses = Glimpses(parts.topics, shards, parts.leaders)
        self._seats = Seats(_MAX_AT_ONCE)
        self.note_fetch = self._readers.note_fetch
        parts.leaders.serve("flush traces", self._flush_here)

    async def close(self) -> None:
        await self._writer.close(_FLUSH_S)
        await self._readers.close()

    async def find(
        self,
        topic_name: str,
        key: bytes | None = None,
        message_id: str | None = None,
        limit: int = DEFAULT_LIMIT,
    ) -> Trace:
        """The message with this id, and those with this key. Raises RefusedError or DamageError."""
        topic = self._parts.topics.require(topic_name)
        if key is None and message_id is None:
            raise invalid_request("give a key or a message's id")
        if message_id is not None and not _MESSAGE_ID.fullmatch(message_id):
            raise invalid_request("a message's id is its partition and its offset, such as 0-17")
        if not 1 <= limit <= MAX_LIMIT:
            raise invalid_request(f"limit must be from 1 to {MAX_LIMIT}")
        try:
            async with asyncio.timeout(TIMEOUT_S), self._seats.taken_for(topic.name):
                return await self._find(topic, key, message_id, limit)
        except TimeoutError:
            why = f"no answer within {TIMEOUT_S} s: try again, or with a lower limit"
            raise RefusedError(ErrorCode.REQUEST_TIMED_OUT, why) from None
        except OSError as error:
            why = f"the messages cannot be read for now: {error.strerror or error}"
            raise RefusedError(ErrorCode.KAFKA_STORAGE_ERROR, why) from error

    async def _find(
        self, topic: Topic, key: bytes | None, message_id: str | None, limit: int
    ) -> Trace:
        notes = await self._flush_everywhere()
        source = topic.source
        if not source.settings.trace_enable:
            notes.append(f"{strip(source.name)} has trace.enable=false, so nothing new is recorded")
        archive = EventArchive(self._parts.topics, self._parts.lookup)
        spots, has_more = _spots_of_id(source, message_id), False
        held: dict[Spot, Held] = {}
        if key is not None and (source.settings.index_keys or message_id is None):
            held = await self._held_with(source, key, limit + 1)
            by_key, has_more = await self._spots_of_key(topic, key, limit, archive, held)
            spots += by_key
        journeys = Journeys(self._parts.topics, archive, self._glimpses, held)
        found: list[Journey] = []
        for spot in spots:
            if any(spot in journey.spots for journey in found):
                continue
            if len(found) == limit:
                has_more = True
                break
            if journey := await journeys.through(spot):
                # After a link was lost, only the later offset leads to the earlier one.
                found = [*(each for each in found if not each.spots <= journey.spots), journey]
        if archive.is_cut_short:
            notes.append("too many events lie near these messages, and the oldest are left out")
        return Trace(found, has_more, notes)

    async def _spots_of_key(
        self, topic: Topic, key: bytes, limit: int, archive: EventArchive, held: dict[Spot, Held]
    ) -> tuple[list[Spot], bool]:
        page = await self._parts.lookup.find(topic.name, Query(key=key, limit=limit))
        timed = await archive.held_with(topic.source, key)
        timed += [(message.sent_ms, spot) for spot, message in held.items()]
        for (timestamp, partition, offset), _ in page.messages:
            timed.append((timestamp, Spot(topic.source_place(partition)[1], offset)))
        return [spot for _, spot in sorted(timed, reverse=True)], page.has_more

    async def _held_with(self, topic: Topic, key: bytes, limit: int) -> dict[Spot, Held]:
        """Even if that was never recorded."""
        found = {}
        for kinds in ([Kind.DELAYED], [Kind.HALF, Kind.PARKED]):
            selection = HeldQuery(kinds, key, limit=limit)
            for each in (await self._parts.holding.select(topic.name, selection))[0].messages:
                found[Spot(topic.source_place(each.partition)[1], each.offset)] = each
        return found

    async def _flush_everywhere(self) -> list[str]:
        """So that a trace shows all that happened before it was asked for. Returns any doubts."""
        nodes = self._parts.nodes
        doubts = await asyncio.gather(*(self._flush_on(node.id) for node in nodes.alive()))
        down = [
            f"node {node.id} is down, and may have lost its last events" for node in nodes.down()
        ]
        return [*filter(None, doubts), *down]

    async def _flush_on(self, node: int) -> str:
        try:
            done, has_topic = await self._parts.leaders.call(
                node, "flush traces", timeout_s=_CALL_S
            )
        except RefusedError:
            return f"node {node} did not answer, so its last events may be missing"
        if has_topic:  # which may have been made just now
            done &= await until(self._has_topic, _FLUSH_S, _POLL_S)
        return "" if done else f"node {node} has events that are not written yet"

    async def _flush_here(self) -> tuple[bool, bool]:
        return await self._writer.flush(_FLUSH_S), self._has_topic()

    def _has_topic(self) -> bool:
        return self._parts.topics.get(TRACES_TOPIC) is not None


def _spots_of_id(topic: Topic, message_id: str | None) -> list[Spot]:
    if match := _MESSAGE_ID.fullmatch(message_id or ""):
        queue = topic.queue_id(int(match[1]))
        return [] if queue is None else [Spot(queue, int(match[2]))]
    return []
