"""What tenants use, on this node or on all."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from siltmq._broker.access.names import DEFAULT_TENANT
from siltmq._broker.leaders import call_each
from siltmq._broker.limits.account import Account
from siltmq._broker.limits.exchange import Exchange
from siltmq._broker.limits.room import Room
from siltmq._broker.parts import Parts
from siltmq._loop.turns import Turns
from siltmq._storage.options import Environment

LIMITS = "stored_bytes", "pending_timers", "queues", "connections", "groups", "transactional_ids"
"""Those that refuse."""
_METHOD = "tenants usage"
_TIMEOUT_S = 2.0


class Usage(NamedTuple):
    """The first six and the refusals count from a node's start."""

    bytes_in: int = 0
    bytes_out: int = 0
    messages_in: int = 0
    messages_out: int = 0
    produce_throttled_ms: int = 0
    fetch_throttled_ms: int = 0
    stored_bytes: int = 0
    pending_timers: int = 0
    connections: int = 0
    cache_bytes: int = 0
    groups: int = 0
    transactional_ids: int = 0
    queues: int = 0
    """Of the whole cluster, on any node."""
    refusals: Mapping[str, int] = dict.fromkeys(LIMITS, 0)

    def plus(self, other: "Usage") -> "Usage":
        sums = {name: getattr(self, name) + getattr(other, name) for name in self._fields[:-2]}
        refusals = {name: self.refusals[name] + other.refusals[name] for name in LIMITS}
        return self._replace(**sums, refusals=refusals)


class Meter:
    def __init__(
        self,
        accounts: Mapping[str, Account],
        room: Room,
        exchange: Exchange,
        parts: Parts,
        environment: Environment,
    ) -> None:
        self._accounts = accounts
        self._room = room
        self._exchange = exchange
        self._parts = parts
        self._environment = environment
        parts.leaders.serve(_METHOD, self._answer)

    async def here(self, tenant: str | None = None) -> dict[str, Usage]:
        """Of one tenant, or of all."""
        await self._room.count()
        found, turns = {}, Turns()
        for name in sorted(self._accounts) if tenant is None else [tenant]:
            if account := self._accounts.get(name):
                found[name] = self._usage(name, account)
            await turns.step()
        return found

    async def everywhere(self, tenant: str | None = None) -> tuple[dict[str, Usage], bool]:
        """And whether every node that is up has answered."""
        found, others, turns = await self.here(tenant), self._exchange.other_nodes(), Turns()
        answers = await call_each(
            self._parts.leaders, others, _METHOD, tenant, timeout_s=_TIMEOUT_S
        )
        for name, fields in chain.from_iterable(answers.values()):
            if name in found:
                found[name] = found[name].plus(Usage(*fields))
            await turns.step()
        return found, len(answers) == len(others)

    def tenant_ids(self) -> dict[str, str]:
        return {name: account.limits.id for name, account in self._accounts.items()}

    def traffic_of(self, name: str) -> tuple[int, int, int, int]:
        """Messages and bytes in, then out, on this node. Unlike `here`, it costs nothing."""
        if (account := self._accounts.get(name)) is None:
            return 0, 0, 0, 0
        produced, fetched = account.produced, account.fetched
        messages_in = produced.messages
        if name == DEFAULT_TENANT:  # so that nothing is counted twice while it is the only tenant
            messages_in = self._environment.counters.produced_records - self._room.others_messages
        return messages_in, produced.size_bytes, fetched.messages, fetched.size_bytes

    async def _answer(self, tenant: str | None) -> Sequence[object]:
        return [(name, tuple(usage)) for name, usage in (await self.here(tenant)).items()]

    def _usage(self, name: str, account: Account) -> Usage:
        parts, produced, fetched = self._parts, account.produced, account.fetched
        is_default, messages_in = name == DEFAULT_TENANT, self.traffic_of(name)[0]
        refusals = parts.catalog.ceilings.refusals.get(name) or Counter()
        return Usage(
            bytes_in=produced.size_bytes,
            bytes_out=fetched.size_bytes,
            messages_in=messages_in,
            messages_out=fetched.messages,
            produce_throttled_ms=round(1000 * produced.throttled_s),
            fetch_throttled_ms=round(1000 * fetched.throttled_s),
            stored_bytes=account.here.stored_bytes,
            pending_timers=account.here.timers,
            connections=account.here.connections,
            cache_bytes=self._environment.pool.held_by_tenant("" if is_default else name),
            groups=parts.groups.count_of(name),
            transactional_ids=parts.transactions.count_of(name),
            queues=parts.catalog.queue_count_of(name),
            refusals={limit: refusals[limit] for limit in LIMITS},
        )
