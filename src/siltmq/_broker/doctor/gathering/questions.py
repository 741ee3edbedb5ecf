"""How the doctor asks other nodes, and which answers never came."""

import asyncio
from typing import Any, TypeVar

from siltmq._broker.doctor.evidence import revive
from siltmq._broker.leaders import call_each
from siltmq._broker.parts import Parts
from siltmq._errors import DamageError, RefusedError

T = TypeVar("T")

METHOD = "doctor"
"""The one that `BrokerCore` serves. Its first argument names the question."""
_TIMEOUT_S = 5.0
_PATIENCE_S = 1.0


class Questions:
    """Those of one examination."""

    def __init__(self, parts: Parts) -> None:
        self.silent_nodes = {node.id for node in parts.nodes.down()}
        self._nodes = parts.nodes
        self._leaders = parts.leaders

    async def of_nodes(self, kind: object, *question: object) -> dict[int, Any]:
        """A node that has failed to answer is not waited for again."""
        asked = sorted({n.id for n in self._nodes.alive()} - self.silent_nodes)
        answers = await call_each(self._leaders, asked, METHOD, *question, timeout_s=_TIMEOUT_S)
        self.silent_nodes.update(set(asked) - answers.keys())
        return {node: revive(kind, told) for node, told in answers.items()}

    async def of_leader(
        self, shard_id: int, kind: type[T], *question: object, timeout_s: float = _TIMEOUT_S
    ) -> T | None:
        """None if it can't say. The node's own problems tell why."""
        try:
            async with asyncio.timeout(timeout_s):
                told = await self._leaders.ask(
                    shard_id, METHOD, *question, patience_s=_PATIENCE_S, timeout_s=timeout_s
                )
        except (RefusedError, DamageError, OSError):  # a timeout is the last
            return None
        answer: T | None = revive(kind, told)
        return answer
