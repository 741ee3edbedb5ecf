"""Follows one message through the offsets that it has had, and puts its events in order."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from siltmq._broker.holding import Held
from siltmq._broker.topics.service import Topics
from siltmq._broker.tracing.archive import EventArchive, Spot
from siltmq._broker.tracing.events import Detail, Step
from siltmq._broker.tracing.glimpses import Glimpse, Glimpses
from siltmq._broker.tracing.records import Event
from siltmq._records.batch import Batch, NewRecord, build_messages
from siltmq._records.filters import parse_filter

MAX_LEGS = 32
MAX_EVENTS = 500
MAX_KEY_BYTES = 1024
_ORIGIN_HEADER = b"silt-origin-offset"
_OFFSET = re.compile(rb"[0-9]{1,18}")
_HOLDING = {
    Step.DELAYED,
    Step.PREPARED,
    Step.CHECKED,
    Step.PARKED,
    Step.COMMITTED,
    Step.ROLLED_BACK,
    Step.CANCELLED,
    Step.DUE,
}
_BEFORE_READING = {Step.STORED, Step.DUPLICATE, *_HOLDING}


class Address(NamedTuple):
    topic: str
    id: str


class Happening(NamedTuple):
    time_ms: int
    node: int
    at: Address | None
    """None in a topic that has been deleted."""
    detail: Detail
    to: Address | None


class Journey(NamedTuple):
    start: Address
    key: bytes | None
    happenings: list[Happening]
    notes: list[str]
    """What may be missing, or may mislead."""
    spots: set[Spot]


@dataclass
class _Leg:
    """The message at one offset."""

    spot: Spot
    address: Address
    glimpse: Glimpse
    events: list[Event]
    origin: Spot | None = None
    onward: list[Spot] = field(default_factory=list)


class Journeys:
    def __init__(
        self, topics: Topics, archive: EventArchive, glimpses: Glimpses, held: Mapping[Spot, Held]
    ) -> None:
        self._held = held
        self._topics = topics
        self._archive = archive
        self._glimpses = glimpses

    async def through(self, spot: Spot) -> Journey | None:
        """None if no message has been there, as far as anything tells."""
        legs: dict[Spot, _Leg] = {}
        ahead = [spot]
        while ahead and len(legs) < MAX_LEGS:
            if leg := await self._leg(ahead.pop(0)):
                legs[leg.spot] = leg
                linked = [*ahead, *filter(None, [leg.origin]), *leg.onward]
                ahead = [each for each in dict.fromkeys(linked) if each not in legs]
        if spot not in legs or not (legs[spot].glimpse.is_given_out or legs[spot].events):
            return None
        ordered = sorted(legs.values(), key=lambda leg: _depth(leg, legs))
        happenings, notes = self._happenings(ordered, legs), _notes(ordered[0], legs[spot])
        if ahead:
            notes.append(f"it has been at more than {MAX_LEGS} offsets, and the rest are left out")
        if (excess := len(happenings) - MAX_EVENTS) > 0:
            del happenings[MAX_EVENTS // 2 : -MAX_EVENTS // 2]
            notes.append(f"{excess:,} events from the middle are left out")
        key = next((leg.glimpse.key for leg in ordered if leg.glimpse.key is not None), None)
        return Journey(ordered[0].address, key and key[:MAX_KEY_BYTES], happenings, notes, {*legs})

    async def _leg(self, spot: Spot) -> _Leg | None:
        if (address := self._address(spot)) is None:
            return None
        held = self._held.get(spot)
        glimpse = (
            Glimpse(True, key=held.key, is_held=True) if held else await self._glimpses.at(spot)
        )
        leg = _Leg(spot, address, glimpse, _its_own(await self._archive.events_at(spot), glimpse))
        for event in leg.events:
            if (other := _other_end(event, spot)) and event.detail.is_arrival:
                leg.origin = other
            elif other:
                leg.onward.append(other)
        # The link may have been lost in a crash. What a producer has stored, it could have forged.
        if leg.origin is None and not any(each.detail.step is Step.STORED for each in leg.events):
            told = next((data for name, data in glimpse.headers if name == _ORIGIN_HEADER), None)
            if told and _OFFSET.fullmatch(told) and int(told) < spot.offset:
                earlier = await self._archive.events_at(origin := Spot(spot.queue, int(told)))
                leg.origin = origin if any(map(_is_holding, earlier)) else None
        return leg

    def _happenings(self, ordered: list[_Leg], legs: dict[Spot, _Leg]) -> list[Happening]:
        ranked = []
        for place, leg in enumerate(ordered):
            for event in leg.events:
                step, other = event.detail.step, _other_end(event, leg.spot)
                at: Address | None = leg.address
                to = other and self._address(other)
                if event.detail.is_arrival and other in legs and leg.spot in legs[other].onward:
                    continue  # its other end tells it
                if event.detail.is_arrival:
                    at, to = to, at
                elif step is Step.STORED and leg.origin:
                    continue
                phase = (step is not Step.STORED) + (step not in _BEFORE_READING)
                rank = event.time_ms, place, phase, event.origin, event.number
                ranked.append((rank, Happening(rank[0], event.origin.node, at, event.detail, to)))
        return [happening for _, happening in sorted(ranked, key=lambda each: each[0])]

    def _address(self, spot: Spot) -> Address | None:
        found = self._topics.locate(spot.queue)
        return found and Address(found[0].name, f"{found[1]}-{spot.offset}")


def _its_own(events: list[Event], glimpse: Glimpse) -> list[Event]:
    """A range may cover an offset and not mean its message."""
    stored_ms = [event.time_ms for event in events if event.detail.step is Step.STORED]
    if len(stored_ms) > 1:  # an earlier message had this offset, and was lost with its log's tail
        events = [event for event in events if event.time_ms >= max(stored_ms)]
    if glimpse.is_held or any(map(_is_holding, events)):  # readers have passed over its gap
        return [each for each in events if each.detail.step in {*_BEFORE_READING, Step.LOST}]
    filters = {event.detail.view_filter for event in events} - {""}
    if not filters or glimpse.timestamp is None:
        return events
    batch = Batch(memoryview(build_messages([NewRecord(0, None, None, glimpse.headers)])))
    missed = {text for text in filters if not parse_filter(text).offsets_in(batch, batch.body())}
    return [event for event in events if event.detail.view_filter not in missed]


def _is_holding(event: Event) -> bool:
    return event.detail.step in _HOLDING and not event.detail.is_arrival


def _other_end(event: Event, spot: Spot) -> Spot | None:
    detail = event.detail
    return Spot(detail.other_queue, spot.offset + detail.shift) if detail.other_queue else None


def _depth(leg: _Leg, legs: dict[Spot, _Leg]) -> int:
    depth = 0
    while leg.origin in legs and depth < len(legs):
        leg, depth = legs[leg.origin], depth + 1
    return depth


def _notes(first: _Leg, asked: _Leg) -> list[str]:
    notes = []
    if not any(each.detail.step is Step.STORED or each.detail.is_arrival for each in first.events):
        notes.append("its start is not recorded: tracing was off, it expired, or a node crashed")
    if asked.glimpse.is_withheld:
        notes.append("its transaction is open or aborted, so read_committed consumers skip it")
    if asked.glimpse.timestamp is None and not any(map(_is_holding, asked.events)):
        gap = "no message can be read at this offset, and readers may have passed without one"
        notes.append("it is still held" if asked.glimpse.is_held else gap)
    return notes
