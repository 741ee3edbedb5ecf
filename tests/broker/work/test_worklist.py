"""Runs, indexes and notes, against a model with one entry for each offset."""

import random
from dataclasses import dataclass

import pytest

from siltmq._broker.work import Verdict, runs
from siltmq._broker.work.rules import RetryRule, Rules
from siltmq._broker.work.runs import Head, RunState
from siltmq._broker.work.worklist import Lease, Worklist

RETRIES = RetryRule(3, (0, 5))
RULES = Rules(10, 1000, False, True, RETRIES, RETRIES)
END = 60


@dataclass
class Entry:
    key: int
    state: RunState = RunState.WAITING
    deliveries: int = 0
    until_ms: int = 0
    holder: str = ""

    def fail(self, retry_ms):
        is_last = self.deliveries >= RETRIES.max_deliveries
        self.state, self.until_ms = (RunState.DYING, 0) if is_last else (RunState.WAITING, retry_ms)


class Pair:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.keys = [self.rng.randrange(4) * (seed % 2) for _ in range(END)]
        self.real, self.notes = Worklist(Head("g", 1, 7, 0), None), {}
        self.model, self.next_offset, self.first_offset, self.now_ms = {}, 0, 0, 0

    def is_free(self, offset):
        entry = self.model[offset]
        lane = [n for n, each in self.model.items() if entry.key and each.key == entry.key]
        is_blocked = any(n < offset or self.model[n].state is not RunState.WAITING for n in lane)
        return entry.state is RunState.WAITING and entry.until_ms <= self.now_ms and not is_blocked

    def lease(self):
        if not (found := self.real.first_available(self.rng.randrange(END), END, RULES)):
            return
        start, holder = found[0], self.rng.choice("mn")
        end = start + 1 if any(self.keys) else min(found[1], start + self.rng.randint(1, 6))
        count = self.real.lease(start, end, Lease(holder, 0, self.now_ms + 10), self.keys[start])
        for offset in range(start, end):
            entry = self.model.setdefault(offset, Entry(self.keys[offset]))
            assert bool(count) == self.is_free(offset)
            if count:
                assert count == entry.deliveries + 1
                self.model[offset] = Entry(
                    entry.key, RunState.LEASED, count, self.now_ms + 10, holder
                )
        self.next_offset = max(self.next_offset, end)

    def lease_first(self):
        for _ in range(8):
            self.lease()

    def settle(self):
        start, holder = self.rng.choice([0, *self.model]), self.rng.choice("mn")
        offsets, verdict = range(start, start + self.rng.randint(1, 3)), self.rng.choice([*Verdict])
        entries = [self.model.get(offset) for offset in offsets]
        holds = all(e and e.state is RunState.LEASED and e.holder == holder for e in entries)
        assert self.real.holds(start, offsets.stop, holder, 0) == holds
        if not holds:
            return
        self.real.settle(start, offsets.stop, verdict, self.now_ms, RULES)
        for offset, entry in zip(offsets, entries, strict=True):
            if verdict is Verdict.RELEASE:
                entry.fail(self.now_ms + 5 * (entry.deliveries > 1))
            elif verdict is Verdict.REJECT:
                entry.state, entry.until_ms = RunState.DYING, 0
            elif verdict is Verdict.RENEW:
                entry.until_ms = self.now_ms + 10
            else:
                del self.model[offset]

    def bury(self):
        for run in self.real.dying(self.rng.randint(1, 4)):
            self.real.bury(run, end := self.rng.randint(run.start + 1, run.end), [])
            for offset in range(run.start, end):
                assert self.model.pop(offset).state is RunState.DYING

    def rearm(self):
        offset = self.rng.randrange(END)
        self.real.rearm(offset, self.keys[offset])
        entry = self.model.get(offset)
        if offset < self.next_offset and (not entry or entry.state is RunState.DYING):
            self.model[offset] = Entry(self.keys[offset])

    def trim(self):
        self.first_offset += self.rng.random() < 0.3

    def wait(self):
        self.now_ms += self.rng.randint(1, 4)

    def restart(self):
        ((head, stored),) = runs.decode(self.notes)
        self.real = Worklist(head, stored)

    def advance(self):
        self.real.advance(self.now_ms, self.first_offset, RULES)
        self.next_offset = max(self.next_offset, self.first_offset)
        for offset, entry in list(self.model.items()):
            if entry.state is RunState.LEASED and entry.until_ms <= self.now_ms:
                entry.fail(self.now_ms)
            if offset < self.first_offset and entry.state is not RunState.LEASED:
                del self.model[offset]
        changed = self.notes | dict(self.real.take_changes())
        self.notes = {key: value for key, value in changed.items() if value}

    def compare(self):
        ((head, stored),) = runs.decode(self.notes)
        assert (head.next_offset, sorted(stored)) == (self.next_offset, list(self.real.outstanding))
        assert {n: run[2:5] for run in stored for n in range(run.start, run.end)} == {
            n: (each.state, each.deliveries, each.until_ms) for n, each in self.model.items()
        }
        ready = self.real.outstanding.ready_between(0, END, END)
        offsets = [n for run in ready for n in range(run.start, run.end)]
        assert offsets == sorted(filter(self.is_free, self.model))
        assert self.real.outstanding.size == len(self.model)


@pytest.mark.parametrize("seed", range(20))
def test_it_agrees_with_the_model_through_restarts(seed):
    pair = Pair(seed)
    steps = [pair.lease_first, *[pair.settle] * 5, pair.bury, pair.rearm, pair.trim, pair.wait]
    for _ in range(400):
        pair.advance()
        pair.compare()
        pair.rng.choice([*steps, pair.restart])()
    assert pair.next_offset > pair.first_offset
