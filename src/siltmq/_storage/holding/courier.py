"""Empties a shard's buckets when their turn comes, for as long as this node leads it."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import filterfalse, islice

from siltmq._errors import DamageError, ErrorCode, RefusedError
from siltmq._kernels.parcels import Parcels
from siltmq._loop.tasks import Chore
from siltmq._storage.holding import wheel
from siltmq._storage.holding.buckets import Bucket, Buckets, Shelf, Slot
from siltmq._storage.holding.loading import load, read_buckets
from siltmq._storage.holding.move import Move, may_move
from siltmq._storage.holding.parcel import Event, Facts, Kind, Run, group_of
from siltmq._storage.holding.sweeping import Sweeper
from siltmq._storage.shard import Shard

log = logging.getLogger(__name__)

MAX_ASKED_GROUPS = 10_000
_STEP_BUCKETS = 128
_MAX_PASSED_BUCKETS = 4096
# The shard's tick comes sooner, and also notices a step of the clock.
_LONGEST_TIMER_MS = 1000
_UNKNOWN_TOPIC_MS = 1000
_REST_S = 1.0
_DAMAGED_REST_S = 60.0

Slots = Callable[[Buckets, int], Iterable[Slot]]


class Courier:
    def __init__(self, shard: Shard) -> None:
        self._shard = shard
        self._buckets = shard.state.buckets
        self._clock = shard.environment.clock
        self._loop = asyncio.get_running_loop()
        # Apart, so that no delivery waits while a far bucket is sorted or fetched from the store.
        timely = wheel.due_slots, wheel.committed_slots, wheel.coming_slots
        rounds: list[Slots] = [*(partial(self._readable, each) for each in timely), self._rested]
        self._rounds = {slots: Chore(partial(self._empty, slots), self._fail) for slots in rounds}
        self._sweeper = Sweeper(shard)
        self._sweeping = Chore(self._sweeper.sweep, self._fail)
        self._timer: asyncio.TimerHandle | None = None
        self._timer_ms = wheel.NEVER
        self._long: set[Slot] = set()
        """Those that one step has not emptied."""
        self._resting_until_s: dict[Slot, float] = {}
        """Those whose last read failed. The next may take long, so they have their own round."""
        self._detours: dict[Slot, int] = {}
        """Where to go on in a bucket whose front is damaged."""

    def rouse(self) -> None:
        """Start what is to be done, and set the timer. It writes nothing itself."""
        now_ms = self._clock()
        for slots, chore in self._rounds.items():
            if not chore.is_running and any(slots(self._buckets, now_ms)):
                chore.start()
        if self._sweeper.is_due(now_ms):
            self._sweeping.start()
        self._set_timer(now_ms)

    async def close(self) -> None:
        for chore in (*self._rounds.values(), self._sweeping):
            await chore.cancel()
        if self._timer:
            self._timer.cancel()

    def _set_timer(self, now_ms: int) -> None:
        at_ms = wheel.next_due_ms(self._buckets, now_ms)
        if at_ms < min(self._timer_ms, now_ms + _LONGEST_TIMER_MS):
            if self._timer:
                self._timer.cancel()
            self._timer_ms = at_ms
            self._timer = self._loop.call_later((at_ms - now_ms) / 1000, self._ring)

    def _ring(self) -> None:
        self._timer, self._timer_ms = None, wheel.NEVER
        self.rouse()

    async def _empty(self, slots: Slots) -> None:
        shard = self._shard
        while may_move(shard) and shard.log.space.admits_producers():
            log_end = shard.log.end
            await shard.await_commit()  # only what is committed can be read
            if not (chosen := self._choose(slots(self._buckets, now_ms := self._clock()))):
                self._set_timer(now_ms)
                return
            # The long ones are read last, or they would leave no room for the others.
            places = {
                each.queue: self._detours.get(each.slot, each.front)
                for each in sorted(chosen, key=lambda each: each.slot in self._long)
            }
            outcomes, _ = await read_buckets(shard, list(places.items()))
            if may_move(shard):
                read = dict(zip(places, outcomes, strict=True))
                steps = ((each, places[each.queue], read[each.queue]) for each in chosen)
                if not self._move(steps) and shard.log.end == log_end:
                    # They claim more than their queues hold, and the next round would go the same.
                    until_s = self._loop.time() + _REST_S
                    self._resting_until_s |= {each.slot: until_s for each in chosen}
            await asyncio.sleep(0)

    def _readable(self, slots: Slots, buckets: Buckets, now_ms: int) -> Iterator[Slot]:
        return filterfalse(self._resting_until_s.__contains__, slots(buckets, now_ms))

    def _rested(self, buckets: Buckets, now_ms: int) -> list[Slot]:
        for slot in [each for each in self._resting_until_s if each not in buckets.by_slot]:
            del self._resting_until_s[slot]
        return [
            slot
            for slot, until_s in self._resting_until_s.items()
            if until_s <= self._loop.time() and not _is_early(slot, now_ms)
        ]

    def _choose(self, slots: Iterable[Slot]) -> list[Bucket]:
        """A bucket may overtake one that takes long, unless they may have a topic in common."""
        chosen: list[Bucket] = []
        held_up = unsorted = 0
        for slot in islice(slots, _MAX_PASSED_BUCKETS):
            bucket, is_fine = self._buckets.by_slot[slot], slot[0] == Shelf.MILLISECONDS
            must_wait = bucket.topic_bits & (held_up | unsorted if is_fine else held_up)
            if must_wait or slot in self._long:
                held_up |= bucket.topic_bits
            if not is_fine:
                unsorted |= bucket.topic_bits
            if not must_wait:
                chosen.append(bucket)
                if len(chosen) == _STEP_BUCKETS:
                    break
        return chosen

    def _move(self, read: Iterable[tuple[Bucket, int, tuple[int, bytes]]]) -> bool:
        """Returns whether the next round has other work."""
        move, held_up, has_advanced = Move(self._shard, parcels := Parcels()), 0, False
        for bucket, offset, (error, batches) in read:
            slot = bucket.slot
            if self._buckets.by_queue.get(bucket.queue) is not bucket or _is_early(
                slot, move.now_ms
            ):
                has_advanced = True
            elif error or offset >= bucket.end:
                self._go_around(bucket, offset, error)
                has_advanced = True
            elif bucket.topic_bits & held_up or not batches:
                held_up |= bucket.topic_bits
            else:
                self._resting_until_s.pop(slot, None)
                try:
                    first, offsets = len(parcels), load(parcels, bucket, batches, offset)
                except DamageError as damage:
                    directory = self._shard.files.directory
                    self._shard.damage.report(DamageError(f"in {directory}, {damage}"))
                    self._go_around(bucket, offset, ErrorCode.CORRUPT_MESSAGE)
                    continue
                has_advanced |= bool(offsets)
                for run in move.take(bucket, offsets, first, len(parcels)):
                    self._forward(move, run, slot)
                if slot in self._detours:
                    self._detour(bucket, offsets.stop)
                if offsets.stop < bucket.end:
                    held_up |= bucket.topic_bits
                    self._long.add(slot)
        move.write()
        known = self._buckets.by_slot
        self._long = {slot for slot in self._long if slot in known}
        self._detours = {slot: offset for slot, offset in self._detours.items() if slot in known}
        return has_advanced

    def _forward(self, move: Move, run: Run, source: Slot) -> None:
        first, end, at_ms, _, queue, kind = run
        if move.is_dropped(queue):
            return
        if source[0] != Shelf.MILLISECONDS:
            move.put(run, wheel.slot_for(at_ms, move.now_ms, source))
        elif kind == Kind.DELAYED:
            move.deliver(run, Event.DUE)
        else:
            for index in range(first, end):
                self._ask_or_park(move, index)

    def _ask_or_park(self, move: Move, index: int) -> None:
        facts = Facts(*move.parcels.facts(index))
        group = self._shard.environment.qualify_group(facts.queue, group_of(move.parcels, index))
        if group is None:
            again_ms = move.now_ms + _UNKNOWN_TOPIC_MS
            run = move.revised(index, again_ms, Kind.HALF, facts.checks)
            move.put(run, wheel.slot_for(again_ms, move.now_ms))
            return
        slot = wheel.asking_slot(group)
        has_room = len(self._buckets.shelves[Shelf.ASKING]) < MAX_ASKED_GROUPS
        if facts.checks < self._shard.environment.settings.half_max_checks and (
            has_room or slot in self._buckets.by_slot
        ):
            move.put(move.revised(index, facts.at_ms, Kind.HALF, facts.checks), slot)
        else:
            run = move.revised(index, move.now_ms, Kind.PARKED, facts.checks)
            move.put(run, wheel.PARKED_SLOT, Event.PARKED)

    def _go_around(self, bucket: Bucket, offset: int, error: int) -> None:
        """The reader has reported why. What can't be read stays, and holds up nothing else."""
        if error == ErrorCode.CORRUPT_MESSAGE:
            self._detour(bucket, offset + 1)
        elif error != ErrorCode.OFFSET_OUT_OF_RANGE or self._detours.pop(bucket.slot, 0) == 0:
            self._resting_until_s[bucket.slot] = self._loop.time() + _REST_S

    def _detour(self, bucket: Bucket, offset: int) -> None:
        self._detours[bucket.slot] = offset
        if offset >= bucket.end:
            del self._detours[bucket.slot]
            self._resting_until_s[bucket.slot] = self._loop.time() + _DAMAGED_REST_S

    def _fail(self, error: Exception) -> None:
        """The next tick tries again. A shard that refuses or is damaged has said why."""
        if not isinstance(error, RefusedError | DamageError):
            directory = self._shard.files.directory
            log.error("Held messages in %s can't be moved for now", directory, exc_info=error)


def _is_early(slot: Slot, now_ms: int) -> bool:
    """It was due, but the clock has stepped back."""
    return slot[0] == Shelf.MILLISECONDS and slot[1] > now_ms
