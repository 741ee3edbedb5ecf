"""Has work done where a shard is led, so that a feature is written once for one node or many."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Protocol

from siltmq._cluster.local_shards import LocalShards
from siltmq._errors import ErrorCode, RefusedError
from siltmq._storage.shard import Shard

Method = Callable[..., Awaitable[Any]]
"""Its arguments and result are what msgpack carries, and a list may arrive as a tuple."""

PATIENCE_S = 5.0
"""Long enough for a failover."""
TIMEOUT_S = 30.0


class Leaders(Protocol):
    """A method runs only once its node knows every topic that the asker knew.

    Both calls raise RefusedError. After NOT_LEADER_OR_FOLLOWER nothing was done, so a method must
    not give that code once it has written; after REQUEST_TIMED_OUT the outcome is unknown.
    """

    def serve(self, name: str, method: Method) -> None: ...

    def node_of(self, shard_id: int) -> int:
        """Negative if the shard has no leader."""

    async def ask(
        self,
        shard_id: int,
        name: str,
        *arguments: object,
        patience_s: float = PATIENCE_S,
        timeout_s: float = TIMEOUT_S,
    ) -> Any:
        """The shard's leader. It waits `patience_s` for one that will take the call."""

    async def call(
        self, node: int, name: str, *arguments: object, timeout_s: float = TIMEOUT_S
    ) -> Any: ...


class OwnLeaders:
    """On a single node."""

    def __init__(self, node_id: int) -> None:
        self._node_id = node_id
        self._methods: dict[str, Method] = {}

    def serve(self, name: str, method: Method) -> None:
        self._methods[name] = method

    def node_of(self, shard_id: int) -> int:
        return self._node_id

    async def ask(
        self,
        shard_id: int,
        name: str,
        *arguments: object,
        patience_s: float = PATIENCE_S,
        timeout_s: float = TIMEOUT_S,
    ) -> Any:
        return await self._methods[name](*arguments)

    async def call(
        self, node: int, name: str, *arguments: object, timeout_s: float = TIMEOUT_S
    ) -> Any:
        return await self._methods[name](*arguments)


async def call_each(
    leaders: Leaders, nodes: Iterable[int], name: str, *arguments: object, timeout_s: float
) -> dict[int, Any]:
    """All at once. Returns the answers in the order of the nodes, without those that failed."""
    answers = {}

    async def call(node: int) -> None:
        with suppress(RefusedError):
            answers[node] = await leaders.call(node, name, *arguments, timeout_s=timeout_s)

    await asyncio.gather(*map(call, nodes))
    return dict(sorted(answers.items()))


@contextmanager
def deferring_to_next_coordinator() -> Iterator[None]:
    """If this node turns out not to coordinate groups, `Leaders.ask` waits for the one that does.

    So the block must be harmless to repeat.
    """
    try:
        yield
    except RefusedError as refusal:
        if refusal.code != ErrorCode.NOT_COORDINATOR:
            raise
        why = "groups have no coordinator for now"
        raise RefusedError(ErrorCode.NOT_LEADER_OR_FOLLOWER, why) from None


def serve_as_coordinator(leaders: Leaders, name: str, method: Method) -> None:
    """For a method that is harmless to repeat."""

    async def answer(*arguments: object) -> Any:
        with deferring_to_next_coordinator():
            return await method(*arguments)

    leaders.serve(name, answer)


def by_node(leaders: Leaders, shard_ids: Iterable[int]) -> dict[int, list[int]]:
    found = defaultdict(list)
    for shard_id in shard_ids:
        found[leaders.node_of(shard_id)].append(shard_id)
    return found


def led_here(shards: LocalShards, shard_id: int) -> Shard:
    """Raises RefusedError unless this node leads it, and knows all that it has ever committed."""
    shard = shards.get(shard_id)
    if shard is None:
        raise RefusedError(shards.absence, "the partition's shard is offline or elsewhere")
    if not shard.standing.is_established:
        raise no_leader()
    return shard


def no_leader() -> RefusedError:
    return RefusedError(ErrorCode.NOT_LEADER_OR_FOLLOWER, "the partition has no leader for now")
