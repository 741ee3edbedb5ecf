"""The durable form of a group under the consumer protocol. docs/disk-format.md has the layouts.

Targets are not stored: the assignors find them again from what the members hold.
"""

import json
import struct
from collections import defaultdict
from collections.abc import Mapping
from itertools import chain
from typing import NamedTuple

from siltmq._broker.groups.assigned.member import Member, PartitionHolding, Profile, Subscription
from siltmq._broker.groups.store import GroupStore, RecordKind, member_name, split_member_name
from siltmq._broker.journal import Record
from siltmq._loop.steps import Steps

_SUMMARY = struct.Struct(">iq")
_HOLDING = struct.Struct(">iiii")


class Summary(NamedTuple):
    """All that is left of a group without members."""

    epoch: int = 1
    """No member can be in epoch 0, which is that of a join."""
    time_ms: int = 0
    """When it last became empty."""


def summary_record(group_id: str, summary: Summary) -> Record:
    return RecordKind.CONSUMER_GROUP.key(group_id), _SUMMARY.pack(*summary)


def decode_summary(value: bytes) -> Summary:
    return Summary(*_SUMMARY.unpack(value))


def profile_record(group_id: str, member: Member) -> Record:
    profile = member.profile
    fields = (
        *(profile.instance_id, profile.rack_id, profile.client_id, profile.client_host),
        *(profile.rebalance_timeout_ms, profile.assignor),
        *(list(profile.subscription.names), profile.subscription.pattern),
    )
    value = json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode()
    return RecordKind.CONSUMER_PROFILE.key(member_name(group_id, member.id)), value


def holding_record(group_id: str, member: Member) -> Record:
    holding = member.holding
    assigned, revoking = holding.assigned, holding.revoking
    head = _HOLDING.pack(holding.epoch, holding.previous_epoch, len(assigned), len(revoking))
    columns = chain(assigned, revoking, assigned.values(), revoking.values())
    value = head + _columns(len(assigned) + len(revoking)).pack(*columns)
    return RecordKind.CONSUMER_HOLDING.key(member_name(group_id, member.id)), value


def removal_records(group_id: str, member_id: str) -> list[Record]:
    name = member_name(group_id, member_id)
    return [
        (RecordKind.CONSUMER_PROFILE.key(name), None),
        (RecordKind.CONSUMER_HOLDING.key(name), None),
    ]


def load_members(store: GroupStore) -> Steps[Mapping[str, list[Member]]]:
    """By group."""
    members = defaultdict(list)
    holdings = dict(store.stored(RecordKind.CONSUMER_HOLDING))
    for name, value in dict(store.stored(RecordKind.CONSUMER_PROFILE)).items():
        group_id, member_id = split_member_name(name)
        holding = _decode_holding(holdings[name])
        members[group_id].append(Member(member_id, _decode_profile(value), holding))
        yield 20 + (len(value) + len(holdings[name])) // 64
    return members


def _columns(count: int) -> struct.Struct:
    return struct.Struct(f">{count}Q{count}i")


def _decode_profile(value: bytes) -> Profile:
    instance_id, rack_id, client_id, host, timeout_ms, assignor, names, pattern = json.loads(value)
    subscription = Subscription(frozenset(names), pattern)
    return Profile(instance_id, rack_id, client_id, host, timeout_ms, assignor, subscription)


def _decode_holding(value: bytes) -> PartitionHolding:
    epoch, previous_epoch, assigned, revoking = _HOLDING.unpack_from(value)
    count = assigned + revoking
    columns = _columns(count).unpack(value[_HOLDING.size :])
    queues, epochs = columns[:count], columns[count:]
    return PartitionHolding(
        epoch,
        previous_epoch,
        dict(zip(queues[:assigned], epochs[:assigned], strict=True)),
        dict(zip(queues[assigned:], epochs[assigned:], strict=True)),
    )
