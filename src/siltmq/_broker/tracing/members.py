"""Tells, on the coordinator, in which groups a client has been given a partition."""

import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

from siltmq._broker.access.names import beside
from siltmq._broker.groups import GroupCoordinator
from siltmq._broker.groups.classic.group import ClassicGroup
from siltmq._broker.groups.consumer.group import ConsumerGroup
from siltmq._broker.groups.subscribed import CONSUMER_PROTOCOL_TYPE
from siltmq._broker.topics.service import Topics
from siltmq._broker.tracing.events import MAX_TEXT_CHARACTERS
from siltmq._loop.turns import Turns

Question = tuple[str, str, str, int]
"""A client's id and host, a topic and a partition."""

_Places = dict[tuple[str, int], set[str]]
_MAX_GROUPS = 8
_STEPS_PER_TURN = 2048
_HEAD = struct.Struct(">hi")
_NAME_SIZE = struct.Struct(">H")
_COUNT = struct.Struct(">I")


async def groups_of_readers(
    groups: GroupCoordinator, topics: Topics, questions: Sequence[Question]
) -> list[list[str]]:
    """Raises RefusedError unless this node is the coordinator."""
    asked: defaultdict[tuple[str, str], _Places] = defaultdict(dict)
    for client, host, name, partition in questions:
        asked[client, host][name, partition] = set()
    turns = Turns(_STEPS_PER_TURN)
    for group in groups.active():
        if isinstance(group, ConsumerGroup):
            for member in list(group.members):
                profile, holding = member.profile, member.holding
                if places := asked.get(
                    (profile.client_id[:MAX_TEXT_CHARACTERS], profile.client_host)
                ):
                    for queue in (*holding.assigned, *holding.revoking):
                        if found := topics.locate(queue):
                            places.get((found[0].name, found[1]), set()).add(group.id)
                        await turns.step(4)
                await turns.step()
        elif isinstance(group, ClassicGroup) and group.protocol_type == CONSUMER_PROTOCOL_TYPE:
            for each in list(group.members):
                client, host = each.profile.client_id, each.profile.client_host
                if places := asked.get((client[:MAX_TEXT_CHARACTERS], host)):
                    for name, partition in _assigned(each.assignment):
                        places.get((beside(group.id, name), partition), set()).add(group.id)
                        await turns.step()
                await turns.step()
        await turns.step()
    return [
        sorted(asked[client, host][name, partition])[:_MAX_GROUPS]
        for client, host, name, partition in questions
    ]


def _assigned(assignment: bytes) -> Iterator[tuple[str, int]]:
    """Every version starts with a version number and the partitions. A flaw ends the list."""
    with suppress(struct.error, ValueError):
        at = _HEAD.size
        for _ in range(_HEAD.unpack_from(assignment)[1]):
            start = at + _NAME_SIZE.size
            at = start + _NAME_SIZE.unpack_from(assignment, at)[0]
            name = assignment[start:at].decode()
            start = at + _COUNT.size
            at = start + _COUNT.size * _COUNT.unpack_from(assignment, at)[0]
            for (partition,) in _COUNT.iter_unpack(assignment[start:at]):
                yield name, partition
