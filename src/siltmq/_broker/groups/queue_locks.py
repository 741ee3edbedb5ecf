"""Lets one client of a group at a time have a queue, for as long as it renews its lock.

The holder is stored and a renewal is not, so after a restart or a failover every stored lock
counts as just renewed. An object of this class serves one term of the coordinator.
"""

import asyncio
import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from siltmq._broker.groups.store import GroupStore, RecordKind, durable
from siltmq._broker.journal import Record
from siltmq._broker.limits.ceilings import Ceilings, TenantTally
from siltmq._errors import ErrorCode, RefusedError
from siltmq._loop.turns import Turns

MAX_LOCKS = 1_000_000
_RECORDS_PER_WRITE = 1024


@dataclass(slots=True)
class _Lock:
    holder: str
    until_s: float
    is_stored: bool
    renewed_s: float = -math.inf


class QueueLocks:
    def __init__(self, store: GroupStore, ceilings: Ceilings, lease_ms: int) -> None:
        self._store = store
        self._ceilings = ceilings
        self._tally = TenantTally()
        self._lease_s = lease_ms / 1000
        self._now_s = asyncio.get_running_loop().time
        self._began_s = self._now_s()
        self._is_closed = False

    def close(self) -> None:
        self._is_closed = True

    async def lock(self, group: str, client_id: str, queues: Iterable[int]) -> list[int]:
        """Those that the client now holds. Before it is told, the coordinator must be confirmed."""
        now_s, granted, unstored = self._now_s(), list[int](), dict[str, _Lock]()
        for queue in queues:
            lock = self._locks.get(name := _name_of(group, queue))
            if lock is None:
                if not self._ceilings.has_room(self._tally, group, MAX_LOCKS - len(self._locks)):
                    continue
                self._tally.note(group, 1)
            if lock is None or (lock.holder != client_id and lock.until_s <= now_s):
                lock = self._locks[name] = _Lock(client_id, 0, is_stored=False)
            if lock.holder == client_id:
                lock.renewed_s, lock.until_s = now_s, now_s + self._lease_s
                granted.append(queue)
                if not lock.is_stored:
                    unstored[name] = lock
        await self._write(
            [(RecordKind.QUEUE_LOCK.key(name), client_id.encode()) for name in unstored]
        )
        for lock in unstored.values():
            lock.is_stored = True
        return granted

    async def unlock(self, group: str, client_id: str, queues: Iterable[int], age_s: float) -> None:
        """Unless the client has locked them again since it asked for this."""
        asked_s, names = self._now_s() - age_s, {_name_of(group, queue) for queue in queues}
        await self._remove(
            name
            for name in names
            if (lock := self._locks.get(name)) and lock.holder == client_id
            if lock.renewed_s <= asked_s
        )

    async def expire(self) -> None:
        names, turns = list(self._locks), Turns(1)
        for first in range(0, len(names), _RECORDS_PER_WRITE):
            some, now_s = names[first : first + _RECORDS_PER_WRITE], self._now_s()
            await self._remove(n for n in some if (m := self._locks.get(n)) and m.until_s <= now_s)
            await turns.step()

    @cached_property
    def _locks(self) -> dict[str, _Lock]:
        until_s, stored = self._began_s + self._lease_s, self._store.stored(RecordKind.QUEUE_LOCK)
        for group, count in Counter(map(_group_in, stored)).items():
            self._tally.note(group, count)
        return {name: _Lock(holder.decode(), until_s, True) for name, holder in stored.items()}

    async def _remove(self, names: Iterable[str]) -> None:
        for name in (doomed := list(names)):
            del self._locks[name]
            self._tally.note(_group_in(name), -1)
        await self._write([(RecordKind.QUEUE_LOCK.key(name), None) for name in doomed])

    async def _write(self, records: list[Record]) -> None:
        if self._is_closed:
            raise RefusedError(ErrorCode.NOT_COORDINATOR)
        starts = range(0, len(records), _RECORDS_PER_WRITE)
        await durable(*[self._store.save(records[n : n + _RECORDS_PER_WRITE]) for n in starts])


def _name_of(group: str, queue: int) -> str:
    return f"{queue}:{group}"


def _group_in(name: str) -> str:
    return name.partition(":")[2]
