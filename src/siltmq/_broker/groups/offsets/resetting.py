"""Moves a group of any kind to a time, an offset, the start or the end."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

from siltmq._broker.access.names import strip
from siltmq._broker.groups import Identity, Position
from siltmq._broker.groups.offsets.bookmarks import (
    SHARE,
    Bookmark,
    Bookmarks,
    Scope,
)
from siltmq._broker.leaders import deferring_to_next_coordinator
from siltmq._broker.parts import Parts
from siltmq._cluster.local_shards import COORDINATOR_SHARD
from siltmq._errors import ErrorCode, RefusedError
from siltmq._figures import counted

NewKind = Literal["consumer", "share"]


class Target(NamedTuple):
    kind: Literal["start", "end", "offset", "time"]
    number: int = 0
    """The offset, or milliseconds since 1970."""

    def offset_in(self, bookmark: Bookmark) -> int:
        match self.kind:
            case "start":
                return bookmark.start_offset
            case "end":
                return bookmark.end_offset
            case "offset":
                return min(max(self.number, bookmark.start_offset), bookmark.end_offset)
            case "time":
                return bookmark.time_offset


class OffsetMove(NamedTuple):
    topic: str
    partition: int
    old_offset: int | None
    new_offset: int


class Reset(NamedTuple):
    type: str
    members: int
    moves: list[OffsetMove]


class Resetter:
    def __init__(self, parts: Parts, bookmarks: Bookmarks) -> None:
        self._leaders = leaders = parts.leaders
        self._groups = parts.groups
        self._transactions = parts.transactions
        self._work = parts.work
        self._bookmarks = bookmarks
        leaders.serve("reset offsets", self._commit)

    async def reset(
        self,
        group_id: str,
        scope: Scope,
        target: Target,
        *,
        is_dry_run: bool = False,
        create_as: NewKind | None = None,
    ) -> Reset:
        """Raises RefusedError. A dry run may have members; a missing group needs `create_as`."""
        time_ms = target.number if target.kind == "time" else None
        standing = await self._bookmarks.of(group_id, scope, time_ms)
        kind = standing.type or create_as
        if kind is None:
            why = (
                f"group {strip(group_id)!r} does not exist; to create it, give consumer or share"
                " as --create-as, or over HTTP as create_as"
            )
            raise RefusedError(ErrorCode.GROUP_ID_NOT_FOUND, why)
        if create_as and (kind == SHARE) != (create_as == SHARE):
            why = f"group {strip(group_id)!r} exists, and is a {kind} group"
            raise RefusedError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL, why)
        if not standing.bookmarks:
            why = f"group {strip(group_id)!r} has no offsets; name a topic"
            raise RefusedError(ErrorCode.INVALID_REQUEST, why)
        moves = [
            OffsetMove(each.topic, each.partition, each.offset, target.offset_in(each))
            for each in standing.bookmarks
        ]
        if not is_dry_run:
            _check_empty(group_id, standing.members)
            if kind == SHARE:
                await self._reset_share(group_id, moves)
            else:
                offsets = [(move.topic, move.partition, move.new_offset) for move in moves]
                await self._leaders.ask(COORDINATOR_SHARD, "reset offsets", group_id, offsets)
        return Reset(kind, standing.members, moves)

    async def _reset_share(self, group_id: str, moves: Sequence[OffsetMove]) -> None:
        by_topic: dict[str, dict[int, int]] = defaultdict(dict)
        for move in moves:
            by_topic[move.topic][move.partition] = move.new_offset
        for done, (topic, offsets) in enumerate(by_topic.items()):
            try:
                await self._work.reset(group_id, topic, offsets)
            except RefusedError as refusal:
                note = f" (at {strip(topic)}; the topics before it by name are reset)"
                raise RefusedError(refusal.code, f"{refusal}{note if done else ''}") from None

    async def _commit(self, group_id: str, offsets: Sequence[tuple[str, int, int]]) -> None:
        """All in one record batch, and with no member able to join between check and write."""
        with deferring_to_next_coordinator():
            group = self._groups.find(group_id)
        _check_empty(group_id, len(group.members) if group else 0)
        _check_empty(group_id, self._groups.count_pulling(group_id))
        if self._transactions.unstable_queues(group_id):
            why = f"an open transaction has offsets of {strip(group_id)!r}"
            raise RefusedError(
                ErrorCode.UNSTABLE_OFFSET_COMMIT, f"{why}, which could undo the reset"
            )
        positions = {(topic, index): Position(offset) for topic, index, offset in offsets}
        if refused := await self._groups.offsets.commit(group_id, Identity(), -1, positions):
            (topic, index), code = next(iter(refused.items()))
            raise RefusedError(
                code, f"the offset in {strip(topic)}, partition {index}: {code.name}"
            )


def _check_empty(group_id: str, members: int) -> None:
    if members:
        why = f"group {strip(group_id)!r} has {counted(members, 'member')}, who would undo a reset"
        raise RefusedError(ErrorCode.NON_EMPTY_GROUP, f"{why}; stop them first")
