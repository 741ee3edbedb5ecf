"""A worklist on the node that leads its queue, for as long as it does."""

import asyncio
from collections.abc import Sequence

from siltmq._broker.work.parts import WorkParts
from siltmq._broker.work.rules import Rules
from siltmq._broker.work.worklist import Worklist
from siltmq._errors import ErrorCode, RefusedError
from siltmq._storage.reading.watchers import Watchers
from siltmq._storage.shard import Shard


class Desk:
    __slots__ = (
        "_epoch",
        "_parts",
        "alarm",
        "alarm_ms",
        "is_checked",
        "is_closed",
        "picking",
        "reported_offset",
        "shard",
        "source",
        "unsent_ms",
        "waiters",
        "worklist",
    )

    def __init__(self, parts: WorkParts, shard: Shard, source: int, worklist: Worklist) -> None:
        self.shard = shard
        self.source = source
        self.worklist = worklist
        self.picking = asyncio.Lock()
        self.waiters: set[asyncio.Timeout] = set()
        self.unsent_ms: list[int] = []
        """When leases end that have yet to be handed out."""
        self.alarm: asyncio.TimerHandle | None = None
        self.alarm_ms = 0
        self.reported_offset = -1
        self.is_checked = False
        """The coordinator has been asked about its generation."""
        self.is_closed = False
        self._parts = parts
        self._epoch = shard.ledger.epoch

    @property
    def is_current(self) -> bool:
        """Once it is not, what it has in memory may differ from the notes."""
        shard = self.shard
        return (
            not self.is_closed
            and shard.standing.is_established
            and shard.ledger.epoch == self._epoch
            and self._parts.shards.get(shard.id) is shard
            and self._parts.topics.has_queue(self.source)
        )

    def check_current(self) -> None:
        if not self.is_current:
            why = "the partition's leader has changed, or the group was reset"
            raise RefusedError(ErrorCode.NOT_LEADER_OR_FOLLOWER, why)

    def check_writable(self) -> None:
        """A lease that is made and then not committed would use up a try."""
        self.check_current()
        shard = self.shard
        if shard.standing.refusal:
            raise RefusedError(shard.standing.refusal, "the partition takes no writes for now")
        if shard.standing.is_stranded:
            raise RefusedError(ErrorCode.NOT_ENOUGH_REPLICAS, "too few replicas are in sync")
        if shard.log.stall or not shard.writable:
            raise RefusedError(ErrorCode.KAFKA_STORAGE_ERROR, "the storage takes no writes")

    def advance(self, rules: Rules) -> int:
        """Returns the time."""
        now_ms, first_offset = self._parts.now_ms(), self.shard.ledger.bounds(self.source)[0]
        self.worklist.advance(self.held_back(now_ms), first_offset, rules)
        return now_ms

    def held_back(self, time_ms: int) -> int:
        """No lease ends before it is handed out, or a slow commit would give it to several."""
        return min(time_ms, min(self.unsent_ms) - 1) if self.unsent_ms else time_ms

    def end_offset(self, rules: Rules) -> int:
        """Of what the group may see."""
        ledger, queue = self.shard.ledger, self.source
        return ledger.stable_offset(queue) if rules.reads_committed else ledger.bounds(queue)[1]

    def has_work(self, rules: Rules) -> bool:
        return self.worklist.first_available(0, self.end_offset(rules), rules) is not None

    def is_due(self, now_ms: int) -> bool:
        """Its alarm is about to ring."""
        due_ms = self.worklist.outstanding.next_time_ms
        return due_ms is not None and due_ms <= now_ms

    def wake(self) -> None:
        for waiter in self.waiters:
            if not waiter.expired():
                waiter.reschedule(0)
        self.waiters.clear()

    def close(self) -> None:
        self.is_closed = True
        if self.alarm:
            self.alarm.cancel()
        self.wake()


async def wait_at(desks: Sequence[Desk], watchers: Watchers, timeout_s: float) -> None:
    """Until a queue grows, a desk is woken, or the time is up."""
    waiter = asyncio.timeout(None)
    try:
        async with waiter:
            for desk in desks:
                desk.waiters.add(waiter)
            await watchers.wait(list({desk.source for desk in desks}), timeout_s)
    except TimeoutError:
        return
    finally:
        for desk in desks:
            desk.waiters.discard(waiter)
