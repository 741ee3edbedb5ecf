"""Answers the node that takes a backup. It lends to one at a time, and only while that is alive."""

import asyncio
import logging
from typing import Any

from siltmq._broker.backup.lending import Lending
from siltmq._broker.leaders import Method
from siltmq._broker.parts import Parts
from siltmq._cluster.local_shards import LocalShards
from siltmq._errors import ErrorCode, RefusedError
from siltmq._loop.polling import until

log = logging.getLogger(__name__)

LEASE_S = 30.0
_WATCH_S = 1.0
# A client that has just left may not have been missed yet.
_TURN_S = 0.5
_POLL_S = 0.02


class Lender:
    def __init__(self, parts: Parts, shards: LocalShards) -> None:
        self._parts = parts
        self._shards = shards
        self._now_s = asyncio.get_running_loop().time
        self._lending: Lending | None = None
        self._watcher: asyncio.Task[None] | None = None
        self._is_wanted_back = asyncio.Event()
        self._heard_s = 0.0
        self._is_closed = False
        methods: dict[str, Method] = {
            "begin": self._begin,
            "prepare": self._prepare,
            "cut": self._on_lending(Lending.cut),
            "resume": self._on_lending(Lending.resume),
            "list": self._on_lending(Lending.list_files),
            "read": self._on_lending(Lending.read),
            "give back": self._on_lending(Lending.give_back),
            "renew": self._renew,
            "end": self._end,
        }
        for name, method in methods.items():
            parts.leaders.serve(f"backup {name}", method)

    @property
    def is_lending(self) -> bool:
        return self._watcher is not None

    async def close(self) -> None:
        self._is_closed = True
        if self._lending:
            await self._end(self._lending.backup_id)

    async def _begin(self, backup_id: str) -> list[int]:
        lending = await self._open(backup_id)
        try:
            self._parts.catalog_writer()  # only then has it applied all that is committed
        except RefusedError:
            message = "the catalog has no leader"
            raise RefusedError(ErrorCode.NOT_LEADER_OR_FOLLOWER, message) from None
        return await lending.cut_catalog()

    async def _prepare(self, backup_id: str, shard_ids: list[int]) -> None:
        await (await self._open(backup_id)).prepare(shard_ids)

    async def _renew(self, backup_id: str) -> None:
        self._find(backup_id)

    async def _end(self, backup_id: str) -> None:
        if self._watcher and self._lending and self._lending.backup_id == backup_id:
            self._is_wanted_back.set()
            await asyncio.wait([self._watcher])

    def _on_lending(self, method: Method) -> Method:
        async def answer(backup_id: str, *arguments: object) -> Any:
            return await method(self._find(backup_id), *arguments)

        return answer

    async def _open(self, backup_id: str) -> Lending:
        if self._lending is None or self._lending.backup_id != backup_id:
            await until(lambda: not self.is_lending, _TURN_S, _POLL_S)
            if self._is_closed:
                raise RefusedError(ErrorCode.NOT_LEADER_OR_FOLLOWER, "a node is stopping")
            if self.is_lending:
                raise RefusedError(ErrorCode.POLICY_VIOLATION, "another backup is under way")
            self._lending = Lending(backup_id, self._parts.catalog, self._shards)
            self._is_wanted_back.clear()
            self._watcher = asyncio.create_task(self._watch(self._lending))
        return self._find(backup_id)

    def _find(self, backup_id: str) -> Lending:
        if self._lending is None or self._lending.backup_id != backup_id:
            raise RefusedError(ErrorCode.REQUEST_TIMED_OUT, "a node has restarted meanwhile")
        self._lending.require_alive()
        self._heard_s = self._now_s()
        return self._lending

    async def _watch(self, lending: Lending) -> None:
        try:
            while not (why := lending.failure or await self._cause_to_end(lending)):
                pass
            await lending.end(why)
        finally:
            self._watcher = None

    async def _cause_to_end(self, lending: Lending) -> str | None:
        try:
            async with asyncio.timeout(_WATCH_S):
                await self._is_wanted_back.wait()
            return "a node is stopping" if self._is_closed else "it has ended"
        except TimeoutError:
            if self._now_s() - self._heard_s > LEASE_S:
                why = f"a node heard nothing of it for {LEASE_S:g} s"
            elif lending.fills_a_disk:
                why = "a disk is full, and needs the room of files that were kept for it"
            else:
                return None
        log.warning("Giving up a backup: %s", why)
        return why
