"""Decides transactions. One record commits a transaction and its offsets; the markers follow."""

import logging
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

from siltmq._broker.access.names import strip, tenant_of
from siltmq._broker.catalog.producer_ids import ProducerIds
from siltmq._broker.groups import GroupCoordinator, Identity, Position
from siltmq._broker.groups.limits import check_group_id
from siltmq._broker.transactions.book import Book
from siltmq._broker.transactions.finishing import Finisher, SendMarkers
from siltmq._broker.transactions.transaction import LAST_EPOCH, Producer, State, Transaction
from siltmq._broker.upkeep.housekeeping import Job
from siltmq._clock import Clock
from siltmq._config import Settings
from siltmq._errors import ErrorCode, RefusedError
from siltmq._loop.bounded import run_bounded
from siltmq._loop.turns import Turns

log = logging.getLogger(__name__)

MAX_ID_BYTES = 1024
# A request waits this long for the last transaction's markers, which saves its client a back-off.
_MARKER_PATIENCE_S = 1.0
_ABORTS_AT_ONCE = 64


class TransactionCoordinator:
    """Its methods raise RefusedError. `name` is a transactional id."""

    def __init__(
        self,
        settings: Settings,
        groups: GroupCoordinator,
        producer_ids: ProducerIds,
        send_markers: SendMarkers,
        clock: Clock,
    ) -> None:
        self._settings = settings
        self._groups = groups
        self._producer_ids = producer_ids
        self._send_markers = send_markers
        self._clock = clock
        self._start_book()

    async def load(self) -> None:
        self._start_book()
        await self._book.load()

    def take_over(self) -> None:
        self._book.is_open = True

    def resume_markers(self) -> None:
        """Of the transactions that were decided before `take_over`."""
        for name, transaction in self._book.unfinished.items():
            if transaction.marker:
                self._finisher.start(name, transaction)

    def close(self) -> None:
        self._book.close()
        self._finisher.close()
        self._start_book()

    def count_of(self, tenant: str) -> int:
        """Its transactional ids, if this node coordinates them."""
        return self._book.count_of(tenant)

    def _start_book(self) -> None:
        self._book = Book(self._groups)
        self._finisher = Finisher(self._book, self._send_markers, self._clock)
        self._book.on_decided = self._finisher.start

    # A producer's requests

    async def new_producer(self) -> Producer:
        """Any node gives one out."""
        try:
            return Producer(await self._producer_ids.allocate(), 0)
        except RefusedError:
            raise RefusedError(ErrorCode.COORDINATOR_NOT_AVAILABLE) from None

    async def init(self, name: str, timeout_ms: int, known: Producer | None) -> Producer:
        """Fence whoever had the id, and abort its transaction. `known` is who the asker was."""
        _check_name(name)
        if not 0 < timeout_ms <= self._settings.transaction_max_timeout_ms:
            raise RefusedError(ErrorCode.INVALID_TRANSACTION_TIMEOUT)
        async with self._hold(name) as book:
            if (transaction := book.get(name)) is None:
                return await self._create(book, name, timeout_ms)
            if known and known not in (transaction.producer, transaction.previous):
                raise RefusedError(ErrorCode.PRODUCER_FENCED)
            if transaction.state is State.ONGOING:
                transaction = await self._abort(book, name, transaction, may_resume=bool(known))
            transaction.check_no_markers_are_due()
            is_repeated = known and known == transaction.previous
            producer = transaction.producer if is_repeated else await self._successor(transaction)
            await book.save(name, transaction.handed_to(producer, known, timeout_ms, self._clock()))
            return producer

    async def add_queues(self, name: str, producer: Producer, queues: Collection[int]) -> None:
        async with self._hold(name) as book:
            await _save(book, name, _of(book, name, producer).adding(queues, {}, self._clock()))

    async def add_group(self, name: str, producer: Producer, group_id: str) -> None:
        check_group_id(group_id)
        async with self._hold(name) as book:
            transaction = _of(book, name, producer)
            await _save(book, name, transaction.adding((), {group_id: {}}, self._clock()))

    async def stage_offsets(
        self,
        name: str,
        producer: Producer,
        group_id: str,
        member: tuple[Identity, int],
        positions: Mapping[int, Position],
        adds_group: bool,
    ) -> None:
        """`member` is the consumer that read up to the positions, with its generation."""
        if not strip(group_id):
            raise RefusedError(ErrorCode.INVALID_GROUP_ID)
        async with self._hold(name) as book:
            transaction = _of(book, name, producer)
            if not adds_group and group_id not in transaction.offsets:
                raise RefusedError(ErrorCode.TRANSACTION_ABORTABLE)
            # No wait between this and the write, so a member's successor finds these unstable.
            try:
                self._groups.offsets.allow_transactional_commit(group_id, *member, positions)
            except RefusedError:
                # As in Kafka, the transaction has begun all the same.
                await _save(book, name, transaction.adding((), {}, self._clock()))
                raise
            await _save(book, name, transaction.adding((), {group_id: positions}, self._clock()))

    async def end(self, name: str, producer: Producer, commits: bool, bumps: bool) -> Producer:
        """Returns who the producer is from now on, which with `bumps` is in a new epoch."""
        async with self._hold(name) as book:
            transaction = _require(book, name)
            is_repeated = producer == (transaction.previous if bumps else transaction.producer)
            if is_repeated and transaction.verdict is not None:
                if commits and bumps and not transaction.verdict:
                    # It timed out. Kafka Streams recovers from this code, and dies of the next.
                    raise RefusedError(ErrorCode.PRODUCER_FENCED)
                if commits != transaction.verdict:
                    raise RefusedError(ErrorCode.INVALID_TXN_STATE)
                return transaction.producer
            transaction.check_sender(producer)
            transaction.check_no_markers_are_due()
            # A client that bumps may abort without knowing whether anything of it has arrived.
            if transaction.state is not State.ONGOING and (commits or not bumps):
                raise RefusedError(ErrorCode.INVALID_TXN_STATE)
            successor = await self._successor(transaction) if bumps else None
            decided = transaction.deciding(commits, successor, self._clock())
            await book.save(name, decided, transaction.offsets if commits else {})
        await self._finisher.wait(name, _MARKER_PATIENCE_S)
        return decided.producer

    # The requests of a partition's leader

    async def enrol(
        self, name: str, producer: Producer, queues: Collection[int], adds: bool
    ) -> tuple[int, list[int]]:
        """The serial of the producer's transaction, and those of the queues that are not in it.

        A coordinator that has been replaced can do no harm by a yes: the queue knows the serial
        as over, or will get that marker.
        """
        async with self._hold(name, confirms=False) as book:
            transaction = _of(book, name, producer)
            if adds:
                transaction = transaction.adding(queues, {}, self._clock())
                await _save(book, name, transaction)
        if strangers := [queue for queue in queues if queue not in transaction.queues]:
            await book.confirm()
        return transaction.serial, strangers

    async def abort_if_known(self, producer_id: int, queue: int) -> bool:
        """For an operator. False means that no marker will ever come for it from here."""
        await (book := self._book).confirm()
        for name, found in book.unfinished.items():
            found_id = found.marker.producer_id if found.marker else found.producer.id
            if found_id == producer_id and queue in found.queues:
                if (await self._abort_if_ongoing(name, found.serial)).verdict:
                    raise RefusedError(ErrorCode.INVALID_TXN_STATE, "the transaction has committed")
                return True
        return False

    # Questions

    def describe(self, name: str) -> Transaction:
        _check_name(name)
        if transaction := self._open_book().get(name):
            return transaction
        raise RefusedError(ErrorCode.TRANSACTIONAL_ID_NOT_FOUND)

    def all(self) -> Iterator[tuple[str, Transaction]]:
        """None, on a node that is not the coordinator."""
        return self._book.items() if self._book.is_open else iter(())

    def count_unfinished(self) -> int:
        return len(self._book.unfinished)

    def unstable_queues(self, group_id: str) -> Collection[int]:
        return self._open_book().unstable_queues(group_id)

    # Upkeep

    def jobs(self) -> list[Job]:
        settings = self._settings
        overdue_ms = settings.transaction_abort_timed_out_transaction_cleanup_interval_ms
        expiry_ms = settings.transaction_remove_expired_transaction_cleanup_interval_ms
        return [(self.abort_overdue, overdue_ms), (self.expire, expiry_ms)]

    async def abort_overdue(self) -> None:
        async def abort(found: tuple[str, Transaction]) -> None:
            name, transaction = found
            log.info("Aborting the transaction of %r, which has timed out", name)
            with suppress(RefusedError):
                await self._abort_if_ongoing(name, transaction.serial)

        now_ms = self._clock()
        overdue = [
            (name, each)
            for name, each in self._book.unfinished.items()
            if each.state is State.ONGOING and each.began_ms + each.timeout_ms < now_ms
        ]
        await run_bounded(abort, overdue if self._book.is_open else (), _ABORTS_AT_ONCE)

    async def expire(self) -> None:
        book, turns = self._book, Turns()
        before_ms = self._clock() - self._settings.transactional_id_expiration_ms
        for name, transaction in self.all():
            if transaction.is_finished and transaction.updated_ms <= before_ms:
                book.forget(name)
            await turns.step()

    async def discard(self, is_doomed: Callable[[str], bool]) -> None:
        """Forget ids, after aborting their transactions."""
        book, turns = self._open_book(), Turns()
        for name, transaction in book.items():
            if is_doomed(name):
                if not transaction.is_finished:
                    await self._abort_if_ongoing(name, transaction.serial)
                if (ended := book.get(name)) and ended.is_finished and is_doomed(name):
                    book.forget(name)
                if book.get(name) and is_doomed(name):
                    message = "a transaction of an earlier tenant of this name has yet to end"
                    raise RefusedError(ErrorCode.REQUEST_TIMED_OUT, message)
            await turns.step()
        book.check_open()
        assert self._groups.journal
        await self._groups.journal.confirm()  # or a crash could bring them back

    async def clamp_offsets(self, limit: Callable[[int], int | None]) -> None:
        """Pull back staged offsets. Do it before the groups', which a commit may join meanwhile.

        `limit` gives the end of a queue that may have lost messages.
        """
        book, turns = self._open_book(), Turns()
        for name, seen in book.undecided():
            if seen.overrun(limit):
                async with book.hold(name, confirms=False):
                    if (transaction := book.get(name)) and (lowered := transaction.overrun(limit)):
                        log.warning("The transaction of %r was past the end of a queue", name)
                        await book.save(name, transaction.adding((), lowered, self._clock()))
            await turns.step(1 + sum(map(len, seen.offsets.values())))

    # Steps

    def _open_book(self) -> Book:
        self._groups.check_available()
        self._book.check_open()
        return self._book

    @asynccontextmanager
    async def _hold(self, name: str, *, confirms: bool = True) -> AsyncIterator[Book]:
        _check_name(name)
        book = self._open_book()
        await self._finisher.wait(name, _MARKER_PATIENCE_S)
        async with book.hold(name, confirms=confirms):
            yield book

    async def _create(self, book: Book, name: str, timeout_ms: int) -> Producer:
        producer = await self.new_producer()
        if len(book) >= self._settings.max_transactional_ids:
            raise RefusedError(ErrorCode.POLICY_VIOLATION, "max.transactional.ids is reached")
        tenant = tenant_of(name)
        self._groups.ceilings.check(tenant, "transactional_ids", book.count_of(tenant) + 1)
        created = Transaction(producer=producer, timeout_ms=timeout_ms, updated_ms=self._clock())
        await book.save(name, created)
        return producer

    async def _abort_if_ongoing(self, name: str, serial: int) -> Transaction:
        async with self._hold(name) as book:
            transaction = _require(book, name)
            if transaction.state is State.ONGOING and transaction.serial == serial:
                return await self._abort(book, name, transaction, may_resume=True)
            return transaction

    async def _abort(
        self, book: Book, name: str, transaction: Transaction, *, may_resume: bool
    ) -> Transaction:
        """And fence its producer, who with `may_resume` can ask for the new epoch."""
        decided = transaction.deciding(False, await self._successor(transaction), self._clock())
        await book.save(name, decided if may_resume else replace(decided, previous=None))
        await self._finisher.wait(name, _MARKER_PATIENCE_S)
        return _require(book, name)

    async def _successor(self, transaction: Transaction) -> Producer:
        producer_id, epoch = transaction.producer
        if epoch < LAST_EPOCH:
            return Producer(producer_id, epoch + 1)
        return await self.new_producer()


def _check_name(name: str) -> None:
    if not 0 < len(strip(name).encode()) <= MAX_ID_BYTES:
        raise RefusedError(ErrorCode.INVALID_REQUEST)


def _require(book: Book, name: str) -> Transaction:
    if transaction := book.get(name):
        return transaction
    raise RefusedError(ErrorCode.INVALID_PRODUCER_ID_MAPPING)


def _of(book: Book, name: str, producer: Producer) -> Transaction:
    """For a producer that wants to add to it."""
    transaction = _require(book, name)
    transaction.check_sender(producer)
    transaction.check_no_markers_are_due()
    return transaction


async def _save(book: Book, name: str, transaction: Transaction) -> None:
    if transaction is not book.get(name):
        await book.save(name, transaction)
