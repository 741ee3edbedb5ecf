"""The durable form of a share group. docs/disk-format.md has the layouts.

Neither assignments nor members' epochs are stored: no partition is any member's alone, so a new
coordinator just assigns them again.
"""

import json
import struct
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from siltmq._broker.groups.assigned.member import Member, Profile, Subscription
from siltmq._broker.groups.store import GroupStore, RecordKind, member_name, split_member_name
from siltmq._broker.journal import Record
from siltmq._loop.steps import Steps

_SUMMARY = struct.Struct(">qi")


class ShareSummary(NamedTuple):
    """All that is left of a group without members."""

    incarnation: int
    """Tells it from a deleted group of the same name."""
    epoch: int = 1


def summary_record(group_id: str, summary: ShareSummary) -> Record:
    return RecordKind.SHARE_GROUP.key(group_id), _SUMMARY.pack(*summary)


def decode_summary(value: bytes) -> ShareSummary:
    return ShareSummary(*_SUMMARY.unpack(value))


def member_record(group_id: str, member: Member) -> Record:
    profile = member.profile
    fields = profile.rack_id, profile.client_id, profile.client_host, [*profile.subscription.names]
    value = json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode()
    return RecordKind.SHARE_MEMBER.key(member_name(group_id, member.id)), value


def removal_record(group_id: str, member_id: str) -> Record:
    return RecordKind.SHARE_MEMBER.key(member_name(group_id, member_id)), None


def load_members(store: GroupStore) -> Steps[Mapping[str, list[Member]]]:
    """By group."""
    members = defaultdict(list)
    for name, value in dict(store.stored(RecordKind.SHARE_MEMBER)).items():
        group_id, member_id = split_member_name(name)
        rack_id, client_id, host, names = json.loads(value)
        profile = Profile(
            None, rack_id, client_id, host, subscription=Subscription(frozenset(names))
        )
        members[group_id].append(Member(member_id, profile))
        yield 20 + len(value) // 64
    return members
