"""A log position that only rises, and the callbacks that wait for it."""

import asyncio
from collections import deque
from collections.abc import Callable

from siltmq._errors import ErrorCode, RefusedError

Callback = Callable[[bool], None]
"""Told whether the position was reached. If not, the shard has failed or given up on it.

It may run in the middle of a write, so it must not append; it can resolve a future.
"""


class Milestone:
    """Callbacks run in the order in which they were added."""

    def __init__(self, position: int, refusal: Callable[[], RefusedError] | None = None) -> None:
        self.position = position
        self._refusal = refusal or shard_failed
        self._waiting: deque[tuple[int, Callback]] = deque()
        self._failed = False

    def when(self, position: int, callback: Callback) -> None:
        if position <= self.position or self._failed:
            callback(position <= self.position)
        else:
            self._waiting.append((position, callback))

    async def reach(self, position: int) -> None:
        reached: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self.when(position, lambda ok: None if reached.done() else reached.set_result(ok))
        if not await reached:
            raise self._refusal()

    def advance(self, position: int) -> None:
        self.position = position
        while self._waiting and self._waiting[0][0] <= self.position:
            self._waiting.popleft()[1](True)

    def fail(self) -> None:
        self._failed = True
        self.give_up()

    def give_up(self) -> None:
        """Fail those who wait now, though the position may yet be reached."""
        while self._waiting:
            self._waiting.popleft()[1](False)


def shard_failed() -> RefusedError:
    return RefusedError(
        ErrorCode.KAFKA_STORAGE_ERROR, "the storage takes no writes; the broker's log says why"
    )


def shard_closed() -> RefusedError:
    """For a read that was under way when a replica was moved, cut back or rebuilt."""
    return RefusedError(ErrorCode.NOT_LEADER_OR_FOLLOWER, "the shard has been closed here")
