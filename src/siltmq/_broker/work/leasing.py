"""Leases and settles messages on the node that leads their partitions."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import islice
from time import perf_counter

from siltmq._broker.work.desk import Desk, wait_at
from siltmq._broker.work.desks import Desks
from siltmq._broker.work.parts import WorkParts
from siltmq._broker.work.picking import Order, Picker
from siltmq._broker.work.places import WorkPlace, place_of
from siltmq._broker.work.rules import Rules
from siltmq._broker.work.values import Acknowledgement, Acquired, Opening, Partition, Receiver
from siltmq._errors import ErrorCode, RefusedError

_PLACES_PER_TURN = 128
# Where there is a backlog, the first few partitions fill an order.
_FIRST_PLACES = 2


class Leasing:
    def __init__(self, parts: WorkParts, desks: Desks) -> None:
        self._parts = parts
        self._desks = desks

    async def acquire(
        self,
        group: str,
        holder: str,
        partitions: Sequence[Partition],
        *,
        max_records: int,
        max_bytes: int,
        is_strict: bool = False,
        client: str = "",
        host: str = "",
    ) -> dict[Partition, Acquired | RefusedError]:
        """From the partitions in this order, without waiting. Idle ones are left out.

        Unless it `is_strict`, it may go past `max_records` to the end of a batch.
        """
        rules = self._parts.rules_of(group)
        places, unknown = self._places(partitions)
        order = Order(holder, 0, rules.lease_ms, max_records, max_bytes, is_strict)
        order.client = Receiver(client, host)
        outcomes: dict[Partition, Acquired | RefusedError] = dict(unknown)
        is_mixed = len({name for name, _ in partitions}) > 1
        for place, each in await self.fill(group, places, rules, order, Opening(), is_mixed):
            found = each.acquired if isinstance(each, Picker) else each
            outcomes[place.topic.name, place.partition] = found
        return outcomes

    async def fill(
        self,
        group: str,
        places: Iterable[WorkPlace],
        rules: Rules,
        order: Order,
        opening: Opening,
        is_mixed: bool = False,
    ) -> list[tuple[WorkPlace, Picker | RefusedError]]:
        """The leases of the pickers that it returns are committed. Any others use up no try.

        If it `is_mixed`, the places are of several topics. The group starts in each when that is
        first opened, so one's backlog must not put that off for the others.
        """
        outcomes, pickers = list[tuple[WorkPlace, Picker | RefusedError]](), list[Picker]()
        served, began_s, has_desks = set[Desk](), perf_counter(), False
        try:
            has_any = partial(self._desks.has_any, group)
            async for page in _pages(places) if is_mixed else _pages(places, has_any):
                desks = await self._desks.open(group, page, opening, has_others=has_desks)
                has_desks |= any(isinstance(desk, Desk) for desk in desks)
                now_ms = self._parts.now_ms()
                for place, desk in zip(page, desks, strict=True):
                    if isinstance(desk, RefusedError):
                        outcomes.append((place, desk))
                    elif order.is_open and (desk.is_due(now_ms) or desk.has_work(rules)):
                        pickers.append(picker := Picker(desk, place, rules, order))
                        if (refusal := await picker.pick()) and not picker.acquired.ranges:
                            outcomes.append((place, refusal))
                if not order.is_open:
                    break
            leasing = [each for each in pickers if each.acquired.ranges]
            refused = await self._commit(leasing, rules)
            served = {each.desk for each in leasing} - refused.keys()
            if served:
                sent = [each.sent() for each in leasing if each.desk in served]
                records, size_bytes = map(sum, zip(*sent, strict=True))
                self._parts.messages.fetcher.note_fetched(records, size_bytes, began_s)
            return outcomes + [(each.place, refused.get(each.desk, each)) for each in leasing]
        finally:
            for picker in pickers:
                if picker.desk not in served:
                    picker.give_back()
                picker.finish()
            self._desks.save([each.desk for each in pickers if each.desk not in served], rules)

    async def _commit(self, pickers: list[Picker], rules: Rules) -> dict[Desk, RefusedError]:
        """If reading and committing have taken much of the leases' time, they are renewed."""
        refused = await self._desks.commit([each.desk for each in pickers], rules)
        pickers, now_ms = [p for p in pickers if p.desk not in refused], self._parts.now_ms()
        if any(each.is_half_spent(now_ms) for each in pickers):
            for each in pickers:
                each.renew()
            refused |= await self._desks.commit([each.desk for each in pickers], rules)
        return refused

    async def acknowledge(
        self, group: str, holder: str, wanted: Mapping[Partition, Sequence[Acknowledgement]]
    ) -> dict[Partition, RefusedError]:
        """All of a partition's or none. They apply before the first wait. Returns the refusals."""
        rules, changed = self._parts.rules_of(group), dict[Desk, Partition]()
        places, refusals = self._places(list(wanted))
        for place in places:
            partition = place.topic.name, place.partition
            try:
                _check_order(ranges := wanted[partition])
                desk, now_ms = self.holding(group, place, rules)
                if not all(desk.worklist.holds(each.start, each.end, holder, 0) for each in ranges):
                    self._desks.save([desk], rules)
                    raise not_leased()
            except RefusedError as refusal:
                refusals[partition] = refusal
                continue
            for each in ranges:
                desk.worklist.settle(*each, now_ms, rules)
            changed[desk] = partition
        refused = await self._desks.commit(list(changed), rules)
        return refusals | {changed[desk]: refusal for desk, refusal in refused.items()}

    async def release_all(self, group: str, holder: str, partitions: Sequence[Partition]) -> None:
        """Where that fails, the leases expire."""
        rules, changed = self._parts.rules_of(group), []
        for place in self._places(partitions)[0]:
            try:
                desk, now_ms = self.holding(group, place, rules)
            except RefusedError:
                continue
            desk.worklist.release_all(holder, now_ms, rules)
            changed.append(desk)
        await self._desks.commit(changed, rules)

    async def wait(self, group: str, partitions: Sequence[Partition], timeout_s: float) -> None:
        """Until `acquire` may have something to say of these, or the time is up."""
        places, unknown = self._places(partitions)
        if not unknown:
            await self.wait_for(group, places, timeout_s)

    async def wait_for(self, group: str, places: Iterable[WorkPlace], timeout_s: float) -> bool:
        """False if the time is up. Each page has a task, so that a wake-up looks at few."""
        deadline_s, waits = asyncio.get_running_loop().time() + timeout_s, []
        try:
            async for page in _pages(places):
                waits.append(asyncio.create_task(self._wait_at(group, page, deadline_s)))
            if not waits:
                await asyncio.sleep(timeout_s)
                return False
            done, _ = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
            return any(each.result() for each in done)
        finally:
            for each in waits:
                each.cancel()

    async def _wait_at(self, group: str, places: list[WorkPlace], deadline_s: float) -> bool:
        now_s = asyncio.get_running_loop().time
        while True:
            rules, desks = self._parts.rules_of(group), []
            for place in places:
                try:
                    desk = self._desks.find(group, place)
                except RefusedError:
                    return True
                if desk is None or desk.has_work(rules):
                    return True
                desks.append(desk)
            # The loop's timers count whole milliseconds, and may fire that much early.
            if (left_s := deadline_s - now_s()) < 0.001:
                return False
            await wait_at(desks, self._parts.shards.environment.watchers, left_s)

    def holding(self, group: str, place: WorkPlace, rules: Rules) -> tuple[Desk, int]:
        """A desk that may have leases, brought up to the time that is returned with it."""
        if (desk := self._desks.find(group, place)) is None:
            raise not_leased()
        desk.check_writable()
        return desk, desk.advance(rules)

    def _places(
        self, partitions: Sequence[Partition]
    ) -> tuple[list[WorkPlace], dict[Partition, RefusedError]]:
        topics, places, unknown = self._parts.topics, [], {}
        for name, index in dict.fromkeys(partitions):
            try:
                places.append(place_of(topics.require(name), index))
            except RefusedError as refusal:
                unknown[name, index] = refusal
        return places, unknown


async def _pages(
    places: Iterable[WorkPlace], may_do: Callable[[list[WorkPlace]], bool] = lambda page: False
) -> AsyncIterator[list[WorkPlace]]:
    """One for each turn of the loop. The first ones are shorter, if that `may_do`."""
    rest, size = iter(places), _FIRST_PLACES
    while page := list(islice(rest, size)):
        if size < _PLACES_PER_TURN and not may_do(page):
            page += islice(rest, _PLACES_PER_TURN - size)
        yield page
        if len(page) == _PLACES_PER_TURN:
            await asyncio.sleep(0)
        size = min(8 * size, _PLACES_PER_TURN)


def not_leased() -> RefusedError:
    why = "the lease has expired, was settled already, or is another's"
    return RefusedError(ErrorCode.INVALID_RECORD_STATE, why)


def _check_order(ranges: Sequence[Acknowledgement]) -> None:
    floor = 0
    for start, end, _ in ranges:
        if not floor <= start < end:
            raise RefusedError(ErrorCode.INVALID_REQUEST, "the ranges must rise and not overlap")
        floor = end
