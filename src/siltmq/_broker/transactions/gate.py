"""Lets a batch open a transaction in a queue only if the coordinator will send a marker there."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple, Protocol

from siltmq._broker.access.caller import Caller
from siltmq._broker.transactions.transaction import Producer
from siltmq._cluster.local_shards import LocalShards
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kernels.writes import Writes
from siltmq._storage.shard import Shard

# An id has one producer. Requests that arrive together may span a few of its epochs.
_MAX_PRODUCERS = 8
_FINAL = {
    ErrorCode.PRODUCER_FENCED: ErrorCode.INVALID_PRODUCER_EPOCH,
    ErrorCode.INVALID_PRODUCER_ID_MAPPING: ErrorCode.INVALID_PRODUCER_ID_MAPPING,
    ErrorCode.INVALID_REQUEST: ErrorCode.INVALID_REQUEST,
    ErrorCode.POLICY_VIOLATION: ErrorCode.POLICY_VIOLATION,
}


class Coordinator(Protocol):
    """What a partition's leader asks of `TransactionCoordinator`, on whichever node that is."""

    async def enrol(
        self, name: str, producer: Producer, queues: Collection[int], adds: bool
    ) -> tuple[int, list[int]]: ...

    async def abort_if_known(self, producer_id: int, queue: int) -> bool: ...


class Claim(NamedTuple):
    """What a request says of its batches' transaction."""

    transactional_id: str | None = None
    adds_partitions: bool = False
    """Writing to a partition adds it, as in KIP-890. Otherwise it must have been added before."""
    stranger_code: ErrorCode = ErrorCode.INVALID_TXN_STATE
    """For a partition that wasn't."""
    caller: Caller | None = None
    """It needs a right on the groups of half messages. None if the front end has seen to that."""


class Gate:
    def __init__(self, shards: LocalShards, coordinator: Coordinator) -> None:
        self._shards = shards
        self._coordinator = coordinator

    def is_clear(self, writes: Writes, claim: Claim) -> bool:
        """Whether each transactional batch goes on with a transaction that its queue has open."""
        return claim.transactional_id is not None and all(
            (shard := self._shards.get(shard_id)) and shard.ledger.producers.is_open(*sender)
            for _, shard_id, *sender in writes.transactional()
        )

    async def clear(self, writes: Writes, claim: Claim) -> None:
        """Clear or refuse each transactional batch that would open a transaction."""
        if claim.transactional_id is None:
            writes.refuse(ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED)
            return
        # A queue that has forgotten a producer meanwhile can't tell that the answer is out of date.
        shard_ids = {shard_id for _, shard_id, *_ in writes.transactional()}
        while True:
            expiries = self._expiries(shard_ids)
            await self._ask_for_all(writes, claim)
            if expiries == self._expiries(shard_ids):
                return

    def _expiries(self, shard_ids: Collection[int]) -> list[tuple[Shard, int]]:
        shards = filter(None, map(self._shards.get, shard_ids))
        return [(shard, shard.state.producer_expiries) for shard in shards]

    async def _ask_for_all(self, writes: Writes, claim: Claim) -> None:
        by_producer: dict[Producer, dict[int, int]] = defaultdict(dict)
        for index, shard_id, queue, producer_id, epoch in writes.transactional():
            shard, producer = self._shards.get(shard_id), Producer(producer_id, epoch)
            if refusal := self._shards.absence if shard is None else shard.standing.refusal:
                writes.refuse_batch(index, refusal)
            elif shard and shard.ledger.producers.is_open(queue, *producer):
                continue
            elif len(by_producer) == _MAX_PRODUCERS and producer not in by_producer:
                writes.refuse_batch(index, ErrorCode.INVALID_PRODUCER_ID_MAPPING)
            else:
                by_producer[producer][index] = queue
        for producer, queues in by_producer.items():
            await self._ask(writes, claim, producer, queues)

    async def _ask(
        self, writes: Writes, claim: Claim, producer: Producer, queues: dict[int, int]
    ) -> None:
        assert claim.transactional_id is not None
        wanted, code = set(queues.values()), claim.stranger_code
        try:
            serial, refused = await self._coordinator.enrol(
                claim.transactional_id, producer, wanted, claim.adds_partitions
            )
            strangers = set(refused)
        except RefusedError as refusal:
            # Every client retries that one, and none knows the coordinator's codes in this place.
            code, strangers = _FINAL.get(refusal.code, ErrorCode.NOT_ENOUGH_REPLICAS), wanted
        for index, queue in queues.items():
            if queue in strangers:
                writes.refuse_batch(index, code)
            else:
                writes.clear(index, serial, claim.adds_partitions)
