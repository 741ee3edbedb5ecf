"""Deletes the groups of a tenant that has gone, whose members' sessions may not have ended."""

from collections.abc import Callable

from siltmq._broker.groups.registry import Registry
from siltmq._broker.groups.store import GroupStore, RecordKind, durable, split_member_name
from siltmq._broker.journal import Record
from siltmq._errors import ErrorCode, RefusedError
from siltmq._loop.turns import Turns

_MEMBER_KINDS = RecordKind.CONSUMER_PROFILE, RecordKind.CONSUMER_HOLDING, RecordKind.SHARE_MEMBER


async def discard_groups(
    groups: Registry, store: GroupStore, is_doomed: Callable[[str], bool]
) -> None:
    turns, writes = Turns(), []
    members: dict[str, list[Record]] = {}
    for kind in _MEMBER_KINDS:
        for name in list(store.stored(kind)):
            if is_doomed(group_id := split_member_name(name)[0]):
                members.setdefault(group_id, []).append((kind.key(name), None))
            await turns.step()
    for group_id in groups.ids():
        if not groups.is_open:
            raise RefusedError(ErrorCode.NOT_COORDINATOR)
        if is_doomed(group_id) and group_id in groups:
            if group_id in members:
                writes.append(store.save(members[group_id]))
            writes.append(groups.evict(group_id))
        await turns.step()
    await durable(*writes)
