"""Tells, on the coordinator, in which groups a client has been given a partition."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import repeat

from siltmq._broker.access.names import beside
from siltmq._broker.groups import GroupCoordinator, ShareGroup
from siltmq._broker.groups.assigned.member import Member
from siltmq._broker.groups.classic.consumer_format import assigned_partitions
from siltmq._broker.groups.classic.roster import ClassicMember
from siltmq._broker.groups.registry import Group
from siltmq._broker.groups.subscribed import CONSUMER_PROTOCOL_TYPE
from siltmq._broker.topics.service import Topics
from siltmq._broker.tracing.events import MAX_TEXT_CHARACTERS
from siltmq._loop.turns import Turns

Question = tuple[str, str, str, int]
"""A client's id and host, a topic and a partition."""

_Places = dict[tuple[str, int], set[str]]
_MAX_GROUPS = 8
_STEPS_PER_TURN = 2048


async def groups_of_readers(
    groups: GroupCoordinator, topics: Topics, questions: Sequence[Question]
) -> list[list[str]]:
    """Raises RefusedError unless this node is the coordinator."""
    asked: defaultdict[tuple[str, str], _Places] = defaultdict(dict)
    for client, host, name, partition in questions:
        asked[client, host][name, partition] = set()
    turns = Turns(_STEPS_PER_TURN)
    for group in groups.active():
        members: list[ClassicMember | Member] = (
            [] if isinstance(group, ShareGroup) else [*group.members]
        )
        for member in members:
            client, host = member.profile.client_id, member.profile.client_host
            if places := asked.get((client[:MAX_TEXT_CHARACTERS], host)):
                for place in _places_of(group, member, topics):
                    places.get(place, set()).add(group.id)
                    await turns.step(4)
            await turns.step()
        await turns.step()
    return [
        sorted(asked[client, host][name, partition])[:_MAX_GROUPS]
        for client, host, name, partition in questions
    ]


def _places_of(
    group: Group, member: ClassicMember | Member, topics: Topics
) -> Iterator[tuple[str, int]]:
    if isinstance(member, Member):
        queues = *member.holding.assigned, *member.holding.revoking
        for topic, partition in filter(None, map(topics.locate, queues)):
            yield topic.name, partition
    elif group.protocol_type == CONSUMER_PROTOCOL_TYPE:
        for name, partitions in assigned_partitions(member.assignment):
            yield from zip(repeat(beside(group.id, name)), partitions)
