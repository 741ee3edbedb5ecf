"""Backups at arbitrary moments of a busy node or cluster, each of which is restored and checked."""

import asyncio
import itertools
import os
import random
from contextlib import suppress
from typing import NamedTuple

import pytest

from siltmq._broker.backup.lending import Lending
from siltmq._broker.work import Verdict
from siltmq._errors import RefusedError
from siltmq._storage.files.pin import Pin
from siltmq._storage.shard import Shard
from tests.simulation.machine import Machine
from tests.simulation.transactors import SOURCE, TIMEOUT_MS, Transactors
from tests.support import backups, direct, transactions, work
from tests.support.cluster.world import World, simulated, until
from tests.support.holding import DELAYS, delayed, delivered, held_values

SCHEDULES = 1 + int(os.environ.get("SIMULATION_SCHEDULES", "8")) // 50
SETTINGS = {
    "log.segment.bytes": 2048,
    "log.cleaner.backoff.ms": 700,
    "log.retention.check.interval.ms": 700,
}
TRANSACTED = {
    SOURCE: {},
    "accounts": {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0"},
    "own": {"storage.layout": "dedicated", "flush.mode": "async"},
}
OTHERS = {
    "ping": {"storage.layout": "dedicated"},
    "pong": {},
    "jobs": {"flush.mode": "async"},
    "brief": {"retention.bytes": "1000"},
    "timers": DELAYS,
}
QUEUES = [(name, n) for name in TRANSACTED for n in range(2)]


class Told(NamedTuple):
    """What clients had been told at some moment."""

    steps: int
    topics: set
    commits: list


class Relay:
    """Takes one step after another in different shards, each once the last one is answered."""

    STEPS = ("ping", 0), ("pong", 1), "offset", ("jobs", 0), ("pong", 0), ("ping", 1), ("brief", 0)

    def __init__(self, site):
        self.steps = 0
        self._site = site

    async def run(self):
        for number in itertools.count():
            for step in self.STEPS:
                await self._take(step, number)
                self.steps += 1
            await asyncio.sleep(0.08)

    async def _take(self, step, number):
        if step == "offset":
            commit = lambda b: direct.commit_offset(b, "relay", "ping", number + 1)  # noqa: E731
            assert not any((await self._site.on_coordinator(commit)).values())
        else:
            value, is_quick = b"%d" % number + b" " * 80, number % 2
            await self._site.on_leader(
                *step,
                lambda b: direct.produce(b, step[0], [value], step[1], all_replicas=not is_quick),
            )

    @classmethod
    def steps_in(cls, broker):
        counts = [
            max(0, direct.committed_offset(broker, "relay", "ping"))
            if step == "offset"
            else direct.bounds(broker, *step)[1]
            for step in cls.STEPS
        ]
        is_prefix = counts == sorted(counts, reverse=True) and counts[0] - counts[-1] <= 1
        assert is_prefix, f"an effect without its cause: {counts}"
        return sum(counts)


class Busy:
    def __init__(self, site, transacting_site, rng):
        self._site, self._rng = site, rng
        self._relay = Relay(site)
        self._transactors = Transactors(transacting_site, rng, QUEUES)
        self._topics, self._timers = set(), 0
        jobs = self._relay.run(), self._reject_jobs(), self._make_topics(), self._set_timers()
        self._work = asyncio.gather(*jobs)

    def told(self):
        self._transactors.raise_if_failed()
        if self._work.done():
            self._work.result()
        commits = [each for each in self._transactors.attempts if each.commits]
        return Told(self._relay.steps, set(self._topics), commits), self._timers

    async def check(self, broker, told, timers):
        assert Relay.steps_in(broker) >= told.steps, "an acknowledged step is lost"
        for name in told.topics:
            assert await direct.values_of(broker, name) == [name.encode()]
        for name, partition in itertools.product(("ping", "pong", "brief"), range(2)):
            found = await direct.read_all(broker, name, partition)
            assert {n: int(value) for n, value in found.items()} == {
                n: n for n in range(*direct.bounds(broker, name, partition))
            }
        await work.leap(TIMEOUT_MS / 1000 + 60)
        await asyncio.sleep(2)
        await self._check_transactions(transactions.OneBroker(broker), told.commits)
        await self._check_jobs(broker)
        fired = sorted(map(int, await delivered(broker, "timers")))
        assert fired == list(range(max(timers, len(fired)))), "a timer is lost or doubled"
        assert not await held_values(broker, topic="timers")

    async def _check_transactions(self, site, commits):
        stored = {(*q, value) for q in QUEUES for value in await transactions.read(site, *q)}
        attempts = [each for each in self._transactors.attempts if stored & set(each.writes)]
        for attempt in (*attempts, *commits):
            assert stored >= set(attempt.writes), f"not all or nothing: {attempt}"
            assert attempt.commits is not False, f"an abort is reversed: {attempt}"
        for name in ("old", "new"):
            end = max(0, await transactions.position(site, name, SOURCE))
            numbers = sorted(each.number for each in attempts if each.name == name)
            assert numbers == list(range(end)), f"not exactly once: {name} is at {end}, {numbers}"

    async def _check_jobs(self, broker):
        found = set(await direct.values_of(broker, "dlq.g") if broker.topics.get("dlq.g") else ())
        while more := await work.receive(broker, 500, "jobs"):
            found |= {each.value for each in more}
            await work.settle(broker, more)
        assert found == set(await direct.values_of(broker, "jobs")), "a dead letter is lost"

    async def _reject_jobs(self):
        async def reject(broker):
            if found := await work.receive(broker, 3, "jobs"):
                await work.outcomes(broker, found, Verdict.REJECT)

        while True:
            await self._site.on_any(reject)
            await asyncio.sleep(0.1)

    async def _make_topics(self):
        for number in itertools.count():
            await asyncio.sleep(self._rng.uniform(0, 0.8))
            name, settings = f"new-{number}", {"storage.layout": "dedicated"}
            await self._site.on_any(lambda b, n=name, s=settings: b.topics.create(n, 1, None, s))
            await self._site.produce(name, [name.encode()])
            self._topics.add(name)

    async def _set_timers(self):
        while True:
            record = delayed(b"%d" % self._timers, self._rng.choice((50, 500, 30_000)))
            await self._site.produce("timers", [record])
            self._timers += 1
            await asyncio.sleep(0.1)

    async def stop(self):
        self._work.cancel()
        with suppress(asyncio.CancelledError):
            await self._work


class Node(Machine):
    async def on_coordinator(self, work):
        return await self.on_any(work)

    async def produce(self, topic, values):
        return await self.on_any(lambda broker: direct.produce(broker, topic, values))

    async def take_backup(self, bytes_per_s):
        return await self._process.spawn(backups.take(self._broker, bytes_per_s))

    async def end(self):
        self._process.kill()


class Cluster(World):
    async def take_backup(self, bytes_per_s):
        return await self.on(self.any_node(), lambda b: backups.take(b, bytes_per_s), 600)

    async def end(self):
        for process in self.processes.values():
            process.kill()


async def busy_node(seed):
    node = Node(seed, SETTINGS | {"log.dirs": "/data,/second"})
    await node.start()
    await node.create_topics(TRANSACTED | OTHERS, 2)
    return node, node


async def busy_cluster(seed):
    world = await Cluster(SETTINGS | {"auto.leader.rebalance.enable": False}, seed=seed).start(
        1, 2, 3
    )
    for name, settings in (TRANSACTED | OTHERS).items():
        await world.create(name, 2, settings=settings)
    return world, transactions.Cluster(world)


async def back_up_and_check(make, seed, rounds):
    rng, (site, transacting_site) = random.Random(seed), await make(seed)
    await site.on_any(lambda b: work.configure(b, {"share.auto.offset.reset": "earliest"}))
    await site.on_coordinator(lambda broker: broker.groups.membership.open_share("g"))
    busy, taken = Busy(site, transacting_site, rng), []
    await until(lambda: busy.told()[0].commits)
    for _ in range(rounds):
        await asyncio.sleep(rng.uniform(0, 0.3))
        told = busy.told()
        # A slow one is overtaken by settling, compaction and retention.
        taken.append((await site.take_backup(rng.choice((250_000, 10**9))), told))
    await busy.stop()
    await site.end()
    for content, told in taken:
        broker = await backups.restored(content, {}, rng.choice((["/data"], ["/a", "/b", "/c"])))
        assert not broker.problems()
        await busy.check(broker, *told)
        await broker.close()


@pytest.mark.parametrize("seed", range(SCHEDULES))
@simulated
async def test_a_backup_of_a_busy_node_is_a_state_that_it_could_have_been_in(seed):
    await back_up_and_check(busy_node, seed, 3)


@pytest.mark.parametrize("seed", range(SCHEDULES))
@simulated
async def test_a_backup_of_a_busy_cluster_is_one_cut_across_all_leaders(seed):
    await back_up_and_check(busy_cluster, seed, 2)


@pytest.mark.parametrize("is_paused", [True, False])
@simulated
async def test_shards_that_are_cut_one_by_one_agree_only_thanks_to_the_pause(
    monkeypatch, is_paused
):
    async def cut_slowly(lending, shard_ids):
        for shard_id in shard_ids:
            await cut(lending, [shard_id])
            await asyncio.sleep(0.03)

    cut = Lending.cut
    monkeypatch.setattr(Lending, "cut", cut_slowly)
    if is_paused:
        await back_up_and_check(busy_node, 0, 2)
        return
    monkeypatch.setattr(Shard, "cut", lambda shard, position: None)
    with pytest.raises(AssertionError, match=r"without its cause|all or nothing|letter is lost"):
        await back_up_and_check(busy_node, 0, 2)


@simulated
async def test_it_catches_files_that_are_not_pinned(monkeypatch):
    monkeypatch.setattr(Pin, "spare", lambda pin, names: names)
    with pytest.raises(RefusedError, match="cannot read a file"):
        await back_up_and_check(busy_node, 0, 5)
