"""Receives messages with a long poll on any node, from the nodes that lead their partitions."""

import asyncio
import secrets
from collections.abc import Coroutine, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple, TypeVar
from weakref import WeakValueDictionary

from siltmq._broker.groups.limits import check_group_id
from siltmq._broker.leaders import TIMEOUT_S, no_leader
from siltmq._broker.topics.topic import Topic
from siltmq._broker.work.leasing import Leasing
from siltmq._broker.work.parts import WorkParts
from siltmq._broker.work.picking import Order, Picker
from siltmq._broker.work.places import WorkPlace, place_of
from siltmq._broker.work.rules import MAX_LEASE_MS, MAX_MESSAGES, check_range
from siltmq._broker.work.settling import Settling
from siltmq._broker.work.values import EARLIEST_IF_WHOLE, Delivery, Opening, Receiver
from siltmq._config.share import StartingPoint
from siltmq._errors import ErrorCode, RefusedError
from siltmq._records.batch import most_bytes_of
from siltmq._records.filters import Filter, parse_filter
from siltmq._records.filters.selection import Selection

T = TypeVar("T")

_MAX_BYTES = 16 << 20
_MAX_CLIENT_CHARACTERS = 100
# After so long a watch is renewed, which takes in new partitions and leaders.
_WATCH_S = 2.0
_RETRY_S = 0.2
# Without a long poll, it goes on for so long through messages that it passes over.
_SCAN_S = 1.0
# Leases from one node wait for the others no longer than this, or this share of their time.
_GRACE_S, _GRACE_SHARE = 1.0, 0.25
_PASSING = frozenset(
    {
        ErrorCode.NOT_LEADER_OR_FOLLOWER,
        ErrorCode.LEADER_NOT_AVAILABLE,
        ErrorCode.NOT_COORDINATOR,
        ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
        ErrorCode.REQUEST_TIMED_OUT,
        ErrorCode.NOT_ENOUGH_REPLICAS,
        ErrorCode.NOT_ENOUGH_REPLICAS_AFTER_APPEND,
    }
)


class _Wish(NamedTuple):
    group: str
    topic: str
    messages: int
    size_bytes: int
    lease_ms: int | None
    filter: str | Sequence[Any] | None
    client: str
    host: str
    start: str | None
    has_any: bool = False


class _Round(NamedTuple):
    deliveries: list[Delivery]
    failure: RefusedError | None
    is_cut_short: bool


class Receiving:
    def __init__(self, parts: WorkParts, leasing: Leasing, settling: Settling) -> None:
        self._parts = parts
        self._leasing = leasing
        self._settling = settling
        self._lines: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()
        self._watches: dict[tuple[str, str, int], asyncio.Task[bool]] = {}
        self._tasks: set[asyncio.Task[Any]] = set()
        parts.leaders.serve("work take", self._take_here)
        parts.leaders.serve("work watch", self._watch_here)

    async def close(self) -> None:
        tasks = [*self._watches.values(), *self._tasks]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def receive(
        self,
        group: str,
        topic: str,
        *,
        max_messages: int = 1,
        max_bytes: int = 4 << 20,
        wait_ms: int = 0,
        lease_ms: int | None = None,
        matching: str | Selection | None = None,
        client: str = "",
        host: str = "",
        start: str | None = None,
    ) -> list[Delivery]:
        """Raises RefusedError only if it has nothing to give. If cancelled, it keeps nothing.

        `start` takes the place of `share.auto.offset.reset`, if this is the group's first use of
        the topic. The group passes over new messages that don't match the filter `matching`.
        The language of bare text is told from its looks.
        """
        check_range("the number of messages", max_messages, 1, MAX_MESSAGES)
        check_range("a lease in milliseconds", lease_ms, 1, MAX_LEASE_MS)
        _check_names(group, start)
        _parse(matching)
        size_bytes, client = min(max_bytes, _MAX_BYTES), client[:_MAX_CLIENT_CHARACTERS]
        wish = _Wish(
            group, topic, max_messages, size_bytes, lease_ms, matching, client, host, start
        )
        now_s = asyncio.get_running_loop().time
        deadline_s, scan_end_s = now_s() + wait_ms / 1000, now_s() + _SCAN_S
        found = await self._take(wish)
        while found.is_cut_short and not found.deliveries and now_s() < scan_end_s:
            found = await self._take(wish)
        if wait_ms > 0 and not _is_final(found):
            found = await self._poll(wish, found, deadline_s)
        if found.failure and not found.deliveries:
            raise found.failure
        return found.deliveries

    async def _poll(self, wish: _Wish, found: _Round, deadline_s: float) -> _Round:
        """Idle receivers stand in line, so that one message doesn't send all of them asking."""
        now_s = asyncio.get_running_loop().time
        line = self._lines.setdefault((wish.group, wish.topic), asyncio.Lock())
        try:
            async with asyncio.timeout_at(deadline_s):
                await line.acquire()
        except TimeoutError:
            return _Round([], None, False)
        try:
            while not _is_final(found) and (left_s := deadline_s - now_s()) > 0.001:
                if found.failure:
                    await asyncio.sleep(min(left_s, _RETRY_S))
                elif not await self._watch(wish.group, wish.topic, left_s):
                    continue
                found = await self._take(wish)
            return found
        finally:
            line.release()

    async def _take(self, wish: _Wish) -> _Round:
        """From one node after another, until it has enough."""
        nodes = self._nodes_of(self._parts.topics.require(wish.topic))
        self._parts.rng.shuffle(nodes)
        found, failures, is_cut_short = list[Delivery](), list[RefusedError](), False
        deadline_s = None
        for node in nodes:
            if found and deadline_s is None:
                lease_s = (wish.lease_ms or self._parts.rules_of(wish.group).lease_ms) / 1000
                grace_s = min(_GRACE_S, _GRACE_SHARE * lease_s)
                deadline_s = asyncio.get_running_loop().time() + grace_s
            asking = self._start(self._take_from(node, wish))
            try:
                async with asyncio.timeout_at(deadline_s):
                    more, failure, is_short = await asyncio.shield(asking)
            except TimeoutError:
                self._start(self._give_back(wish.group, [], asking))
                break
            except asyncio.CancelledError:
                self._start(self._give_back(wish.group, found, asking))
                raise
            found += more
            failures += [failure] if failure else []
            is_cut_short |= is_short
            size_bytes = wish.size_bytes - sum(map(most_bytes_of, more))
            wish = wish._replace(messages=wish.messages - len(more), size_bytes=size_bytes)
            wish = wish._replace(has_any=bool(found))
            if not wish.messages or (found and size_bytes <= 0):
                break
        return _Round(found, _gravest(failures), is_cut_short)

    def _start(self, work: Coroutine[None, None, T]) -> asyncio.Task[T]:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    async def _take_from(self, node: int, wish: _Wish) -> _Round:
        try:
            if node < 0:
                raise no_leader()
            rows, code, why, is_cut_short = await self._parts.leaders.call(node, "work take", wish)
        except RefusedError as refusal:
            return _Round([], refusal, False)
        deliveries = [
            each._replace(headers=list(each.headers)) for each in map(Delivery._make, rows)
        ]
        return _Round(
            deliveries, RefusedError(ErrorCode(code), why) if code else None, is_cut_short
        )

    async def _give_back(
        self, group: str, found: list[Delivery], last: asyncio.Task[_Round]
    ) -> None:
        if receipts := [each.receipt for each in found + (await last).deliveries]:
            await self._settling.give_back(group, receipts)

    async def _take_here(self, fields: Sequence[Any]) -> tuple[list[Delivery], int, str, bool]:
        wish = _Wish._make(fields)
        places, rules = self._led_here(wish.topic), self._parts.rules_of(wish.group)
        order = Order(
            holder=wish.client,
            token=1 + secrets.randbits(63),  # one receipt must not betray the next
            lease_ms=wish.lease_ms or rules.lease_ms,
            records=wish.messages,
            size_bytes=wish.size_bytes,
            is_strict=True,
            filter=_parse(wish.filter),
            client=Receiver(wish.client, wish.host),
            has_any=wish.has_any,
        )
        deliveries, failures = list[Delivery](), list[RefusedError]()
        opening = Opening(may_create=True, start=wish.start)
        for _, each in await self._leasing.fill(wish.group, places, rules, order, opening):
            if isinstance(each, Picker):
                deliveries += each.deliveries
            else:
                failures.append(each)
        failure = _gravest(failures)
        return deliveries, failure.code if failure else 0, str(failure), not order.is_open

    async def _watch(self, group: str, topic: str, timeout_s: float) -> bool:
        """Whether some node may have work. A call can't be taken back, so it is reused."""
        watches = []
        for node in self._nodes_of(self._parts.topics.require(topic)):
            if (key := (group, topic, node)) not in self._watches:
                self._watches[key] = asyncio.create_task(self._watch_at(key))
            watches.append(self._watches[key])
        done, _ = await asyncio.wait(watches, timeout=timeout_s, return_when="FIRST_COMPLETED")
        return any(each.cancelled() or each.result() for each in done)

    async def _watch_at(self, key: tuple[str, str, int]) -> bool:
        group, topic, node = key
        try:
            with suppress(RefusedError):
                if node >= 0:
                    call = self._parts.leaders.call
                    return bool(await call(node, "work watch", group, topic, timeout_s=TIMEOUT_S))
            return True
        finally:
            del self._watches[key]

    async def _watch_here(self, group: str, topic: str) -> bool:
        return await self._leasing.wait_for(group, self._led_here(topic), _WATCH_S)

    def _nodes_of(self, topic: Topic) -> list[int]:
        return sorted(set(map(self._parts.leaders.node_of, topic.distinct_shard_ids())))

    def _led_here(self, name: str) -> Iterator[WorkPlace]:
        """From a random one on, as far as they are taken. Raises RefusedError if there are none."""
        parts, topic = self._parts, self._parts.topics.require(name)
        me, node_of = parts.settings.node_id, parts.leaders.node_of
        if not (own := {n for n in topic.distinct_shard_ids() if node_of(n) == me}):
            raise no_leader()
        first = parts.rng.randrange(topic.partition_count)
        partitions = chain(range(first, topic.partition_count), range(first))
        return (place_of(topic, each) for each in partitions if topic.shard_id(each) in own)


def _check_names(group: str, start: str | None) -> None:
    check_group_id(group)
    if start not in (None, EARLIEST_IF_WHOLE):
        try:
            StartingPoint().parse(start)
        except ValueError as error:
            raise RefusedError(ErrorCode.INVALID_REQUEST, f"start: {error}") from None


def _parse(matching: str | Sequence[Any] | None) -> Filter | None:
    if matching is None:
        return None
    found = parse_filter(matching) if isinstance(matching, str) else Selection(*matching).compile()
    return None if found.matches_all else found


def _is_final(found: _Round) -> bool:
    return bool(found.deliveries or (found.failure and found.failure.code not in _PASSING))


def _gravest(failures: list[RefusedError]) -> RefusedError | None:
    return min(failures, key=lambda each: each.code in _PASSING, default=None)
