"""The transactional ids, for as long as this node coordinates them. A later term has a new book."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from siltmq._broker.access.names import tenant_of
from siltmq._broker.groups import GroupCoordinator
from siltmq._broker.groups.store import A_RECORD, RecordKind, Written, durable
from siltmq._broker.limits.ceilings import TenantTally
from siltmq._broker.transactions.transaction import Offsets, State, Transaction
from siltmq._errors import ErrorCode, RefusedError, decoding
from siltmq._loop.turns import Turns

MAX_RECORD_BYTES = 4 << 20
_PATIENCE_S = 5.0
# A busy producer's next record comes sooner, and makes that of a completion and its fsync needless.
_COMPLETION_DELAY_S = 0.25
_COMPLETIONS_PER_BATCH = 256


@dataclass(slots=True)
class _Hold:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    requests: int = 0
    has_saved: bool = False


class Book:
    def __init__(self, groups: GroupCoordinator) -> None:
        self.is_open = False
        self.unfinished: dict[str, Transaction] = {}
        self.on_decided: Callable[[str, Transaction], None] = lambda name, transaction: None
        self._groups = groups
        self._all: dict[str, Transaction] = {}
        self._tally = TenantTally()
        self._saving: dict[str, Transaction] = {}
        self._writes: dict[str, Written] = {}
        self._holds: dict[str, _Hold] = {}
        self._unsaved_completions: dict[str, Transaction] = {}
        self._completions_timer: asyncio.TimerHandle | None = None

    async def load(self) -> None:
        turns = Turns()
        for name, value in list(self._groups.store.stored(RecordKind.TRANSACTION).items()):
            with decoding(A_RECORD):
                transaction = Transaction.decode(value)
            self._put(name, transaction)
            await turns.step()

    def close(self) -> None:
        self._save_completions()
        self.is_open = False

    def __len__(self) -> int:
        return len(self._all) + sum(name not in self._all for name in self._saving)

    def count_of(self, tenant: str) -> int:
        coming = (name for name in self._saving if name not in self._all)
        return self._tally[tenant] + sum(tenant_of(name) == tenant for name in coming)

    def check_open(self) -> None:
        if not self.is_open:
            raise RefusedError(ErrorCode.NOT_COORDINATOR)

    def get(self, name: str) -> Transaction | None:
        return self._all.get(name)

    def items(self) -> Iterator[tuple[str, Transaction]]:
        """Ids may come and go while this is read."""
        for name in list(self._all):
            if transaction := self._all.get(name):
                yield name, transaction

    def undecided(self) -> list[tuple[str, Transaction]]:
        """Each as it is stored, and again as it is being saved."""
        every = (*self.unfinished.items(), *self._saving.items())
        return [(name, each) for name, each in every if each.state is State.ONGOING]

    def unstable_queues(self, group_id: str) -> set[int]:
        """Those in which an undecided transaction may yet commit an offset of the group."""
        return {queue for _, each in self.undecided() for queue in each.offsets.get(group_id, ())}

    @asynccontextmanager
    async def hold(self, name: str, *, confirms: bool) -> AsyncIterator[None]:
        """One request at a time reads and changes an id.

        A refusal waits until this node is surely the coordinator. With `confirms`, so does any
        other answer that no write stands behind.
        """
        hold = self._holds.setdefault(name, _Hold())
        hold.requests += 1
        try:
            await (_acquire_patiently(hold.lock) if hold.requests > 1 else hold.lock.acquire())
            try:
                if written := self._writes.get(name):  # of a request that was cancelled
                    await asyncio.wait([written])
                hold.has_saved = False
                yield
                needs_proof = confirms and not hold.has_saved
            finally:
                hold.lock.release()
        except RefusedError:
            await self.confirm()
            raise
        finally:
            hold.requests -= 1
            if not hold.requests:
                del self._holds[name]
        if needs_proof:
            await self.confirm()

    async def confirm(self) -> None:
        await self._groups.confirm()
        self.check_open()

    async def save(
        self, name: str, transaction: Transaction, commits: Offsets | None = None
    ) -> None:
        """With the offsets that it commits, all or nothing. It is queued before the first wait."""
        self.check_open()
        value = transaction.encode()
        if len(value) > MAX_RECORD_BYTES and transaction.marker is None:
            raise RefusedError(ErrorCode.POLICY_VIOLATION, "the transaction is too large")

        def land(written: Written) -> None:
            del self._saving[name], self._writes[name]
            if self.is_open and not written.result():
                self._put(name, transaction)
                if transaction.marker:
                    self.on_decided(name, transaction)

        self._unsaved_completions.pop(name, None)
        written = self._groups.offsets.commit_transaction(
            commits or {}, (RecordKind.TRANSACTION.key(name), value)
        )
        self._saving[name], self._writes[name] = transaction, written
        self._holds[name].has_saved = True
        written.add_done_callback(land)
        await durable(written)

    def complete(self, name: str, transaction: Transaction) -> None:
        """Nobody need wait for this record: without it, the markers are only sent again."""
        self.check_open()
        self._put(name, transaction)
        self._unsaved_completions[name] = transaction
        if self._completions_timer is None:
            loop = asyncio.get_running_loop()
            self._completions_timer = loop.call_later(_COMPLETION_DELAY_S, self._save_completions)

    def forget(self, name: str) -> None:
        """Nor for this: without it, the id expires again."""
        self.check_open()
        if name not in self._holds and name not in self._writes:
            del self._all[name]
            self._unsaved_completions.pop(name, None)
            self._tally.note(name, -1)
            self._groups.store.save([(RecordKind.TRANSACTION.key(name), None)])

    def _save_completions(self) -> None:
        if self._completions_timer:
            self._completions_timer.cancel()
        unsaved, key = self._unsaved_completions, RecordKind.TRANSACTION.key
        self._unsaved_completions, self._completions_timer = {}, None
        records = [(key(name), each.encode()) for name, each in unsaved.items()]
        for start in range(0, len(records), _COMPLETIONS_PER_BATCH):
            self._groups.store.save(records[start : start + _COMPLETIONS_PER_BATCH])

    def _put(self, name: str, transaction: Transaction) -> None:
        if name not in self._all:
            self._tally.note(name, 1)
        self._all[name] = transaction
        if transaction.is_finished:
            self.unfinished.pop(name, None)
        else:
            self.unfinished[name] = transaction


async def _acquire_patiently(lock: asyncio.Lock) -> None:
    try:
        async with asyncio.timeout(_PATIENCE_S):
            await lock.acquire()
    except TimeoutError:
        raise RefusedError(ErrorCode.CONCURRENT_TRANSACTIONS) from None
