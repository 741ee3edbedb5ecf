"""Works out which partitions each member of a group is to have. It changes nothing in the group."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

from siltmq._broker.access.reach import Reach
from siltmq._broker.groups.assigned.member import Member, Subscription
from siltmq._broker.groups.assigned.patterns import Matches, match_topics
from siltmq._broker.groups.assigned.pools import Assignor, gather_pools
from siltmq._broker.topics.service import Topics
from siltmq._loop.steps import Steps

log = logging.getLogger(__name__)

MAX_MEMBER_PARTITIONS = 100_000
"""A heartbeat that listed many more would be too large to be read."""

_Search = tuple[str, Reach | None]


class Allotment(NamedTuple):
    member: Member
    subscription: Subscription
    """The member may have changed it since."""
    target: frozenset[int]


class Planner:
    def __init__(self, group_id: str, topics: Topics) -> None:
        self._group_id = group_id
        self._topics = topics
        self._changes_seen = -1
        self._matches: dict[_Search, Matches] = {}

    @property
    def is_behind(self) -> bool:
        return self._changes_seen != self._topics.changes.count

    def catch_up(self, subscriptions: Sequence[Subscription]) -> Steps[bool]:
        """Say whether any of their topics may have changed since the last time."""
        changes, earlier = self._topics.changes, self._matches
        changed = changes.since(self._changes_seen) if self._changes_seen >= 0 else None
        self._changes_seen = changes.count
        self._matches = yield from self._match(subscriptions)
        if changed is None:
            return True
        for subscription in subscriptions:
            if not subscription.names.isdisjoint(changed):
                return True
            yield 1 + min(len(changed), len(subscription.names)) // 16
        return any(
            search not in earlier or matches.names is not earlier[search].names
            for search, matches in self._matches.items()
        )

    def plan(self, members: Sequence[Member], assign: Assignor) -> Steps[list[Allotment]]:
        """Those that differ from the members' targets."""
        # By instance id, so that a static member's restart leaves it in its place.
        members = sorted(members, key=lambda member: member.profile.instance_id or member.id)
        subscriptions = [member.profile.subscription for member in members]
        yield len(members)
        cohorts: dict[Subscription, list[int]] = {}
        for place, subscription in enumerate(subscriptions):
            cohorts.setdefault(subscription, []).append(place)
            yield 1 + len(subscription.names) // 16
        self._matches = yield from self._match(cohorts)
        demand = []
        for subscription, places in cohorts.items():
            matches = self._matches.get((subscription.pattern, subscription.reach))
            demand.append(
                (places, [*sorted(subscription.names), *(matches.names if matches else ())])
            )
            yield 1 + len(demand[-1][1]) // 4
        pools = yield from gather_pools(demand, partial(_queues_of, self._topics))
        queues = yield from assign(pools, [member.target for member in members])

        allotments, left_out = [], 0
        for member, subscription, share in zip(members, subscriptions, queues, strict=True):
            left_out += max(0, len(share) - MAX_MEMBER_PARTITIONS)
            if (target := frozenset(share[:MAX_MEMBER_PARTITIONS])) != member.target:
                allotments.append(Allotment(member, subscription, target))
            yield 2 + len(target) // 8
        if left_out:
            log.warning("group %r has too few members for %d partitions", self._group_id, left_out)
        return allotments

    def find_topics(self, subscriptions: Sequence[Subscription]) -> Steps[set[int]]:
        """Those that exist now, each by its first queue. It may run beside the other methods."""
        found, matches = set(), (yield from self._match(subscriptions))
        named = (subscription.names for subscription in subscriptions)
        for name in chain(*named, *(each.names for each in matches.values())):
            if topic := self._topics.get(name):
                found.add(topic.route.first_queue)
            yield 2
        return found

    def _match(self, subscriptions: Iterable[Subscription]) -> Steps[dict[_Search, Matches]]:
        found = {}
        searches = ((each.pattern, each.reach) for each in subscriptions if each.pattern)
        for pattern, reach in dict.fromkeys(searches):
            earlier = self._matches.get((pattern, reach))
            found[pattern, reach] = yield from match_topics(
                pattern, self._topics, earlier, self._group_id, reach
            )
        return found


def _queues_of(topics: Topics, name: str) -> Iterator[int]:
    topic = topics.get(name)
    extents = topic.route.extents() if topic else ()
    return chain.from_iterable(range(first, first + size) for first, size, _ in extents)
