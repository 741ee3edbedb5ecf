"""On the coordinator's node: finds the groups that seem behind, and watches them for a while.

Lag alone says little. A group that keeps up shows all that came since its last commit, and one that
has just started on a backlog may be done with it in a moment.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from math import ceil
from typing import TYPE_CHECKING, NamedTuple

from siltmq._broker.doctor.evidence import WINDOW_S, Crowd, GroupEvidence, Probe
from siltmq._broker.doctor.gathering.questions import Questions
from siltmq._broker.doctor.rules.groups import (
    LEAST_LAG,
    LEAST_PARTITION_LAG,
    TRAILING_S,
    is_behind,
)
from siltmq._broker.doctor.sight import Purview
from siltmq._broker.groups.offsets.bookmarks import SHARE, Bookmark, Scope
from siltmq._broker.groups.offsets.position import STEP_ROWS
from siltmq._broker.inventory.groups import GROUP_WORK
from siltmq._broker.inventory.shared_scans import Scanned, SharedScans
from siltmq._broker.leaders import deferring_to_next_coordinator
from siltmq._broker.statistics import largest_lags
from siltmq._broker.topics.topic import Topic
from siltmq._errors import DamageError, RefusedError
from siltmq._loop.turns import Turns

if TYPE_CHECKING:
    from siltmq._broker.core import BrokerCore

WATCH_S = 6.0
"""Clients commit every 5 s by default."""
MAX_LOOKED_AT = 32
MAX_WATCHED = 8
MAX_PARTITIONS = 512
"""Of a wider topic it takes a sample."""
_LOOKS = 6
_NARROW_PARTITIONS = 64
_SURVEYED_LAGS = 2000
_MAX_LISTED = 20
_MAX_TOPICS = 1000
_MAX_SEEKS = 256
_SAME_BURST_S = 1.0

Lags = dict[tuple[str, ...], int]
"""By group and topic."""


class GroupsTold(NamedTuple):
    groups: Sequence[GroupEvidence]
    crowds: Sequence[Crowd]
    uncommitted: Sequence[tuple[str, Sequence[str]]]
    """Groups with members and no offset, whose speed is unknown; each with its topics."""
    passed_over: int
    """Groups with less lag, which there was no time for."""


class _Look(NamedTuple):
    at_s: float
    bookmarks: dict[int, Bookmark]
    """Of the partitions in which the group has an offset."""
    commit_ms: int
    """The latest."""
    evidence: GroupEvidence


class GroupWatch:
    def __init__(
        self, core: "BrokerCore", sight: Purview, watch_s: float, surveys: SharedScans[Lags]
    ) -> None:
        self._surveys = surveys
        self._core = core
        self._sight = sight
        self._watch_s = watch_s
        self._ask = Questions(core)
        self._walking = asyncio.Lock()
        self._now_s = asyncio.get_running_loop().time

    async def run(self) -> GroupsTold:
        with deferring_to_next_coordinator():
            self._core.groups.check_available()
            crowds, uncommitted = await self._survey_members()
            lagging = await self._lagging()
        looks = await asyncio.gather(*(self._look(*each) for each in lagging[:MAX_LOOKED_AT]))
        suspects = [look for look in looks if look and self._is_suspect(look.evidence)]
        watched = await asyncio.gather(*map(self._watch, suspects[:MAX_WATCHED]))
        # One at a time, or they would slow each other down.
        groups = [await self._complete(look) for look in watched if look]
        passed_over = len(lagging[MAX_LOOKED_AT:]) + len(suspects[MAX_WATCHED:])
        return GroupsTold(groups, crowds, uncommitted, passed_over)

    async def _survey_members(self) -> tuple[list[Crowd], list[tuple[str, Sequence[str]]]]:
        groups, crowds, turns = self._core.groups, [], Turns()
        uncommitted: list[tuple[str, Sequence[str]]] = []
        pulled = map(groups.find, groups.attendance.groups())
        for group in {each.id: each for each in (*groups.active(), *pulled) if each}.values():
            await turns.step()
            members = len(group.members) or groups.count_pulling(group.id)
            is_new = not groups.offsets.table().count(group.id) and len(uncommitted) < _MAX_LISTED
            if not members or group.type == SHARE or not self._sight.has_group(group.id):
                continue
            topics = await self._subscribed(group.id) if members > 1 or is_new else []
            names = sorted(topic.name for topic in topics)
            partitions = sum(topic.partition_count for topic in topics)
            if not topics or not all(map(self._sight.has_topic, names)):
                continue
            if partitions < members:
                crowds.append(Crowd(group.id, names, members, partitions))
            if is_new:
                uncommitted.append((group.id, names[:_MAX_LISTED]))
            await turns.step(len(topics))
        crowds.sort(key=lambda each: each.partitions - each.members)
        return crowds[:_MAX_LISTED], uncommitted

    async def _subscribed(self, group_id: str) -> list[Topic]:
        """None of them if they are very many, or not known."""
        core = self._core
        if names := core.groups.attendance.committed_topics(group_id):
            return list(filter(None, map(core.topics.get, names)))
        group = core.groups.find(group_id)
        subscribed = await group.find_subscribed() if group else None
        if not subscribed or not subscribed.is_complete or len(subscribed.topics) > _MAX_TOPICS:
            return []
        return [place[0] for place in map(core.topics.locate, subscribed.topics) if place]

    async def _lagging(self) -> list[tuple[str, str]]:
        """The most lag first, without the groups that stopped before the window."""
        core, sight, found, turns = self._core, self._sight, [], Turns(32)
        for (group_id, name), lag in (await self._surveys.result(sight, self._survey_lags)).items():
            await turns.step()
            if lag < LEAST_LAG or not sight.has_topic(name):
                continue
            group, offsets = core.groups.find(group_id), core.groups.offsets.table()
            if core.groups.is_share(group_id) and name == core.work.dead_letter_topic(group_id):
                continue
            idle_ms = core.clock() - offsets.last_commit_ms(offsets.walk(STEP_ROWS, group_id))
            has_members = (group and not group.is_empty) or core.groups.count_pulling(group_id)
            if has_members or idle_ms < 1000 * WINDOW_S:
                found.append((group_id, name))
        return found

    async def _survey_lags(self) -> Scanned[Lags]:
        groups, is_wanted = self._core.groups, self._sight.has_group if self._sight.tenant else None
        lags = await largest_lags(self._core, _SURVEYED_LAGS, is_wanted)
        return Scanned(
            lags, len(groups.offsets.table()) + (GROUP_WORK * len(groups) if is_wanted else 0)
        )

    def _is_suspect(self, group: GroupEvidence) -> bool:
        is_overdue = group.members > 0 and group.oldest_s >= self._watch_s
        return group.lag >= LEAST_LAG and (group.waited_s >= TRAILING_S or is_overdue)

    async def _watch(self, first: _Look) -> _Look | None:
        """None as soon as it has caught up."""
        last, looks = first, _LOOKS if len(first.bookmarks) <= _NARROW_PARTITIONS else 1
        while (left_s := first.at_s + self._watch_s - self._now_s()) > 0.01:
            await asyncio.sleep(min(left_s, self._watch_s / looks))
            look = await self._look(first.evidence.group, first.evidence.topic)
            if look is None or not self._is_suspect(look.evidence):
                return None
            last = look
        written, read = _moved(first.bookmarks, last.bookmarks)
        watched_s = reading_s = last.at_s - first.at_s
        # Offsets move only at commits, so the time between two of those gives the true rate.
        if self._watch_s / 2 < (between_s := (last.commit_ms - first.commit_ms) / 1000):
            reading_s = between_s if between_s < 2 * watched_s else watched_s
        if not watched_s:
            return None
        evidence = last.evidence._replace(
            watched_s=watched_s, read_per_s=read / reading_s, written_per_s=written / watched_s
        )
        return last._replace(evidence=evidence)

    async def _look(self, group_id: str, name: str) -> _Look | None:
        """None if nothing waits for it, or if the group, the topic or a leader has just gone."""
        with suppress(RefusedError):
            return await self._look_or_refuse(group_id, self._core.topics.require(name))
        return None

    async def _look_or_refuse(self, group_id: str, topic: Topic) -> _Look | None:
        core = self._core
        async with self._walking:  # or the steps of all groups would add up in each turn
            standing = await core.bookmarks.of(group_id, Scope(topic.name, self._sample(topic)))
        at_s, now_ms, is_share = self._now_s(), core.clock(), standing.type == SHARE
        bookmarks, commits, turns = {}, {}, Turns()
        for each in standing.bookmarks:
            if each.offset is not None and (queue := topic.queue_id(each.partition)) is not None:
                # What waits for its retry is not for the group to read yet.
                bookmarks[each.partition] = each._replace(lag=_lag(each) - (each.waiting or 0))
                commit_ms = core.groups.offsets.table().commit_ms(group_id, queue)
                commits[each.partition] = now_ms if is_share else commit_ms or now_ms
            await turns.step()
        if not (lagging := [b for b in bookmarks.values() if _lag(b) >= LEAST_PARTITION_LAG]):
            return None
        # A slow consumer may leave its largest backlog untouched, and commit only in another.
        picks = {max(lagging, key=_lag), max(lagging, key=lambda b: commits[b.partition])}
        since = {each: await self._waiting_since_ms(topic, each) for each in sorted(picks)}
        waits = {b: commits[b.partition] - ms for b, ms in since.items() if ms is not None}
        if not waits:
            return None
        worst = max(waits, key=waits.__getitem__)
        committed_s_ago = (now_ms - commits[worst.partition]) / 1000
        topics = await self._subscribed(group_id)
        has_left = bool(topics) and all(each.name != topic.name for each in topics)
        seen = [each for each in topics if self._sight.has_topic(each.name)]
        if has_left and now_ms - max(commits.values()) > 1000 * WINDOW_S:
            return None
        evidence = GroupEvidence(
            group=group_id,
            topic=topic.name,
            members=0 if has_left else standing.members,
            partitions=sum(each.partition_count for each in seen or [topic]),
            is_share=is_share,
            sampled=len(standing.bookmarks) / topic.partition_count,
            lag=sum(map(_lag, bookmarks.values())),
            worst_partition=worst.partition,
            worst_lag=_lag(worst),
            oldest_s=committed_s_ago + waits[worst] / 1000,
            committed_s_ago=committed_s_ago,
        )
        return _Look(at_s, bookmarks, max(commits.values()), evidence)

    def _sample(self, topic: Topic) -> list[int]:
        """Evenly spread partitions. One without a leader would only be waited for."""
        count, node_of = topic.partition_count, self._core.leaders.node_of
        spread = range(0, count, ceil(count / MAX_PARTITIONS) or 1)
        return [each for each in spread if node_of(topic.source_place(each)[0]) >= 0]

    async def _waiting_since_ms(self, topic: Topic, bookmark: Bookmark) -> int | None:
        place = topic.source_place(bookmark.partition)
        offset = max(bookmark.offset or 0, bookmark.start_offset)
        return await self._ask.of_leader(place[0], int, "waiting since", place, offset)

    async def _complete(self, look: _Look) -> GroupEvidence:
        group = look.evidence
        if not (topic := self._core.topics.get(group.topic)):
            return group
        with suppress(RefusedError, DamageError):
            group = group._replace(unstarted=await self._unstarted(topic, look))
        if not is_behind(group):
            return group
        bookmark = max(look.bookmarks.values(), key=_lag)
        place = topic.source_place(bookmark.partition)
        probe = await self._ask.of_leader(place[0], Probe, "probe", place, bookmark.offset)
        return group._replace(probe=probe)

    async def _unstarted(self, topic: Topic, look: _Look) -> int:
        """Where it will start is the client's choice, but what it has yet to reach surely waits."""
        group = look.evidence
        others = [each for each in self._sample(topic) if each not in look.bookmarks][:_MAX_SEEKS]
        # Without members, it may be one whose consumers name just some of the partitions.
        if not (others and (group.members or not group.read_per_s)):
            return 0
        since_ms = self._core.clock() - round(1000 * (group.oldest_s + _SAME_BURST_S))
        standing = await self._core.bookmarks.of(group.group, Scope(topic.name, others), since_ms)
        return sum(each.end_offset - each.time_offset for each in standing.bookmarks)


def _lag(bookmark: Bookmark) -> int:
    return bookmark.lag or 0


def _moved(before: dict[int, Bookmark], after: dict[int, Bookmark]) -> tuple[int, int]:
    """Messages written, and read. A partition's first commit counts as read from its start."""
    written = read = 0
    for partition, now in after.items():
        then = before.get(partition)
        done_before = then.end_offset - _lag(then) if then else now.start_offset
        written += now.end_offset - then.end_offset if then else 0
        # What retention has taken away was not read.
        read += max(0, now.end_offset - _lag(now) - max(done_before, now.start_offset))
    return written, read
