"""`core.limits`: what front ends tell and ask about a caller's traffic.

Waits are in milliseconds, and 0 is none. Only Kafka's clients have an id, and so quotas.
"""

import asyncio
import logging
from collections.abc import Callable

from siltmq._broker.access.caller import Caller
from siltmq._broker.access.model import CONSUMER_BYTE_RATE, PRODUCER_BYTE_RATE
from siltmq._broker.access.names import DEFAULT_TENANT
from siltmq._broker.access.service import Access
from siltmq._broker.limits.account import Account, Flow
from siltmq._broker.limits.bucket import Bucket
from siltmq._broker.limits.exchange import INTERVAL_S, Exchange
from siltmq._broker.limits.room import Room
from siltmq._broker.limits.usage import Meter
from siltmq._broker.parts import Parts
from siltmq._cluster.local_shards import LocalShards
from siltmq._errors import ErrorCode
from siltmq._loop.tasks import Chore

log = logging.getLogger(__name__)

ANY_BYTES = MAX_WAIT_MS = 2**31 - 1
_FREE = ANY_BYTES, 0


class Limiter:
    def __init__(self, access: Access, parts: Parts, shards: LocalShards, node_id: int) -> None:
        self._access = access
        self._messages = parts.messages
        self._ceilings = parts.catalog.ceilings
        self._pool = shards.environment.pool
        self._now_s = asyncio.get_running_loop().time
        self._accounts: dict[str, Account] = {}
        self._room = Room(self._accounts, self._ceilings, shards)
        self._exchange = Exchange(self._accounts, parts.leaders, parts.nodes, node_id)
        self.usage = Meter(self._accounts, self._room, self._exchange, parts, shards.environment)
        self._is_limited = False
        self._counting = Chore(self._keep_counting, _complain)
        self._exchanging = Chore(self._keep_exchanging, _complain)
        self._stop_listening = access.on_change(self._follow_tenants)
        self._follow_tenants()

    async def begin(self) -> None:
        """So that a tenant that was full before a restart is full after it."""
        if self._room.is_limited:
            await self._room.count()

    async def close(self) -> None:
        self._stop_listening()
        await self._counting.cancel()
        await self._exchanging.cancel()
        await self._exchange.close()
        await self._room.producer_states.close()

    def accounts(self) -> list[tuple[str, Account]]:
        """By tenant, only to be read."""
        return list(self._accounts.items())

    def note_produced(self, caller: Caller, size_bytes: int, client_id: str | None = None) -> int:
        """Returns how long the client is to be held up."""
        account = self._accounts.get(caller.tenant) or self._stand_in(caller)
        flow = account.produced
        flow.size_bytes += size_bytes
        if flow.rate or account.has_quotas:
            quota = self._quota(caller, client_id, flow, PRODUCER_BYTE_RATE)
            return self._take(flow, quota, size_bytes)
        return 0

    def note_fetched(
        self, caller: Caller, size_bytes: int, records: int, client_id: str | None = None
    ) -> int:
        account = self._accounts.get(caller.tenant) or self._stand_in(caller)
        flow = account.fetched
        flow.size_bytes += size_bytes
        flow.messages += records
        if flow.rate or account.has_quotas:
            quota = self._quota(caller, client_id, flow, CONSUMER_BYTE_RATE)
            return self._take(flow, quota, size_bytes)
        return 0

    def produce_wait_ms(self, caller: Caller, client_id: str | None = None) -> int:
        """How long until the caller may produce again."""
        return self.note_produced(caller, 0, client_id)

    def fetch_allowance(self, caller: Caller, client_id: str | None = None) -> tuple[int, int]:
        """The most bytes to ask for, and how long the caller is to get nothing."""
        account = self._accounts.get(caller.tenant) or self._stand_in(caller)
        flow = account.fetched
        if not (flow.rate or account.has_quotas):
            return _FREE
        quota = self._quota(caller, client_id, flow, CONSUMER_BYTE_RATE)
        wait_ms = self._take(flow, quota, 0)
        buckets = filter(None, (quota, flow.rate.own if flow.rate else None))
        return min([ANY_BYTES, *map(Bucket.grant_bytes, buckets)]), wait_ms

    def admit(self, caller: Caller) -> Callable[[], None]:
        """Count a connection until the result is called. Raises RefusedError at the limit.

        An administrator who has logged in is never refused, and so can always raise it.
        """
        account = self._accounts.get(caller.tenant) or self._stand_in(caller)
        if not (caller.user and caller.is_admin):
            count = account.here.connections + account.elsewhere.connections + 1
            code = ErrorCode.THROTTLING_QUOTA_EXCEEDED
            self._ceilings.check(caller.tenant, "connections", count, code)
        account.here.connections += 1
        is_counted = True

        def release() -> None:
            nonlocal is_counted
            account.here.connections -= is_counted
            is_counted = False

        return release

    def _stand_in(self, caller: Caller) -> Account:
        """For a tenant that has come in this very turn, or has gone."""
        if caller.tenant in self._access.tenants.by_name:
            self._follow_tenants()
        return self._accounts.get(caller.tenant) or Account(caller.limits)

    def _quota(self, caller: Caller, client_id: str | None, flow: Flow, key: str) -> Bucket | None:
        found = None if client_id is None else self._access.quotas.find(caller, client_id, key)
        return flow.quota_bucket(*found, self._now_s()) if found else None

    def _take(self, flow: Flow, quota: Bucket | None, size_bytes: int) -> int:
        now_s = self._now_s()
        wait_ms = flow.rate.take(size_bytes, now_s) if flow.rate else 0
        if quota:
            wait_ms = max(wait_ms, quota.take(size_bytes, now_s))
        if wait_ms:
            flow.note_wait(wait_ms, now_s)
        return min(wait_ms, MAX_WAIT_MS)

    def _follow_tenants(self) -> None:
        tenants, accounts, now_s = self._access.tenants.by_name, self._accounts, self._now_s()
        for name, account in list(accounts.items()):
            # While the catalog is reloaded, a tenant is missing and its connections stay.
            tenant = tenants.get(name)
            is_replaced = tenant is not None and tenant.id != account.limits.id
            if is_replaced or not (tenant or account.here.connections):
                del accounts[name]
                self._ceilings.refusals.pop(name, None)
        needs_count = False
        for name, tenant in tenants.items():
            was_counted = name in accounts and accounts[name].limits_room
            account = accounts[name] = accounts.get(name) or Account(tenant)
            account.limits, account.has_quotas = tenant, bool(self._access.quotas.of_tenant(name))
            account.produced.limit_to(tenant.produce_bytes_per_s, now_s)
            account.fetched.limit_to(tenant.fetch_bytes_per_s, now_s)
            if not account.has_quotas:
                account.produced.forget_quotas()
                account.fetched.forget_quotas()
            needs_count |= account.limits_room and not was_counted
        self._switch_on_what_is_needed(needs_count)

    def _switch_on_what_is_needed(self, needs_count: bool) -> None:
        accounts, room = self._accounts, self._room
        self._pool.share_out(
            {
                "" if name == DEFAULT_TENANT else name: share
                for name, account in accounts.items()
                if (share := account.limits.cache_share)
            }
        )
        room.is_limited = any(each.limits_room for each in accounts.values())
        self._messages.room = room if room.is_limited or len(accounts) > 1 else None
        self._is_limited = any(each.concerns_other_nodes for each in accounts.values())
        if needs_count:
            room.hasten()
            self._counting.start()
        if self._is_limited and not self._exchanging.is_running:
            self._exchanging.start()

    async def _keep_counting(self) -> None:
        while self._room.is_limited:
            await self._room.count()
            await self._room.rest(INTERVAL_S)

    async def _keep_exchanging(self) -> None:
        while self._is_limited:
            self._exchange.tell()
            await asyncio.sleep(INTERVAL_S)


def _complain(error: Exception) -> None:
    log.error("Tenants' usage can't be followed", exc_info=error)
