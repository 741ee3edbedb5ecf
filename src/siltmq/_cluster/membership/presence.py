"""Holds this node's id in etcd, under a lease. The lease only tells others that it is alive."""

import asyncio
import logging
import math
from contextlib import suppress

from siltmq._cluster.membership.records import PRESENT, NodeRecord, Presence, key_of
from siltmq._cluster.membership.registry import ClusterRegistry
from siltmq._cluster.membership.store import UnreachableError
from siltmq._errors import StartupError

log = logging.getLogger(__name__)

_POLL_S = 0.25
# etcd may stretch a lease to its least, and looks for expired ones twice a second.
_EXPIRY_SLACK_S = 2
# Each new leader of etcd starts all leases afresh.
_EXPIRIES_OF_A_WIPED_NODE = 6


class NodeLease:
    def __init__(
        self, registry: ClusterRegistry, node: int, me: Presence, timeout_s: float
    ) -> None:
        self._registry = registry
        self._store = registry.store
        self._node = node
        self._me = me
        self._key = key_of(PRESENT, node)
        self._ttl_s = math.ceil(timeout_s)
        self._lease = 0

    async def take(self, address: NodeRecord) -> None:
        """Raises StartupError if another process has the id, and UnreachableError."""
        registry, loop = self._registry, asyncio.get_running_loop()
        began_s, expiry_s = loop.time(), self._ttl_s + _EXPIRY_SLACK_S
        while True:
            other, known = registry.present.get(self._node), registry.nodes.get(self._node)
            is_here = known and (known.host, known.port) == (address.host, address.port)
            # We hold its directory's lock and its port, so it was this node before a crash.
            is_dead = is_here and (other and other.disk_id) == self._me.disk_id
            if other in (None, self._me) or is_dead:
                if await self._claim():
                    return
            elif loop.time() - began_s > expiry_s * (_EXPIRIES_OF_A_WIPED_NODE if is_here else 1):
                raise self._duplicate()
            await asyncio.sleep(_POLL_S)
            await registry.load()

    async def keep(self) -> None:
        """Raises StartupError when another process has taken the id."""
        pause_s = self._ttl_s / 3
        while True:
            await asyncio.sleep(pause_s)
            pause_s = _POLL_S
            if self._registry.present.get(self._node, self._me) != self._me:
                raise self._duplicate()
            with suppress(UnreachableError):
                is_held = await self._store.renew(self._lease)
                if not (is_held and self._node in self._registry.present):
                    log.warning("This node's lease in etcd has lapsed, so it takes a new one")
                    await self._claim()
                pause_s = self._ttl_s / 3

    async def give_up(self) -> None:
        with suppress(UnreachableError):
            if self._lease:
                await self._store.revoke(self._lease)

    async def _claim(self) -> bool:
        revision = self._registry.revision_of(self._key)
        self._lease = await self._store.grant(self._ttl_s)
        return await self._registry.swap(self._key, revision, self._me.encode(), self._lease)

    def _duplicate(self) -> StartupError:
        known = self._registry.nodes.get(self._node)
        where = f" at {known.host}:{known.port}" if known else ""
        return StartupError(
            f"node id {self._node} is in use by the node{where}; give each node its own --node-id"
        )
