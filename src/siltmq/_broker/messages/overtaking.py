"""Keeps an idempotent producer's later batches from overtaking one that it will send again.

A shard takes any sequence from a producer that it doesn't know, since its state may have expired.
If the first batch was refused a moment ago, that would lose its place, and then the batch.

The batches in flight behind a refused one get its error, and not OUT_OF_ORDER_SEQUENCE_NUMBER. At
that, librdkafka takes a new epoch, and so stores twice whatever it is retrying in any partition.
"""

from collections import Counter
from itertools import islice
from typing import Any

from siltmq._broker.access.names import tenant_of
from siltmq._clock import Clock
from siltmq._errors import ErrorCode
from siltmq._kernels.overtaking import mark_overtakers, note_refusals
from siltmq._kernels.writes import Writes

_PASSING = frozenset(
    {
        ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
        ErrorCode.NOT_LEADER_OR_FOLLOWER,
        ErrorCode.NOT_ENOUGH_REPLICAS,
        ErrorCode.KAFKA_STORAGE_ERROR,
    }
)
_KEPT_MS = 30_000
_MAX_PRODUCERS = 100_000
# More than any topic's qualified name has. A request's may have a hundred times that.
_MAX_NAME_CHARACTERS = 300


class Refusals:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._awaited: dict[Any, tuple[int, int, int]] = {}
        """Each key begins with a topic's name."""
        self._older: dict[Any, tuple[int, int, int]] = {}
        """Its copy, from when it was last aged."""
        self._last_ms = self._aged_ms = 0

    def guard(self, writes: Writes) -> None:
        if self._awaited:
            now_ms = self._clock()
            if abs(now_ms - self._last_ms) > _KEPT_MS:
                self._awaited, self._older = {}, {}
            elif abs(now_ms - self._aged_ms) > _KEPT_MS:
                self._age(now_ms)
            elif len(self._awaited) > _MAX_PRODUCERS:
                self._make_room()
            mark_overtakers(writes, self._awaited)

    def note(self, writes: Writes) -> None:
        known = len(self._awaited)
        if note_refusals(writes, self._awaited, _PASSING):
            self._last_ms = self._clock()
            for key in list(islice(reversed(self._awaited), len(self._awaited) - known)):
                if len(key[0]) > _MAX_NAME_CHARACTERS:
                    del self._awaited[key]

    def _age(self, now_ms: int) -> None:
        """Forget who has not been refused since the last time, however often others were."""
        older = self._older.get
        self._awaited = {key: at for key, at in self._awaited.items() if at is not older(key)}
        self._older, self._aged_ms = self._awaited.copy(), now_ms

    def _make_room(self) -> None:
        """Forget the tenants that have the most, until half is free. Clients can make ids up."""
        tenants = [tenant_of(key[0]) for key in self._awaited]
        left, forgotten = len(tenants), set()
        for tenant, count in Counter(tenants).most_common():
            if left > _MAX_PRODUCERS // 2:
                left -= count
                forgotten.add(tenant)
        entries = zip(self._awaited.items(), tenants, strict=True)
        self._awaited = dict(entry for entry, tenant in entries if tenant not in forgotten)
