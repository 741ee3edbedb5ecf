"""The worklists of the queues that this node leads: loading, storing and dropping them."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from weakref import WeakKeyDictionary

from siltmq._broker.leaders import PATIENCE_S, TIMEOUT_S, led_here
from siltmq._broker.topics.topic import unknown_topic
from siltmq._broker.work import runs
from siltmq._broker.work.desk import Desk
from siltmq._broker.work.events import EventLog
from siltmq._broker.work.parts import WorkParts
from siltmq._broker.work.places import WorkPlace
from siltmq._broker.work.rules import Rules
from siltmq._broker.work.runs import Head, Run, RunState
from siltmq._broker.work.values import Opening
from siltmq._broker.work.worklist import Worklist
from siltmq._cluster.local_shards import COORDINATOR_SHARD
from siltmq._errors import MISFITS, ErrorCode, RefusedError, unreadable
from siltmq._loop.turns import Turns
from siltmq._storage import admission
from siltmq._storage.log.frames import FrameKind
from siltmq._storage.shard import Shard
from siltmq._storage.state.notes import Note, encode_notes

log = logging.getLogger(__name__)

# How long worklists that exist wait for a coordinator, before they are served without one.
_CHECK_S = 1.0
_RETRY_MS = 1000
_HELD_BACK_MS = 50

_Key = tuple[str, int]
"""A group, and the queue of its offset."""


class Desks:
    def __init__(self, parts: WorkParts, events: EventLog) -> None:
        self.on_dying: Callable[[Desk], None] = lambda desk: None
        self.resets = 0
        """While it stays the same, what the coordinator has said still holds here."""
        self._parts = parts
        self._events = events
        self._by_source: dict[int, tuple[Shard, int, dict[_Key, Desk]]] = {}
        self._loaded_epochs: WeakKeyDictionary[Shard, int] = WeakKeyDictionary()
        self._unreadable_sources: set[int] = set()
        self._is_closed = False

    def all(self) -> list[Desk]:
        """Some may no longer be current."""
        return [desk for _, _, desks in self._by_source.values() for desk in desks.values()]

    def close(self) -> None:
        self._is_closed = True
        for source in list(self._by_source):
            self._unload(source)

    def find(self, group: str, place: WorkPlace) -> Desk | None:
        """Raises RefusedError unless this node leads the place."""
        shard = led_here(self._parts.shards, place.shard_id)
        return self._load(shard, place.source).get((group, place.queue))

    def has_any(self, group: str, places: Iterable[WorkPlace]) -> bool:
        return any(isinstance(self._find_or_refuse(group, each), Desk) for each in places)

    async def open(
        self, group: str, places: Sequence[WorkPlace], opening: Opening, *, has_others: bool = False
    ) -> list[Desk | RefusedError]:
        """Where the group has no worklist yet, the coordinator says where it starts.

        That is not waited for long if the consumer has a desk among these, or `has_others`.
        """
        while True:
            found = [self._find_or_refuse(group, place) for place in places]
            unsure = defaultdict[str, list[tuple[WorkPlace, Desk | None]]](list)
            for place, desk in zip(places, found, strict=True):
                if desk is None or (isinstance(desk, Desk) and not desk.is_checked):
                    unsure[place.topic.name].append((place, desk))
            if not unsure:
                return [desk for desk in found if desk]
            failures = {}
            can_do_without = has_others or any(isinstance(each, Desk) for each in found)
            for name, wanted in unsure.items():
                try:
                    await self._begin(group, name, wanted, opening, can_do_without)
                except RefusedError as refusal:
                    failures[name] = refusal
            if failures:
                unsettled = RefusedError(ErrorCode.NOT_LEADER_OR_FOLLOWER, "the group was reset")
                return [
                    self._find_or_refuse(group, place) or failures.get(place.topic.name, unsettled)
                    for place in places
                ]

    async def load_all(self) -> None:
        """Of shards that this node has begun to lead, since leases expire though nobody asks."""
        turns = Turns()
        glances = Turns(2048)
        for source in list(self._by_source):
            loaded = self._by_source.get(source)
            if loaded and not (self._leads(*loaded[:2]) and self._parts.topics.has_queue(source)):
                self._unload(source)
            await glances.step()
        for shard in self._parts.shards.data_shards():
            epoch = shard.ledger.epoch
            if self._loaded_epochs.get(shard) != epoch and self._leads(shard, epoch):
                for source in shard.state.notes.queues():
                    if self._leads(shard, epoch) and self._parts.topics.has_queue(source):
                        with suppress(RefusedError):  # one queue's notes stop no other's
                            self._load(shard, source)
                    await turns.step(len(shard.state.notes.of(source)))
                # A catalog that is behind may learn of more queues.
                if self._by_source.keys() >= set(shard.state.notes.queues()):
                    self._loaded_epochs[shard] = epoch
            await turns.step()

    def save(self, desks: Iterable[Desk], rules: Rules) -> None:
        """Write what has changed, in one frame for each shard. A desk that fails is closed."""
        by_shard = defaultdict[Shard, list[Desk]](list)
        for desk in desks:
            if desk.is_current:
                by_shard[desk.shard].append(desk)
        for shard, each in by_shard.items():
            notes = [(d.source, *change) for d in each for change in d.worklist.take_changes()]
            try:
                self._write(shard, notes)
            except RefusedError:
                for desk in each:
                    self._unload(desk.source)
                continue
            for desk in each:
                self._events.take_from(desk)
                self._attend(desk, rules)

    async def commit(self, desks: Sequence[Desk], rules: Rules) -> dict[Desk, RefusedError]:
        """Save, and wait as a producer would. What is refused may yet take effect."""
        self.save(desks, rules)
        refused, confirmed = {}, dict[Shard, RefusedError | None]()
        for desk in desks:
            shard = desk.shard
            if desk.is_current and shard not in confirmed:
                confirmed[shard] = None
                try:
                    await shard.await_commit()
                except RefusedError as refusal:
                    confirmed[shard] = RefusedError(admission.failure_code(shard), str(refusal))
            try:
                if not shard.writable:
                    raise RefusedError(admission.failure_code(shard), "the storage takes no writes")
                desk.check_current()
                if failure := confirmed[shard]:
                    raise failure
            except RefusedError as refusal:
                refused[desk] = refusal
        return refused

    def drop(self, desk: Desk) -> None:
        """Its generation has gone. Raises RefusedError."""
        if desk.is_current:
            self._write(desk.shard, [(desk.source, key, None) for key in desk.worklist.note_keys()])
            del self._by_source[desk.source][2][desk.worklist.group, desk.worklist.queue]
            desk.close()

    def _find_or_refuse(self, group: str, place: WorkPlace) -> Desk | RefusedError | None:
        try:
            return self.find(group, place)
        except RefusedError as refusal:
            return refusal

    async def _begin(
        self,
        group: str,
        name: str,
        wanted: list[tuple[WorkPlace, Desk | None]],
        opening: Opening,
        can_do_without: bool,
    ) -> None:
        resets, known = self.resets, [desk for _, desk in wanted if desk]
        try:
            origins = await self._parts.leaders.ask(
                COORDINATOR_SHARD,
                "work origins",
                *(
                    group,
                    name,
                    [place.queue for place, _ in wanted],
                    opening.start,
                    opening.may_create,
                ),
                patience_s=0 if can_do_without else PATIENCE_S,
                timeout_s=_CHECK_S if can_do_without else TIMEOUT_S,
            )
        except RefusedError:
            for desk in known:
                desk.is_checked = True
            raise
        if resets != self.resets:
            return
        begun, failures = [], []
        for (place, before), (generation, offset) in zip(wanted, origins, strict=True):
            try:
                if before and before.worklist.generation != generation:
                    self.drop(before)
                elif before:
                    before.is_checked = True
                if self._find_or_refuse(group, place) is None:
                    begun.append(self._add(group, place, generation, offset))
            except RefusedError as refusal:
                failures.append(refusal)
        self.save(begun, self._parts.rules_of(group))
        if failures:
            raise failures[0]

    def _add(self, group: str, place: WorkPlace, generation: int, offset: int) -> Desk:
        shard, _, desks = self._by_source[place.source]
        first, end = shard.ledger.bounds(place.source)
        head = Head(group, place.queue, generation, min(max(offset, first), end))
        desk = Desk(self._parts, shard, place.source, Worklist(head, None))
        desk.check_writable()
        desks[group, place.queue], desk.is_checked = desk, True
        return desk

    def _leads(self, shard: Shard, epoch: int) -> bool:
        is_same = self._parts.shards.get(shard.id) is shard and shard.ledger.epoch == epoch
        return is_same and shard.standing.is_established and not self._is_closed

    def _load(self, shard: Shard, source: int) -> dict[_Key, Desk]:
        loaded = self._by_source.get(source)
        if loaded and loaded[0] is shard and loaded[1] == shard.ledger.epoch:
            return loaded[2]
        if self._is_closed:
            raise RefusedError(ErrorCode.NOT_LEADER_OR_FOLLOWER, "the broker is stopping")
        if not self._parts.topics.has_queue(source):
            raise unknown_topic()
        self._unload(source)
        worklists = self._decode(shard, source)
        desks = {
            (head.group, head.queue): Desk(self._parts, shard, source, Worklist(head, stored))
            for head, stored in worklists
        }
        self._by_source[source] = shard, shard.ledger.epoch, desks
        for desk in desks.values():
            if desk.worklist.outstanding.size:
                self._set_alarm(desk, 0)
        return desks

    def _decode(self, shard: Shard, source: int) -> list[tuple[Head, list[Run]]]:
        try:
            return runs.decode(shard.state.notes.of(source))
        except MISFITS as misfit:
            why = str(unreadable(f"a work queue's note in {shard.files.directory}", misfit))
        if source not in self._unreadable_sources:
            self._unreadable_sources.add(source)
            log.error("%s", why)
        raise RefusedError(ErrorCode.CORRUPT_MESSAGE, why)

    def _unload(self, source: int) -> None:
        if loaded := self._by_source.pop(source, None):
            for desk in loaded[2].values():
                desk.close()

    def _write(self, shard: Shard, notes: list[Note]) -> None:
        if notes:
            shard.change(FrameKind.NOTES, encode_notes(notes))

    def _attend(self, desk: Desk, rules: Rules) -> None:
        outstanding = desk.worklist.outstanding
        if (due_ms := outstanding.next_time_ms) is not None:
            if desk.held_back(due_ms) < due_ms:
                due_ms = max(due_ms, self._parts.now_ms() + _HELD_BACK_MS)
            self._set_alarm(desk, due_ms)
        if outstanding.counts[RunState.DYING]:
            self.on_dying(desk)
        if desk.waiters and desk.has_work(rules):
            desk.wake()

    def _set_alarm(self, desk: Desk, due_ms: int) -> None:
        if desk.alarm:
            if desk.alarm_ms <= due_ms:
                return
            desk.alarm.cancel()
        delay_s = max(1, due_ms - self._parts.now_ms()) / 1000
        desk.alarm = asyncio.get_running_loop().call_later(delay_s, self._ring, desk)
        desk.alarm_ms = due_ms

    def _ring(self, desk: Desk) -> None:
        desk.alarm = None
        with suppress(RefusedError):
            desk.check_writable()
            rules = self._parts.rules_of(desk.worklist.group)
            desk.advance(rules)
            self.save([desk], rules)
            return
        if desk.is_current:
            self._set_alarm(desk, self._parts.now_ms() + _RETRY_MS)
