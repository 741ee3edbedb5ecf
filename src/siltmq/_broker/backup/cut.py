"""Cuts all shards at what is, for all that anybody can tell, one instant.

Each leader notes where its log ends, and from then on tells nobody of what follows. Only when all
have done so does any go on. So whatever a frame in the cut depends on was told before its own
shard was cut, and is in the cut too. Nothing rests on clocks.
"""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple

from siltmq._broker.backup.lender import LEASE_S
from siltmq._broker.backup.lending import MAX_CATALOG_PAUSE_S
from siltmq._broker.leaders import Leaders, by_node
from siltmq._cluster.local_shards import CATALOG_SHARD, INTERNAL_NAMES
from siltmq._errors import ErrorCode, RefusedError
from siltmq._loop.bounded import run_bounded

# Less than a client waits, so that it learns the reason.
_WORK_S = 50.0
_END_S = 5.0


class LentFile(NamedTuple):
    number: int
    name: str
    size_bytes: int


class LentShard(NamedTuple):
    id: int
    node: int
    end: int
    files: list[LentFile]


class Cut:
    """Its methods raise RefusedError."""

    def __init__(self, leaders: Leaders, backup_id: str) -> None:
        self.backup_id = backup_id
        self.shards: list[LentShard] = []
        self.pause_s = 0.0
        self._leaders = leaders
        self._nodes: set[int] = set()

    @asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        """The nodes keep what they have lent for the length of the block."""
        renewing = asyncio.create_task(self._renew())
        try:
            yield
        finally:
            renewing.cancel()
            with suppress(RefusedError):  # its lease ends it
                await self._tell_all("end", _END_S)

    async def take(self) -> None:
        # The catalog comes first, since no topic may get a shard that is left out.
        [first] = self._led([CATALOG_SHARD])
        led = self._led(await self._ask(first, "begin", timeout_s=MAX_CATALOG_PAUSE_S))
        await self._tell("prepare", led)
        await self._tell("cut", led)
        self.pause_s = max((await self._tell_all("resume", MAX_CATALOG_PAUSE_S)).values())
        self.shards = sorted(
            LentShard(shard_id, node, end, list(map(LentFile._make, files)))
            for node, listing in (await self._tell_all("list", _WORK_S)).items()
            for shard_id, end, files in listing
        )

    async def read(self, shard: LentShard, file: LentFile, offset: int, size: int) -> bytes:
        data: bytes = await self._ask(shard.node, "read", shard.id, file.number, offset, size)
        return data

    async def give_back(self, shard: LentShard) -> None:
        with suppress(RefusedError):
            await self._ask(shard.node, "give back", shard.id)

    def _led(self, shard_ids: Iterable[int]) -> dict[int, list[int]]:
        led = by_node(self._leaders, shard_ids)
        if lacking := [shard_id for node in led if node < 0 for shard_id in led[node]]:
            first = lacking[0]
            name = f"the {INTERNAL_NAMES[first]}" if first in INTERNAL_NAMES else f"shard {first}"
            raise RefusedError(ErrorCode.NOT_LEADER_OR_FOLLOWER, f"{name} has no leader")
        self._nodes.update(led)
        return led

    async def _renew(self) -> None:
        while True:
            await asyncio.sleep(LEASE_S / 6)
            with suppress(RefusedError):  # the next read from that node finds out
                await self._tell_all("renew", _END_S)

    async def _tell(self, step: str, led: Mapping[int, list[int]]) -> None:
        async def tell(node: int) -> None:
            await self._ask(node, step, led[node], timeout_s=MAX_CATALOG_PAUSE_S)

        await run_bounded(tell, led, len(led))

    async def _tell_all(self, step: str, timeout_s: float) -> dict[int, Any]:
        answers = {}

        async def tell(node: int) -> None:
            answers[node] = await self._ask(node, step, timeout_s=timeout_s)

        await run_bounded(tell, sorted(self._nodes), len(self._nodes))
        return answers

    async def _ask(
        self, node: int, step: str, *arguments: object, timeout_s: float = _WORK_S
    ) -> Any:
        name, arguments = f"backup {step}", (self.backup_id, *arguments)
        try:
            async with asyncio.timeout(timeout_s):  # a call to this node has none of its own
                return await self._leaders.call(node, name, *arguments, timeout_s=timeout_s)
        except TimeoutError:
            message = f"node {node} gave no answer in {timeout_s:g} s"
            raise RefusedError(ErrorCode.REQUEST_TIMED_OUT, message) from None
