"""What one group has done with one queue. It has no clock and does no I/O."""

from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

from siltmq._broker.work import runs
from siltmq._broker.work.outstanding import Outstanding
from siltmq._broker.work.rules import Rules
from siltmq._broker.work.runs import Head, Run, RunState
from siltmq._broker.work.values import Receiver, Verdict

MAX_WAITING = 10_000
"""So many messages may be outstanding beyond those that may be leased."""
_OUTLIVED = "it was deleted from its topic first"


class EventKind(Enum):
    DELIVERED = "delivered"
    EXTENDED = "extended"
    ACKNOWLEDGED = "acknowledged"
    RETRIED = "retried"
    DEAD_LETTERED = "dead-lettered"
    RESENT = "resent"
    OUTLIVED = "outlived"
    """Retention deleted it before the group was done with it."""


class WorkEvent(NamedTuple):
    what: EventKind
    start: int
    end: int
    deliveries: int = 0
    holder: str = ""
    reason: str = ""
    until_ms: int = 0
    """When the lease ends, or the retry is due."""
    to: tuple[int, int] | None = None
    """The queue and offset of its dead letter."""
    client: Receiver = Receiver()


class Lease(NamedTuple):
    holder: str
    token: int
    until_ms: int
    client: Receiver = Receiver()


class Worklist:
    """An offset before `next_offset` is done unless it is outstanding."""

    __slots__ = ("_stored", "events", "generation", "group", "next_offset", "outstanding", "queue")

    def __init__(self, head: Head, stored: list[Run] | None) -> None:
        """`stored` is None if it has no notes yet."""
        self.group, self.queue, self.generation, self.next_offset = head
        self.outstanding = Outstanding(stored or ())
        self.events: list[WorkEvent] = []
        self._stored = None if stored is None else head.next_offset

    @property
    def start_offset(self) -> int:
        first = self.outstanding.first
        return self.next_offset if first is None else first

    def take_changes(self) -> list[tuple[bytes, bytes | None]]:
        """The notes to store."""
        notes: list[tuple[bytes, bytes | None]] = []
        if self._stored != self.next_offset:
            self._stored = self.next_offset
            head = Head(self.group, self.queue, self.generation, self.next_offset)
            notes.append((runs.head_key(self.group, self.queue), runs.head_value(head)))
        for start in self.outstanding.changed:
            run = self.outstanding.starting_at(start)
            notes.append((runs.run_key(self.generation, start), run and runs.run_value(run)))
        self.outstanding.changed.clear()
        return notes

    def note_keys(self) -> list[bytes]:
        """Of all notes that it may have."""
        starts = self.outstanding.changed.union(run.start for run in self.outstanding)
        head = runs.head_key(self.group, self.queue)
        return [head, *(runs.run_key(self.generation, start) for start in starts)]

    def advance(self, now_ms: int, first_offset: int, rules: Rules) -> None:
        """Take note of the time, and of where the queue starts."""
        for run in self.outstanding.advance(now_ms):
            self._fail(run, "its lease expired", now_ms, rules)
        if self.start_offset < first_offset:
            for run in self.outstanding.isolate(0, first_offset):
                if run.state is not RunState.LEASED:
                    self.outstanding.remove(run)
                    self._note(EventKind.OUTLIVED, run, "", _OUTLIVED)
            if self.next_offset < first_offset:
                self._note(EventKind.OUTLIVED, Run(self.next_offset, first_offset), "", _OUTLIVED)
                self.next_offset = first_offset

    # Handing out

    def lease_room(self, rules: Rules) -> int:
        return rules.max_leased - self.outstanding.counts[RunState.LEASED]

    def room(self, rules: Rules) -> int:
        return rules.max_leased + MAX_WAITING - self.outstanding.size

    def first_available(self, start: int, end: int, rules: Rules) -> tuple[int, int] | None:
        """The first offsets in this range that could be leased now."""
        if self.lease_room(rules) <= 0:
            return None
        for run in self.outstanding.ready_between(start, end, 1):
            return max(start, run.start), min(end, run.end)
        if start <= self.next_offset < end and self.room(rules) > 0:
            return self.next_offset, end
        return None

    def lease(self, start: int, end: int, lease: Lease, key: int = 0) -> int:
        """Offsets from `first_available`. Returns their count of deliveries.

        That is 0 for a new message that must wait for another with its key.
        """
        if start == self.next_offset:
            self.next_offset, run = end, Run(start, end, key=key)
            if self.outstanding.has_key(key):
                self.outstanding.add(run)
                return 0
            store = self.outstanding.add
        else:
            (run,), store = self.outstanding.isolate(start, end), self.outstanding.replace
        holder, token, until_ms, client = lease
        count = run.deliveries + 1
        store(Run(start, end, RunState.LEASED, count, until_ms, token, run.key, holder))
        self.events.append(
            WorkEvent(EventKind.DELIVERED, start, end, count, holder, "", until_ms, None, client)
        )
        return count

    def pass_over(self, start: int, end: int) -> None:
        """There is nothing to deliver here. What is leased or dying stays so."""
        if start >= end:
            return
        if start > self.next_offset:
            self.outstanding.add(Run(self.next_offset, start))
        elif start < self.next_offset:
            for run in self.outstanding.isolate(start, end):
                if run.state is RunState.WAITING:
                    self.outstanding.remove(run)
        self.next_offset = max(self.next_offset, end)

    def first_undone(self, offset: int) -> int:
        """From this offset on."""
        if offset >= self.next_offset:
            return offset
        found = self.outstanding.between(offset, self.next_offset, 1)
        return max(offset, found[0].start) if found else self.next_offset

    # Taking back

    def holds(self, start: int, end: int, holder: str | None, token: int) -> bool:
        """A share consumer is known by its name, and any other by its token."""
        for run in self.outstanding.between(start, end):
            is_theirs = run.token == token and holder in (None, run.text)
            if run.start > start or run.state is not RunState.LEASED or not is_theirs:
                return False
            start = run.end
        return start >= end

    def settle(
        self,
        start: int,
        end: int,
        verdict: Verdict,
        now_ms: int,
        rules: Rules,
        delay_ms: int | None = None,
        reason: str = "",
    ) -> None:
        """Offsets that are leased. `delay_ms` overrides the back-off, or the time of a lease."""
        detail = reason and f": {reason}"
        for run in self.outstanding.isolate(start, end):
            match verdict:
                case Verdict.GAP:
                    self.outstanding.remove(run)
                case Verdict.ACCEPT:
                    self.outstanding.remove(run)
                    self._note(EventKind.ACKNOWLEDGED, run, run.text)
                case Verdict.RELEASE:
                    wait_ms = rules.backoff_ms(run) if delay_ms is None else delay_ms
                    self._fail(run, f"released{detail}", now_ms + wait_ms, rules)
                case Verdict.REJECT:
                    self._condemn(run, f"rejected{detail}")
                case Verdict.RENEW:
                    until_ms = now_ms + (rules.lease_ms if delay_ms is None else delay_ms)
                    self.outstanding.replace(run._replace(until_ms=until_ms))
                    self._note(EventKind.EXTENDED, run, run.text, "", until_ms)

    def give_back(self, start: int, end: int) -> None:
        """Leased offsets that never reached their consumer."""
        for run in self.outstanding.isolate(start, end):
            deliveries = run.deliveries - 1
            self.outstanding.replace(Run(run.start, run.end, deliveries=deliveries, key=run.key))

    def release_all(self, holder: str, now_ms: int, rules: Rules) -> None:
        for run in self.outstanding if self.outstanding.counts[RunState.LEASED] else ():
            if run.state is RunState.LEASED and not run.token and run.text == holder:
                self._fail(run, "its consumer left", now_ms, rules)

    def _fail(self, run: Run, reason: str, retry_ms: int, rules: Rules) -> None:
        if run.deliveries >= rules.delivery_limit(run):
            self._condemn(run, f"no tries are left; {reason}")
        else:
            self.outstanding.replace(
                run._replace(state=RunState.WAITING, until_ms=retry_ms, token=0, text="")
            )
            self._note(EventKind.RETRIED, run, run.text, reason, retry_ms)

    def _condemn(self, run: Run, reason: str) -> None:
        self.outstanding.replace(
            run._replace(state=RunState.DYING, until_ms=0, token=0, text=reason)
        )

    # Dead letters

    def dying(self, max_offsets: int) -> list[Run]:
        """The first of them."""
        found = []
        for run in self.outstanding if self.outstanding.counts[RunState.DYING] else ():
            if run.state is RunState.DYING and max_offsets > 0:
                found += self.outstanding.isolate(run.start, min(run.end, run.start + max_offsets))
                max_offsets -= run.end - run.start
        return found

    def bury(self, run: Run, end: int, letters: Iterable[tuple[int, tuple[int, int]]]) -> None:
        """Up to `end`, each message that there is has a dead letter at some queue and offset."""
        if self.outstanding.starting_at(run.start) is run:  # or it has been resent meanwhile
            self.outstanding.remove(self.outstanding.isolate(run.start, end)[0])
            self.events += (
                WorkEvent(
                    EventKind.DEAD_LETTERED, offset, offset + 1, run.deliveries, "", run.text, 0, to
                )
                for offset, to in letters
            )

    def rearm(self, offset: int, key: int) -> None:
        """Have a message delivered again, with all of its tries, unless it will be anyway."""
        if offset >= self.next_offset:
            return
        for run in self.outstanding.isolate(offset, offset + 1):
            if run.state is not RunState.DYING:
                return
            self.outstanding.remove(run)
        self.outstanding.add(run := Run(offset, offset + 1, key=key))
        self._note(EventKind.RESENT, run, "")

    def _note(
        self, what: EventKind, run: Run, holder: str, reason: str = "", until_ms: int = 0
    ) -> None:
        self.events.append(
            WorkEvent(what, run.start, run.end, run.deliveries, holder, reason, until_ms)
        )
