"""One question about many partitions, as one call to each node that leads some of them."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from siltmq._broker.leaders import PATIENCE_S, Leaders, no_leader
from siltmq._errors import ErrorCode, RefusedError

_ITEMS_PER_CALL = 2000
_RETRY_S = 0.05

Answering = Callable[..., Awaitable[Sequence[Any]]]
"""Takes the items and the other arguments. Gives for each item a result or a RefusedError."""


def serve_spread(leaders: Leaders, name: str, method: Answering) -> None:
    async def answer(*arguments: object) -> list[tuple[int, Any]]:
        return [
            (each.code, str(each)) if isinstance(each, RefusedError) else (0, each)
            for each in await method(*arguments)
        ]

    leaders.serve(name, answer)


async def spread(
    leaders: Leaders,
    name: str,
    items: Sequence[tuple[int, object]],
    *arguments: object,
    patience_s: float = PATIENCE_S,
) -> list[Any]:
    """Each item comes after its shard's id. One that finds no leader is tried for `patience_s`."""
    outcomes: list[Any] = [None] * len(items)

    async def ask(node: int, indexes: list[int]) -> None:
        for first in range(0, len(indexes), _ITEMS_PER_CALL):
            page = indexes[first : first + _ITEMS_PER_CALL]
            try:
                if node < 0:
                    raise no_leader()
                answers = await leaders.call(node, name, [items[i][1] for i in page], *arguments)
            except RefusedError as refusal:
                answers = [(refusal.code, str(refusal))] * len(page)
            for index, (code, result) in zip(page, answers, strict=True):
                outcomes[index] = RefusedError(ErrorCode(code), result) if code else result

    now_s = asyncio.get_running_loop().time
    deadline_s, left = now_s() + patience_s, list(range(len(items)))
    while True:
        by_node = defaultdict(list)
        for index in left:
            by_node[leaders.node_of(items[index][0])].append(index)
        await asyncio.gather(*(ask(*each) for each in by_node.items()))
        left = [index for index in left if _was_not_done(outcomes[index])]
        if not left or now_s() >= deadline_s:
            return outcomes
        await asyncio.sleep(_RETRY_S)


def all_of(outcomes: list[Any]) -> list[Any]:
    """Raises the first refusal."""
    for outcome in outcomes:
        if isinstance(outcome, RefusedError):
            raise outcome
    return outcomes


def _was_not_done(outcome: object) -> bool:
    return isinstance(outcome, RefusedError) and outcome.code == ErrorCode.NOT_LEADER_OR_FOLLOWER
