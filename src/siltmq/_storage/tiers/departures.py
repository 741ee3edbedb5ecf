"""Which files leave their tier, and for which: by age, or earlier from a disk that is short."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from siltmq._errors import ErrorCode
from siltmq._storage.disk.space import Space
from siltmq._storage.files.manifest import Settled, Tier
from siltmq._storage.options import Environment
from siltmq._storage.policy import COMPACTED_GROUP
from siltmq._storage.settling.compaction import MAX_INPUTS
from siltmq._storage.settling.rewriting import file_bytes
from siltmq._storage.shard import Shard
from siltmq._storage.tiers.places import WarmDirectory


class _Candidate(NamedTuple):
    newest_ms: int
    size: int
    number: int
    shard: Shard
    tier: Tier


class Departures:
    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._tiers = environment.tiers
        self._evicted: set[tuple[Shard, int, Tier]] = set()
        self._crowding: set[tuple[Shard, int, Tier]] = set()
        """Files that only the cold tier can take off a follower's full disk."""

    def is_short(self) -> bool:
        """Of space on some hot disk."""
        return any(self._lacking_hot(space) > 0 for space in self._environment.spaces.values())

    def evict(self, shards: Sequence[Shard]) -> None:
        """Choose the oldest files of each disk that is short of space."""
        self._evicted.clear()
        for space in self._environment.spaces.values():
            mine = (shard for shard in shards if shard.log.space is space)
            self._evicted.update(_oldest(mine, ["hot"], self._lacking_hot(space)))
        warm = self._tiers.places.get("warm")
        if isinstance(warm, WarmDirectory):
            self._evicted.update(_oldest(shards, ["warm"], self._lacking(warm.path, 0)))
        self._crowding.clear()
        for shard in shards if "cold" in self._tiers.places else ():
            if shard.standing.refusal == ErrorCode.KAFKA_STORAGE_ERROR:
                self._crowding.update(_oldest([shard], ["hot", "warm"], file_bytes(shard)))

    def segments(self, shard: Shard) -> set[int]:
        """Those that must be settled in order to leave."""
        # A follower's segment can make way for an object as it lies.
        ages = [
            ms for t, ms in self._tiers.after_ms.items() if t == "warm" or shard.standing.is_leader
        ]
        if not ages:
            return set()
        before_ms = self._environment.clock() - min(ages)
        return {
            number
            for number, seal in shard.state.seals.items()
            if seal.newest_ms <= before_ms
            or (shard, number, "hot") in self._evicted
            or (shard, number, "hot") in self._crowding
        }

    def is_bound_for(self, tier: Tier, shard: Shard, record: Settled) -> bool:
        """While one tier fails, the other takes what it can, and the first to get a file has it."""
        if record.tier in (tier, "cold") or not self._may_leave(shard, record):
            return False
        health, is_evicted = self._tiers.health, self._is_evicted(shard, record)
        is_old = (
            self._is_due(record, "cold") or (shard, record.number, record.tier) in self._crowding
        )
        # The warm tier frees a short disk sooner, so an evicted file goes there at any age.
        to_warm = is_evicted or (
            self._is_due(record, "warm") and not (is_old and health["cold"].is_good)
        )
        to_warm = to_warm and record.tier == "hot" and self._fits_warm(record)
        if tier == "warm":
            return to_warm
        return is_old or (is_evicted and not (to_warm and health["warm"].is_good))

    def bundles(self, shard: Shard) -> list[list[int]]:
        """Files to merge, since one is due for the cold tier and would be a small object."""
        groups: dict[int, list[Settled]] = defaultdict(list)
        limit = file_bytes(shard)
        for record in shard.files.manifest.settled.values():
            if record.tier != "cold" and 2 * record.size < limit and self._may_leave(shard, record):
                groups[record.group].append(record)
        return [
            [record.number for record in bundle]
            for records in groups.values()
            for bundle in _bundled(self._party(records), limit)
            # What one rewrite has cut apart, another would too.
            if len({(record.first_segment, record.end_segment) for record in bundle}) > 1
        ]

    def _party(self, records: list[Settled]) -> list[Settled]:
        """The due ones, and younger ones that delay none by more than half the cold age."""
        due = [record for record in records if self._is_due(record, "cold")]
        if not due:
            return []
        until_ms = min(record.oldest_ms for record in due) + self._tiers.after_ms["cold"] // 2
        party = (r for r in records if r.newest_ms <= until_ms or self._is_due(r, "cold"))
        return sorted(party, key=lambda record: record.newest_ms)

    def _may_leave(self, shard: Shard, record: Settled) -> bool:
        return (
            record.group != COMPACTED_GROUP
            and record.number not in shard.files.unsound
            and not (record.tier == "warm" and self._tiers.health["warm"].misplaced)
            and shard.files.are_free([record.number])
        )

    def _fits_warm(self, record: Settled) -> bool:
        try:
            return self._tiers.place("warm").has_room(record.size)
        except OSError:
            return False

    def _is_due(self, record: Settled, tier: Tier) -> bool:
        after_ms = self._tiers.after_ms.get(tier)
        return after_ms is not None and self._environment.clock() - record.newest_ms >= after_ms

    def _is_evicted(self, shard: Shard, record: Settled) -> bool:
        return (shard, record.number, record.tier) in self._evicted

    def _lacking_hot(self, space: Space) -> float:
        return self._lacking(space.directory, 2 * space.reserve_bytes)

    def _lacking(self, directory: Path, least_bytes: int) -> float:
        try:
            total_bytes, free_bytes = self._environment.disk.space(directory)
        except OSError:  # one disk's failure holds up no other
            return 0
        ratio = self._environment.settings.tier_min_free_ratio
        return max(total_bytes * ratio, least_bytes) - free_bytes


def _oldest(
    shards: Iterable[Shard], tiers: Sequence[Tier], lacking: float
) -> Iterator[tuple[Shard, int, Tier]]:
    if lacking > 0:
        found = [each for shard in shards for tier in tiers for each in _candidates(shard, tier)]
        for _, size, number, shard, tier in sorted(found, key=lambda each: each[:3]):
            if lacking <= 0:
                break
            yield shard, number, tier
            lacking -= size


def _candidates(shard: Shard, tier: Tier) -> Iterator[_Candidate]:
    unsound = shard.files.unsound
    for number, seal in shard.state.seals.items() if tier == "hot" else ():
        if number not in unsound:
            yield _Candidate(seal.newest_ms, seal.segment_bytes, number, shard, tier)
    for number, record in shard.files.manifest.settled.items():
        if record.tier == tier and record.group != COMPACTED_GROUP and number not in unsound:
            yield _Candidate(record.newest_ms, record.size, number, shard, tier)


def _bundled(records: list[Settled], limit: int) -> Iterator[list[Settled]]:
    bundle: list[Settled] = []
    for record in records:
        if len(bundle) == MAX_INPUTS or sum(each.size for each in bundle) + record.size > limit:
            yield bundle
            bundle = []
        bundle.append(record)
    yield bundle
