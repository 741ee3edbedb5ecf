"""The entry point for everything about groups that pull."""

from contextlib import suppress
from random import Random

from siltmq._broker.access.names import strip
from siltmq._broker.leaders import serve_as_coordinator
from siltmq._broker.parts import Parts
from siltmq._broker.pulling.asking import ask_coordinator
from siltmq._broker.pulling.locks import Locks
from siltmq._broker.pulling.members import Members
from siltmq._broker.pulling.positions import Positions
from siltmq._broker.pulling.retrying import Retries
from siltmq._broker.pulling.roll import Roll
from siltmq._clock import Clock
from siltmq._config import Settings
from siltmq._errors import ErrorCode, RefusedError


class Pulling:
    """All calls raise RefusedError."""

    def __init__(self, settings: Settings, parts: Parts, clock: Clock, rng: Random) -> None:
        self.members = Members(settings, parts.leaders, parts.topics.ceilings, rng)
        self.positions = Positions(parts)
        self.locks = Locks(parts, self.positions)
        self.retries = Retries(parts, clock)
        self._roll = Roll(parts)
        self._leaders = parts.leaders
        self._groups = parts.groups
        serve_as_coordinator(parts.leaders, "delete pulling group", self._delete_here)

    async def close(self) -> None:
        await self.positions.close()
        await self.members.close()
        await self._roll.close()

    async def leave(self, group: str, client_id: str) -> None:
        """On every node. The others hear of it once its last offsets are there for them."""
        with suppress(RefusedError):
            await self.positions.flush(group)
        await self.members.dismiss(group, client_id)

    async def delete(self, group: str) -> None:
        """With its offsets, unless it has members or is a work queue. It need not exist."""
        with suppress(RefusedError):
            await self.positions.flush(group)
        await self.members.settle()
        await ask_coordinator(self._leaders, "delete pulling group", group)

    async def _delete_here(self, group: str) -> None:
        await self._roll.complete()
        if self._groups.is_share(group):
            why = f"{strip(group)!r} is a work queue"
            raise RefusedError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL, why)
        code = (await self._groups.membership.delete([group]))[group]
        if code == ErrorCode.NON_EMPTY_GROUP:
            raise RefusedError(code, f"group {strip(group)!r} has members; stop them first")
        if code not in (ErrorCode.NONE, ErrorCode.GROUP_ID_NOT_FOUND):
            raise RefusedError(code)
