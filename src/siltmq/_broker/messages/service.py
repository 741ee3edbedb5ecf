"""Checks producers' batches, and appends them to their shards."""

import asyncio
from collections.abc import Callable
from functools import partial

from siltmq._broker.access.producer_groups import refuse_denied_producer_groups
from siltmq._broker.catalog.state import Catalog
from siltmq._broker.limits.room import Room
from siltmq._broker.messages.fetching import Fetcher
from siltmq._broker.messages.overtaking import Refusals
from siltmq._broker.messages.validation import Validator
from siltmq._broker.messages.write_windows import PART_BYTES, WriteWindows
from siltmq._broker.tracing import Client, Tracer
from siltmq._broker.transactions import Claim, Gate
from siltmq._cluster.local_shards import LocalShards
from siltmq._config import Settings
from siltmq._errors import ErrorCode
from siltmq._kernels.writes import Writes
from siltmq._priority.share import Share
from siltmq._storage import admission
from siltmq._storage.shard import Shard

_NO_CLAIM = Claim()


class Messages:
    def __init__(
        self, settings: Settings, catalog: Catalog, shards: LocalShards, gate: Gate, tracer: Tracer
    ) -> None:
        self.fetcher = Fetcher(settings, catalog, shards)
        self.pace = shards.environment.pool.pace
        self.room: Room | None = None
        """While there are tenants to tell apart, or limits."""
        self.scheduler = shards.environment.scheduler
        self._windows = WriteWindows(shards.environment)
        self._routes = catalog.routes
        self._shards = shards
        self._gate = gate
        self._tracer = tracer
        self._validator = Validator(
            settings.decompressed_max_bytes,
            shards.environment.policies,
            shards.environment.clock,
            settings.half_first_check_ms,
        )
        self._pool = shards.environment.pool
        self._refusals = Refusals(shards.environment.clock)

    def close(self) -> None:
        self._validator.close()
        self._pool.close()

    def append(
        self,
        writes: Writes,
        all_replicas: bool,
        done: Callable[[], None],
        claim: Claim = _NO_CLAIM,
        client: Client | None = None,
    ) -> bool:
        """Store the batches that are valid, and call `done` once each has its outcome.

        Either way the source of `writes` is free on return. False means that nothing is stored yet,
        since validation takes long, the coordinator must be asked or the tenant's window is full;
        await `append_slowly` before the same client's next batches.
        """
        shard_ids = writes.route(self._routes, all_replicas)
        share = self.scheduler.running
        is_outranked = share is not None and self.scheduler.is_outranked(share)
        if not self._validator.validate_quickly(writes, is_outranked):
            return False
        if (share and self._must_wait(writes, share)) or (
            writes.has_transactional and not self._gate.is_clear(writes, claim)
        ):
            writes.detach()
            return False
        if writes.parcels is not None and claim.caller:
            refuse_denied_producer_groups(claim.caller, writes)
        self._store(writes, shard_ids, all_replicas, done, client)
        return True

    async def append_slowly(
        self,
        writes: Writes,
        all_replicas: bool,
        done: Callable[[], None],
        claim: Claim = _NO_CLAIM,
        client: Client | None = None,
    ) -> None:
        share = self.scheduler.running
        if not writes.is_validated:
            await self._validator.validate_rest(writes, share)
        if self.scheduler.is_outranked(share) and writes.can_split(PART_BYTES):
            await self._store_in_parts(writes, all_replicas, done, client)
            return
        if share:
            await self._windows.wait(share)
        if writes.has_transactional:
            await self._gate.clear(writes, claim)
        if writes.parcels is not None and claim.caller:
            refuse_denied_producer_groups(claim.caller, writes)
        # A topic may have been deleted meanwhile.
        self._store(writes, writes.route(self._routes, all_replicas), all_replicas, done, client)

    def _must_wait(self, writes: Writes, share: Share) -> bool:
        is_long = writes.can_split(PART_BYTES) and self.scheduler.is_outranked(share)
        return is_long or not self._windows.is_open(share)

    async def _store_in_parts(
        self, writes: Writes, all_replicas: bool, done: Callable[[], None], client: Client | None
    ) -> None:
        """As if each were a request, so that the writes of other tenants can come between."""
        share, parts = self.scheduler.running, writes.split(PART_BYTES)
        assert share
        writes.release()
        waiting = len(parts)

        def count_down() -> None:
            nonlocal waiting
            waiting -= 1
            if not waiting:
                writes.take_outcomes(parts)
                done()

        for part in parts:
            if self.scheduler.is_step_over:
                await asyncio.sleep(0)
            await self._windows.wait(share)
            shard_ids = part.route(self._routes, all_replicas)
            self._store(part, shard_ids, all_replicas, count_down, client)

    def _store(
        self,
        writes: Writes,
        shard_ids: list[int],
        all_replicas: bool,
        done: Callable[[], None],
        client: Client | None,
    ) -> None:
        if self._tracer.topics:
            done = self._tracer.after_storing(writes, client, done)
        waiting = len(shard_ids) + 1
        # Or a failover could take a part of a transaction, or a held message whose id is known.
        all_replicas |= writes.has_transactional or writes.parcels is not None
        self._pool.pace.note_write()
        passage = self._windows.begin(share) if (share := self.scheduler.running) else None

        def count_down() -> None:
            nonlocal waiting
            waiting -= 1
            if not waiting:
                if passage:
                    passage.note_answered()
                done()

        def settled(shard: Shard, committed: bool) -> None:
            if not committed:
                writes.refuse(admission.failure_code(shard), shard.id)
            elif writes.min_in_sync > shard.standing.in_sync:
                code = ErrorCode.NOT_ENOUGH_REPLICAS_AFTER_APPEND
                writes.require_in_sync(shard.id, shard.standing.in_sync, code)
            count_down()

        self._refusals.guard(writes)
        if room := self.room:
            room.ration(writes, shard_ids)
        for shard_id in shard_ids:
            if (shard := self._shards.get(shard_id)) is None:
                writes.refuse(self._shards.absence, shard_id)
                count_down()
                continue
            if writes.min_in_sync > shard.standing.in_sync and shard.standing.is_leader:
                code = ErrorCode.NOT_ENOUGH_REPLICAS
                writes.require_in_sync(shard_id, shard.standing.in_sync, code)
            admission.produce(shard, writes, all_replicas, partial(settled, shard))
        if room:
            room.note_stored(writes)
        if passage:
            passage.note_stored(filter(None, map(self._shards.get, shard_ids)))
        self._refusals.note(writes)
        writes.release()
        count_down()
