"""The upkeep of one shard's files. Its steps may run side by side, as each claims its files."""

import asyncio
from collections.abc import Collection, Coroutine, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from siltmq._storage.files.manifest import Settled, Tier
from siltmq._storage.files.settled import FileDamageError, ReplacedError
from siltmq._storage.positions import FIRST_SETTLED, is_settled, segment_of
from siltmq._storage.settling import choices
from siltmq._storage.settling.census import FileUsage, Findings, take_census, usage_in
from siltmq._storage.settling.compaction import MAX_INPUTS, compact, due_files
from siltmq._storage.settling.cover import Cover
from siltmq._storage.settling.rewriting import file_bytes, make_way, rewrite, settle
from siltmq._storage.settling.throttle import Throttle
from siltmq._storage.shard import Shard

T = TypeVar("T")

# A census costs about a hundredth of this for each entry.
_REST_S_PER_ENTRY = 5e-6
_SPARE_BYTES = 64 << 10
_WATCH_S = 0.5
_ROUNDS_FOR_ADOPTION = 2


class Keeper:
    def __init__(self, shard: Shard, throttle: Throttle) -> None:
        self.shard = shard
        self.leaving: set[int] = set()
        """Segments that must be settled since they are due for another tier."""
        self.in_the_way: set[int] = set()
        """Segments that must be settled before an object can be adopted."""
        self.overdue: int | None = None
        """The segment last sealed for `max.compaction.lag.ms`, until `follow_up` has seen to it."""
        self._files = shard.files
        self._environment = shard.environment
        self._throttle = throttle
        self._wanted: dict[int, int] = {}
        """The live bytes of the files that the last census wants rewritten."""
        self._spared: dict[int, int] = {}
        """Segments that are left to expire, and when they should have."""
        self._misjudged: dict[int, int | None] = {}
        """For a file that was just rid of waste, how much a census still takes for waste."""
        self._live_when_unsound: dict[int, int] = {}
        self._policy_changes = shard.environment.policies.changes
        self._reviewed: tuple[int, ...] | None = None
        self._rest_until_s = 0.0

    def unsettled(self, *, ripe: bool) -> list[int]:
        """The segments to settle; with `ripe`, only those that have waited for long enough."""
        now_ms = self._environment.clock()
        wait_ms = self._environment.settings.settle_after_ms if ripe else 0
        return [
            number
            for number, seal in self.shard.state.seals.items()
            if number not in self._files.unsound
            and not self._is_held(number)
            and (
                number in self._wanted
                or number in self.leaving
                or not (
                    now_ms < self._spared.get(number, 0)
                    or (wait_ms and now_ms - seal.newest_ms < wait_ms)
                    or choices.is_clustered(self.shard, seal)
                )
            )
        ]

    def unsettled_bytes(self, *, ripe: bool) -> int:
        seals = self.shard.state.seals
        return sum(seals[number].segment_bytes for number in self.unsettled(ripe=ripe))

    async def settle(self) -> bool:
        """Settle a file's worth of the oldest segments. Returns whether more may be left."""
        chosen: list[int] = []
        size = live = 0
        for number in self.unsettled(ripe=True):
            seal = self.shard.state.seals.get(number)
            if seal is None or not self._files.are_free([number]):
                continue
            if chosen and (
                len(chosen) == MAX_INPUTS
                or size + seal.segment_bytes > file_bytes(self.shard)
                or seal.newest_ms - self._oldest_ms(chosen[0]) > self._environment.tiers.span_ms
            ):
                break
            [usage] = await self.shard.index.survey(partial(usage_in, self.shard), [number])
            if not self._is_left_to_expire(number, usage) and self._has_room(
                2 * (live + usage.live)
            ):
                chosen.append(number)
                size, live = size + seal.segment_bytes, live + usage.live
        if chosen and self._files.are_free(chosen):
            with self.working_on(chosen):
                await settle(self.shard, chosen, self._throttle)
        return bool(chosen)

    async def review(self, *, may_seal: bool = True) -> Findings:
        """Take a census, delete the dead files, and note which are worth rewriting."""
        findings = await self._count()
        active, now_ms = findings.active_segment, self._environment.clock()
        is_due = choices.should_seal(self.shard, findings.files[active], now_ms)
        if is_due and may_seal and self.shard.standing.is_leader:
            await self.shard.rolling.roll()
            if findings.files[active].overdue_ms <= now_ms:
                self.overdue = active
            findings = await self._count()
        dead, self._wanted = [], {}
        for number, usage in findings.files.items():
            record = findings.manifest.settled.get(number)
            is_final = record or (number < findings.active_segment and not self._is_held(number))
            if not (is_final and self._files.are_free([number]) and self._is_ours(number)):
                continue
            if not usage.live and (
                findings.is_whole or (record and record.shares == usage.entries)
            ):
                dead.append(number)
            elif self._is_worth_rewriting(findings, number):
                self._wanted[number] = usage.live
                if number in self._files.unsound:
                    self._reconsider(number, usage.live)
        # Those that need no new snapshot go first, and make room for it.
        uncovered = range(segment_of(self._files.manifest.snapshot), FIRST_SETTLED)
        for some in ([n for n in dead if n not in uncovered], [n for n in dead if n in uncovered]):
            if some and self._files.are_free(some):
                with self._files.claim(some):
                    await self.shard.swap(some, [])
                self.shard.index.tidy()
        for notes in (self._spared, self._misjudged, self._live_when_unsound):
            for number in notes.keys() - self._files.live:
                del notes[number]
        self.leaving &= self._files.live
        self.in_the_way &= self._files.live
        if any(not is_settled(number) for number in self._wanted):
            self._environment.on_seal(self.shard)
        return findings

    async def clean(self) -> None:
        """Compact, give back the space of dead messages, and merge small files."""
        adopted = self.shard.adopted
        retired = adopted.retired
        try:
            await self._clean()
        finally:
            is_vain = retired and retired <= adopted.retired
            adopted.vain_attempts = adopted.vain_attempts + 1 if is_vain else 0

    async def follow_up(self) -> None:
        """Compact the overdue segment, if it has been settled by now."""
        segment, is_replaced = self.overdue, self.overdue not in self._files.live
        if await self._compact_if_due(may_seal=False) and is_replaced and segment == self.overdue:
            self.overdue = None

    async def rewrite(self, numbers: Collection[int]) -> list[int]:
        """Returns the new files."""
        with self.working_on(numbers):
            return await self._while_open(numbers, rewrite(self.shard, numbers, self._throttle))
        return []

    def clear_the_way(self, segments: Collection[int]) -> bool:
        """Whether an object may replace these as they lie. Those that it may not get settled."""
        seals = self.shard.state.seals
        self.in_the_way.update(
            n for n in segments if not choices.is_clustered(self.shard, seals[n])
        )
        return self.in_the_way.isdisjoint(segments) and not any(map(self._is_held, segments))

    async def adopt(self, record: Settled, cover: Cover, rests: Mapping[int, int]) -> None:
        """If it can be done now. See `make_way`."""
        read = [number for number, size in rests.items() if size]
        self.in_the_way.update(number for number in read if not is_settled(number))
        if (
            self._files.are_free(rests)
            and self._is_at_hand(read)
            and self.clear_the_way([number for number in rests if not is_settled(number)])
            and self._has_room(sum(rests.values()) + len(cover.shares))
        ):
            with self.working_on(rests):
                work = make_way(self.shard, record, cover, rests, self._throttle)
                await self._while_open(read, work)

    def may_merge(self, numbers: Collection[int]) -> bool:
        size = sum(self._files.manifest.settled[number].size for number in numbers)
        return len(numbers) <= MAX_INPUTS and self._is_at_hand(numbers) and self._has_room(size)

    @contextmanager
    def working_on(self, numbers: Collection[int]) -> Iterator[None]:
        """A damaged file stays as it is, so that it can be restored or trimmed away."""
        with self._files.claim(numbers):
            try:
                yield
            except FileDamageError as damage:
                self._files.unsound.add(damage.number)
                self.shard.damage.report(damage)

    async def _compact_if_due(self, *, may_seal: bool) -> bool:
        if not self._is_review_due():
            return False
        while await self._compact(findings := await self.review(may_seal=may_seal)):
            pass
        rest_s = findings.census.entries * _REST_S_PER_ENTRY
        self._rest_until_s = asyncio.get_running_loop().time() + rest_s
        return True

    async def _clean(self) -> None:
        self.overdue = None
        await self._compact_if_due(may_seal=True)
        await self._rid_of_waste("hot")
        while small := self._small_files():
            await self.rewrite(small)
        # These come last, since they may be out of reach.
        await self._rid_of_waste("warm")
        # A newer object may hold what is live in a retired one, which may be deleted by now.
        adopted = self.shard.adopted
        is_early = adopted.vain_attempts < _ROUNDS_FOR_ADOPTION
        if not (adopted.retired and adopted.unadopted and is_early):
            await self._rid_of_waste("cold")

    async def _while_open(self, inputs: Collection[int], work: Coroutine[None, None, T]) -> T:
        """A replica that is truncated or rebuilt waits for its claims, but not for the store."""
        if not any(map(self._files.is_remote, inputs)):
            return await work
        task = asyncio.create_task(work)
        try:
            while self.shard.writable and not task.done():
                await asyncio.wait([task], timeout=_WATCH_S)
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
        if task.cancelled():
            raise ReplacedError
        return task.result()

    async def _count(self) -> Findings:
        policies = self._environment.policies
        if self._policy_changes != policies.changes:
            self._policy_changes = policies.changes
            self._spared.clear()
        standing = self._standing()
        findings = await take_census(self.shard)
        active = findings.files[findings.active_segment]
        is_final = not (findings.census.awaits_time or active.compacted or due_files(findings))
        self._reviewed = standing if is_final else None
        return findings

    def _standing(self) -> tuple[int, ...]:
        shard, changes = self.shard, self._environment.policies.changes
        return shard.log.end, self._files.version, changes, segment_of(shard.standing.held_from)

    def _is_held(self, segment: int) -> bool:
        return segment >= segment_of(self.shard.standing.held_from)

    def _is_ours(self, number: int) -> bool:
        """An object is the leader's to replace until it is retired, and then each replica's."""
        is_shared = self._files.is_remote(number) and number not in self.shard.adopted.retired
        return self.shard.standing.is_leader or not is_shared

    def _is_review_due(self) -> bool:
        rested = asyncio.get_running_loop().time() >= self._rest_until_s
        return bool(self.shard.adopted.retired) or (rested and self._reviewed != self._standing())

    def _is_worth_rewriting(self, findings: Findings, number: int) -> bool:
        usage, record = findings.files[number], findings.manifest.settled.get(number)
        if (
            choices.is_misfiled(record, usage)
            or not usage.live
            or number in self.shard.adopted.retired
        ):
            return True
        if number in self._misjudged:
            # Sizes are guessed by offsets, which is far off where a trim falls in a large batch.
            misjudged = self._misjudged[number]
            self._misjudged[number] = misjudged = (
                usage.size - usage.live if misjudged is None else misjudged
            )
            usage = usage._replace(size=usage.size - misjudged)
        written_ms = record.newest_ms if record else self._newest_ms(number)
        return choices.is_wasteful(
            usage, is_remote=self._files.is_remote(number)
        ) and not choices.expires_soon(usage, written_ms, self._environment.clock())

    async def _rid_of_waste(self, tier: Tier) -> None:
        for number, live in list(self._wanted.items()):
            record = self._files.manifest.settled.get(number)
            if (
                record
                and record.tier == tier
                and self._is_ours(number)
                and self._is_at_hand([number])
                and self._has_room(live)
            ):
                self._misjudged |= dict.fromkeys(await self.rewrite([number]))

    def _reconsider(self, number: int, live: int) -> None:
        """A damaged file is tried again when less of it is live, as the damage may be dead now."""
        if self._live_when_unsound.get(number) != live:
            self._live_when_unsound[number] = live
            self._files.unsound.remove(number)

    def _is_left_to_expire(self, number: int, usage: FileUsage) -> bool:
        if number in self._wanted or (usage.live and number in self.leaving):
            return False
        now_ms, settings = self._environment.clock(), self._environment.settings
        # Something older may hold it up, so it gets only so long.
        until_ms = max(usage.expiry_ms, now_ms) + 2 * settings.log_retention_check_interval_ms
        if usage.live and (
            number in self._spared
            or not choices.expires_soon(usage, self._newest_ms(number), now_ms)
        ):
            return False
        self._spared[number] = until_ms
        self.leaving.discard(number)
        return True

    async def _compact(self, findings: Findings) -> bool:
        numbers = due_files(findings)
        if not numbers or not self._is_at_hand(numbers):
            return False
        size = sum(findings.files[number].live for number in numbers)
        if self._has_room(min(size, file_bytes(self.shard))):
            with self.working_on(numbers):
                return await compact(self.shard, findings, self._throttle)
        return False

    def _small_files(self) -> list[int]:
        records = [
            record
            for number, record in self._files.manifest.settled.items()
            if record.tier == "hot" and self._is_at_hand([number])
        ]
        span_ms = self._environment.tiers.span_ms
        small = choices.choose_small_files(records, file_bytes(self.shard), span_ms)
        return small if small and self.may_merge(small) else []

    def _is_at_hand(self, numbers: Collection[int]) -> bool:
        return self._files.are_free(numbers) and self._files.unsound.isdisjoint(numbers)

    def _has_room(self, size_bytes: int) -> bool:
        return self.shard.log.space.free_bytes() >= size_bytes + size_bytes // 16 + _SPARE_BYTES

    def _oldest_ms(self, segment: int) -> int:
        seal = self.shard.state.seals.get(segment)
        return seal.oldest_ms if seal else 0

    def _newest_ms(self, segment: int) -> int:
        seal = self.shard.state.seals.get(segment)
        return seal.newest_ms if seal else 0
