"""Reads events back from the traces' topic."""

from dataclasses import replace
from typing import NamedTuple

from siltmq._broker.messages.lookup import MAX_LIMIT, Query
from siltmq._broker.parts import Finder
from siltmq._broker.topics.service import Topics
from siltmq._broker.topics.topic import TRACES_TOPIC, Topic
from siltmq._broker.tracing.events import digest_of
from siltmq._broker.tracing.records import Event, decode, key_of_digest, keys_of
from siltmq._errors import decoding
from siltmq._loop.turns import Turns

_MAX_BLOCK_EVENTS = 100_000
_EVENTS_PER_TURN = 1024


class Spot(NamedTuple):
    queue: int
    offset: int


class EventArchive:
    """For one trace, whose messages tend to share blocks."""

    def __init__(self, topics: Topics, lookup: Finder) -> None:
        self.is_cut_short = False
        self._topics = topics
        self._lookup = lookup
        self._blocks: dict[bytes, list[Event]] = {}
        self._kept_events = 0
        self._turns = Turns(_EVENTS_PER_TURN)

    async def events_at(self, spot: Spot) -> list[Event]:
        found = []
        for key in keys_of(*spot):
            block = await self._block(key)
            found += [event for event in block if event.first <= spot.offset < event.end]
            await self._turns.step(len(block) // 16)
        return found

    async def held_with(self, topic: Topic, key: bytes) -> list[tuple[int, Spot]]:
        """When and where messages with this key were held back, whatever became of them."""
        block = await self._block(key_of_digest(digest_of(topic.route.id, key)))
        return [
            (event.time_ms, Spot(event.detail.other_queue, offset))
            for event in block
            for offset in range(event.first, event.end)
        ]

    async def _block(self, key: bytes) -> list[Event]:
        if key not in self._blocks:
            if self._kept_events > _MAX_BLOCK_EVENTS:
                self._blocks, self._kept_events = {}, 0
            self._blocks[key] = await self._read(key) if self._topics.get(TRACES_TOPIC) else []
            self._kept_events += len(self._blocks[key])
        return self._blocks[key]

    async def _read(self, key: bytes) -> list[Event]:
        # A write that timed out and was made again may be there twice.
        events: dict[object, Event] = {}
        query = Query(key=key, limit=MAX_LIMIT)
        while True:
            page = await self._lookup.find(TRACES_TOPIC, query)
            for message in page.messages:
                with decoding(f"a record of {TRACES_TOPIC}"):
                    some = decode(message.content.value or b"")
                events |= {(event.origin, event.number): event for event in some}
                await self._turns.step(8 + len(some))
                if len(events) > _MAX_BLOCK_EVENTS:
                    self.is_cut_short = True
                    return list(events.values())
            if not page.has_more:
                return list(events.values())
            query = replace(query, before=page.messages[-1].place)
