"""Takes backups for administrators, from any node."""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Literal

from siltmq._broker.access.caller import Caller
from siltmq._broker.backup.archive import Archive
from siltmq._broker.backup.cut import Cut
from siltmq._broker.backup.lender import Lender
from siltmq._broker.leaders import PATIENCE_S
from siltmq._broker.parts import Parts
from siltmq._cluster.local_shards import LocalShards
from siltmq._errors import ErrorCode, RefusedError

log = logging.getLogger(__name__)

DEFAULT_BYTES_PER_S = 100_000_000
ACTION = "take a backup"
_RETRY_S = 0.5
_PASSING = ErrorCode.NOT_LEADER_OR_FOLLOWER, ErrorCode.REQUEST_TIMED_OUT


@dataclass(frozen=True)
class BackupProgress:
    id: str
    state: Literal["running", "done", "failed"]
    created_ms: int
    size_bytes: int
    sent_bytes: int
    error: str | None


class Backups:
    def __init__(self, parts: Parts, shards: LocalShards) -> None:
        self.lender = Lender(parts, shards)
        self._leaders = parts.leaders
        self._shards = shards
        self._latest: Archive | None = None
        self._error: str | None = None

    async def close(self) -> None:
        await self.lender.close()

    def latest(self, caller: Caller) -> BackupProgress | None:
        """Of those that this node has sent since it started."""
        caller.require_admin(ACTION)
        if (archive := self._latest) is None:
            return None
        is_done = archive.sent_bytes == archive.size_bytes
        return BackupProgress(
            archive.description.id,
            "done" if is_done else "failed" if self._error else "running",
            archive.description.created_ms,
            archive.size_bytes,
            archive.sent_bytes,
            None if is_done else self._error,
        )

    @asynccontextmanager
    async def take(
        self, caller: Caller, bytes_per_s: int = DEFAULT_BYTES_PER_S
    ) -> AsyncIterator[Archive]:
        """The archive can be read until the block ends. Raises RefusedError."""
        caller.require_admin(ACTION)
        async with AsyncExitStack() as stack:
            with caller.act("begin backup"):
                cut = await self._cut(stack)
            now_ms = self._shards.environment.clock()
            archive = Archive(cut, self._shards.cluster_id, now_ms, bytes_per_s)
            self._latest, self._error = archive, None
            log.info("Sending backup %s of %d bytes", cut.backup_id, archive.size_bytes)
            failure: Exception = RefusedError(ErrorCode.REQUEST_TIMED_OUT, "it was broken off")
            try:
                yield archive
            except Exception as error:
                failure = error
                raise
            finally:
                self._note_end(caller, archive, failure)

    async def _cut(self, stack: AsyncExitStack) -> Cut:
        """It tries for as long as a failover takes."""
        now_s = asyncio.get_running_loop().time
        deadline_s = now_s() + PATIENCE_S
        while True:
            cut = Cut(self._leaders, secrets.token_hex(8))
            try:
                async with AsyncExitStack() as attempt:
                    await attempt.enter_async_context(cut.held())
                    await cut.take()
                    stack.push_async_exit(attempt.pop_all())
                    return cut
            except RefusedError as refusal:
                if refusal.code not in _PASSING or now_s() > deadline_s:
                    raise RefusedError(refusal.code, f"cannot take a backup: {refusal}") from None
            await asyncio.sleep(_RETRY_S)

    def _note_end(self, caller: Caller, archive: Archive, failure: Exception) -> None:
        backup_id, is_done = archive.description.id, archive.sent_bytes == archive.size_bytes
        error = None if is_done else failure
        caller.record("finish backup", backup_id, error, sent_bytes=archive.sent_bytes)
        if error:
            log.warning("Backup %s has failed: %s", backup_id, error)
            self._error = str(error) if archive is self._latest else self._error
