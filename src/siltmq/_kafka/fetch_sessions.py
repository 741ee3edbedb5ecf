"""Fetch sessions (KIP-227): a consumer names only the partitions that changed, and so do we.

A session belongs to its user: to any other, it does not exist.
"""

import asyncio
import random
from collections import OrderedDict
from dataclasses import dataclass, field

from siltmq._broker.access.caller import Caller
from siltmq._errors import ErrorCode, MalformedError, RefusedError
from siltmq._kafka.fair_shares import FairShares
from siltmq._kernels.fetch_wire import Request
from siltmq._kernels.reads import Reads

NO_SESSION = 0
_NEW_EPOCH = 0
_FINAL_EPOCH = -1
_MAX_INT32 = 2**31 - 1
# A session in use is not evicted for a newcomer, or all would take turns and none would gain.
_EVICTABLE_AFTER_S = 120
_MAX_MEMORY_BYTES = 256 << 20


@dataclass(slots=True)
class _Session:
    tenant: str
    user: str | None
    has_topic_ids: bool
    reads: Reads = field(default_factory=Reads)
    next_epoch: int = 1
    used_at_s: float = 0
    memory_bytes: int = 0


class FetchSessions:
    def __init__(self, slots: int, rng: random.Random) -> None:
        self._slots = slots
        self._rng = rng
        self._now_s = asyncio.get_running_loop().time
        self._sessions: OrderedDict[int, _Session] = OrderedDict()
        self._seats, self._memory = FairShares(), FairShares()

    def resolve(self, request: Request, caller: Caller) -> tuple[int, Reads]:
        """The session id to reply with, and all the partitions that the request stands for."""
        session_id, epoch = request.session_id, request.session_epoch
        known = self._sessions.get(session_id)
        if known and (known.user != caller.user or known.tenant != caller.tenant):
            known = None
        if epoch in (_NEW_EPOCH, _FINAL_EPOCH):
            if known:
                self._remove(session_id)
            session = _Session(caller.tenant, caller.user, request.has_topic_ids)
            request.apply_to(session.reads)
            if epoch == _NEW_EPOCH and self._keep(session_id := self._unused_id(), session):
                return session_id, session.reads
            return NO_SESSION, session.reads

        if code := _objection(request, known):
            request.apply_to(Reads())  # a malformed request still closes its connection
            raise RefusedError(code)
        return self._resume(session_id, request)

    def _resume(self, session_id: int, request: Request) -> tuple[int, Reads]:
        session = self._sessions[session_id]
        reads = session.reads
        try:
            request.apply_to(reads)
        except MalformedError:
            self._remove(session_id)  # it is half changed
            raise
        session.next_epoch = session.next_epoch % _MAX_INT32 + 1
        if not reads:
            self._remove(session_id)
            return NO_SESSION, reads
        if reads.memory_bytes == session.memory_bytes:
            session.used_at_s = self._now_s()
            self._sessions.move_to_end(session_id)
            return session_id, reads
        self._remove(session_id)
        if not self._keep(session_id, session):
            raise RefusedError(ErrorCode.FETCH_SESSION_ID_NOT_FOUND)
        return session_id, reads

    def _keep(self, session_id: int, session: _Session) -> bool:
        session.used_at_s = self._now_s()
        session.memory_bytes = session.reads.memory_bytes
        while (
            len(self._sessions) >= self._slots
            or self._memory.total + session.memory_bytes > _MAX_MEMORY_BYTES
        ):
            if (evicted_id := self._making_way_for(session)) is None:
                return False
            self._remove(evicted_id)
        self._sessions[session_id] = session
        self._seats.add(session.tenant, 1)
        self._memory.add(session.tenant, session.memory_bytes)
        return True

    def _making_way_for(self, session: _Session) -> int | None:
        """One that is idle, or else one of a tenant that has more than its share."""
        oldest_id, oldest = next(iter(self._sessions.items()), (None, session))
        if session.used_at_s - oldest.used_at_s >= _EVICTABLE_AFTER_S:
            return oldest_id
        if len(self._sessions) >= self._slots:
            hog = self._seats.hog(session.tenant, 1)
        else:
            hog = self._memory.hog(session.tenant, session.memory_bytes)
        return next(n for n, each in self._sessions.items() if each.tenant == hog) if hog else None

    def _remove(self, session_id: int) -> None:
        if session := self._sessions.pop(session_id, None):
            self._seats.add(session.tenant, -1)
            self._memory.add(session.tenant, -session.memory_bytes)

    def _unused_id(self) -> int:
        while (session_id := self._rng.randint(1, _MAX_INT32)) in self._sessions:
            pass
        return session_id


def _objection(request: Request, session: _Session | None) -> ErrorCode:
    if session is None:
        return ErrorCode.FETCH_SESSION_ID_NOT_FOUND
    if request.session_epoch != session.next_epoch:
        return ErrorCode.INVALID_FETCH_SESSION_EPOCH
    if request.has_topic_ids != session.has_topic_ids:
        return ErrorCode.FETCH_SESSION_TOPIC_ID_ERROR
    return ErrorCode.NONE
