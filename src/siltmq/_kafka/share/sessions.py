"""Share sessions: the partitions that one member of a share group reads from this node.

A session ends when its client closes it or disconnects. What the member still holds is then given
back at once, so that nobody has to wait for its leases to run out. A session and its leases belong
to their user, since a member's id is no secret.
"""

import asyncio
import logging
from collections.abc import Iterable
from uuid import UUID

from siltmq._broker.access.names import strip
from siltmq._broker.core import BrokerCore
from siltmq._broker.groups.limits import MAX_ID_BYTES
from siltmq._broker.groups.offsets.position import TopicPartition
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kafka.api import Context
from siltmq._kafka.fair_shares import FairShares

log = logging.getLogger(__name__)

OPENING, CLOSING = 0, -1
MAX_SESSION_PARTITIONS = 100_000
MAX_PARTITIONS = 1_000_000
"""Of all sessions together."""
_MAX_MEMBER_ID_CHARACTERS = 36
_CLIENT_ID_CHARACTERS = 64
_MAX_INT32 = 2**31 - 1

PartitionId = tuple[UUID, int]
_Key = tuple[str, str, str | None]
"""The group, the member and the user."""


class Session:
    def __init__(self, key: _Key, connection: Context) -> None:
        self.key = key
        self.group_id, member_id, user = key
        self.tenant = connection.caller.tenant
        name = f"{connection.client_id[:_CLIENT_ID_CHARACTERS]}-{member_id}"
        self.holder = name if user is None else f"{user!r} as {name}"
        """Whose the leases are. Traces show it, and a member id alone would tell nobody much."""
        self.connection = connection
        self.next_epoch = 1
        self.wanted: dict[PartitionId, None] = {}
        self.served: set[TopicPartition] = set()
        """Where the member may hold leases, even if it no longer wants the partition."""
        self.unswept: set[TopicPartition] = set()
        """Where it may still have leases from before a restart, or from another leader."""
        self.last_reply_bytes = 0
        self.ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.woken: asyncio.Future[None] | None = None
        """While a fetch waits."""
        self.found: dict[TopicPartition, PartitionId] = {}
        """With `missing`, what `wanted` came to with the topics and the rules of `found_at`."""
        self.missing: dict[PartitionId, RefusedError] = {}
        self.found_at: tuple[int, int] | None = None
        self.turn = 0
        """The place in `found` at which the next fetch starts."""


class ShareSessions:
    def __init__(self, broker: BrokerCore) -> None:
        self._broker = broker
        self._sessions: dict[_Key, Session] = {}
        self._by_connection: dict[Context, set[Session]] = {}
        self._seats, self._partitions = FairShares(), FairShares()
        self._releases: set[asyncio.Task[None]] = set()

    def __len__(self) -> int:
        return len(self._sessions)

    def open(self, group_id: str | None, member_id: str | None, connection: Context) -> Session:
        """It replaces the member's last one, whose leases stay."""
        key = _key(group_id, member_id, connection)
        session = Session(key, connection)
        is_full = len(self) >= self._broker.settings.group_share_max_share_sessions
        if earlier := self._sessions.get(key):
            self._remove(earlier)
            session.holder = earlier.holder
            session.served, earlier.served = earlier.served, set()
        elif is_full and not self._evict(self._seats.hog(session.tenant, 1)):
            message = "this node has group.share.max.share.sessions sessions"
            raise RefusedError(ErrorCode.SHARE_SESSION_LIMIT_REACHED, message)
        self._seats.add(session.tenant, 1)
        self._sessions[key] = session
        self._attach(session, connection)
        return session

    def resume(
        self, group_id: str | None, member_id: str | None, epoch: int, connection: Context
    ) -> Session:
        key = _key(group_id, member_id, connection)
        if epoch == OPENING:
            message = "only a ShareFetch can open a session"
            raise RefusedError(ErrorCode.INVALID_SHARE_SESSION_EPOCH, message)
        if (session := self._sessions.get(key)) is None:
            message = "the member has no session on this node"
            raise RefusedError(ErrorCode.SHARE_SESSION_NOT_FOUND, message)
        if epoch not in (CLOSING, session.next_epoch):
            message = f"the session's next epoch is {session.next_epoch}, not {epoch}"
            raise RefusedError(ErrorCode.INVALID_SHARE_SESSION_EPOCH, message)
        session.next_epoch = session.next_epoch % _MAX_INT32 + 1
        if connection is not session.connection:
            self._detach(session)
            self._attach(session, connection)
        return session

    def update(
        self, session: Session, added: Iterable[PartitionId], forgotten: Iterable[PartitionId]
    ) -> None:
        """A session that grows too large ends."""
        wanted, before = session.wanted, len(session.wanted)
        wanted.update(dict.fromkeys(added))
        largest = len(wanted)
        for partition in forgotten:
            wanted.pop(partition, None)
        self._partitions.add(session.tenant, len(wanted) - before)
        if not before == largest == len(wanted):
            session.found_at = None
        if len(wanted) > MAX_SESSION_PARTITIONS or not self._make_room(session.tenant):
            self.abandon(session)
            raise RefusedError(
                ErrorCode.SHARE_SESSION_LIMIT_REACHED,
                f"a session has at most {MAX_SESSION_PARTITIONS:,} partitions,"
                f" and all of a node's sessions {MAX_PARTITIONS:,}",
            )

    async def close(self, session: Session) -> None:
        """It may be called again, for what the member was given meanwhile."""
        self._remove(session)
        served, session.served = session.served, set()
        successor = self._sessions.get(session.key)
        if successor and successor.holder == session.holder:
            successor.served |= served
        elif served:
            await self.release(session, served)

    async def release(self, session: Session, partitions: Iterable[TopicPartition]) -> None:
        try:
            await self._broker.work.release_all(session.group_id, session.holder, [*partitions])
        except RefusedError as refusal:  # the leases run out instead
            log.debug("leases of %r were not released: %s", session.holder, refusal)

    def abandon(self, session: Session) -> None:
        self._remove(session)
        release = asyncio.create_task(self.close(session))
        self._releases.add(release)
        release.add_done_callback(self._releases.discard)

    def disconnect(self, connection: Context) -> None:
        for session in list(self._by_connection.get(connection, ())):
            self.abandon(session)

    def wake_readers(self) -> None:
        """Every fetch that waits looks at its rights again."""
        for session in self._sessions.values():
            if session.woken and not session.woken.done():
                session.woken.set_result(None)

    async def finish_releases(self) -> None:
        await asyncio.gather(*self._releases, return_exceptions=True)

    def _make_room(self, tenant: str) -> bool:
        while self._partitions.total > MAX_PARTITIONS:
            if not self._evict(self._partitions.hog(tenant)):
                return False
        return True

    def _evict(self, tenant: str | None) -> bool:
        """Its newest session, so that those which have worked for long go on."""
        if tenant is not None:
            self.abandon(next(s for s in reversed(self._sessions.values()) if s.tenant == tenant))
        return tenant is not None

    def _remove(self, session: Session) -> None:
        if not session.ended.done():
            session.ended.set_result(None)
            del self._sessions[session.key]
            self._detach(session)
            self._seats.add(session.tenant, -1)
            self._partitions.add(session.tenant, -len(session.wanted))

    def _attach(self, session: Session, connection: Context) -> None:
        session.connection = connection
        self._by_connection.setdefault(connection, set()).add(session)

    def _detach(self, session: Session) -> None:
        siblings = self._by_connection[session.connection]
        siblings.remove(session)
        if not siblings:
            del self._by_connection[session.connection]


def _key(group_id: str | None, member_id: str | None, connection: Context) -> _Key:
    if group_id is None or len(strip(group_id).encode()) > MAX_ID_BYTES:
        message = f"a group id of at most {MAX_ID_BYTES} bytes is needed"
        raise RefusedError(ErrorCode.INVALID_REQUEST, message)
    if not member_id or len(member_id) > _MAX_MEMBER_ID_CHARACTERS:
        message = f"a member id has 1 to {_MAX_MEMBER_ID_CHARACTERS} characters"
        raise RefusedError(ErrorCode.INVALID_REQUEST, message)
    return group_id, member_id, connection.caller.user
