"""Takes and gives up a group's locks on queues, from any node. See `Topic.queue_id`."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from siltmq._broker.groups.limits import check_client_id
from siltmq._broker.leaders import PATIENCE_S, serve_as_coordinator
from siltmq._broker.parts import Parts
from siltmq._broker.pulling.asking import ask_coordinator
from siltmq._broker.pulling.positions import Positions
from siltmq._errors import ErrorCode, RefusedError

# Clients give up on a lock after a second.
_LOCK_PATIENCE_S = 1.0
_RETRY_S = 0.1


class Locks:
    """Both calls raise RefusedError."""

    def __init__(self, parts: Parts, positions: Positions) -> None:
        self._leaders = parts.leaders
        self._groups = parts.groups
        self._positions = positions
        self._now_s = asyncio.get_running_loop().time
        self._unlocking: dict[tuple[str, str], set[asyncio.Event]] = {}
        serve_as_coordinator(parts.leaders, "lock queues", self._lock_here)
        serve_as_coordinator(parts.leaders, "unlock queues", self._unlock_here)

    async def lock(self, group: str, client_id: str, queues: Sequence[int]) -> list[int]:
        """Takes or renews those that no other client holds, and returns them."""
        check_client_id(client_id)
        # A client doesn't wait for its unlocks, and none of them may undo this.
        for earlier in list(self._unlocking.get((group, client_id), ())):
            await earlier.wait()
        arguments = "lock queues", group, client_id, queues
        return list(await ask_coordinator(self._leaders, *arguments, patience_s=_LOCK_PATIENCE_S))

    async def unlock(self, group: str, client_id: str, queues: Sequence[int]) -> None:
        """The next holder finds the offsets that this node was given before."""
        began_s, done = self._now_s(), asyncio.Event()
        (under_way := self._unlocking.setdefault((group, client_id), set())).add(done)
        try:
            with suppress(RefusedError):
                await self._positions.flush(group)
            await self._ask_to_unlock(group, client_id, queues, began_s)
        finally:
            done.set()
            under_way.remove(done)
            if not under_way:
                del self._unlocking[group, client_id]

    async def _ask_to_unlock(
        self, group: str, client_id: str, queues: Sequence[int], began_s: float
    ) -> None:
        """It tells its age, since the client may have locked again through another node."""
        while True:
            arguments = "unlock queues", group, client_id, queues, self._now_s() - began_s
            try:
                await ask_coordinator(self._leaders, *arguments, patience_s=0)
            except RefusedError:
                if self._now_s() >= began_s + PATIENCE_S:
                    raise
                await asyncio.sleep(_RETRY_S)
            else:
                return

    async def _lock_here(self, group: str, client_id: str, queues: Sequence[int]) -> list[int]:
        locks = self._groups.locks
        granted = await locks.lock(group, client_id, queues)
        if granted:  # a coordinator that has been replaced must renew nothing
            await self._groups.confirm()
            if locks is not self._groups.locks:
                raise RefusedError(ErrorCode.NOT_COORDINATOR)
        return granted

    async def _unlock_here(
        self, group: str, client_id: str, queues: Sequence[int], age_s: float
    ) -> None:
        await self._groups.locks.unlock(group, client_id, queues, age_s)
