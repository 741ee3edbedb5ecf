"""One run of a simulated cluster through faults. Its seed decides all that happens."""

import asyncio
import logging
import random
from contextlib import contextmanager

from tests.simulation.cluster.clients import Clients, Queue
from tests.simulation.cluster.faults import Faults
from tests.simulation.transactors import SOURCE, Transactors
from tests.support.cluster.world import World, now_s, simulate, until
from tests.support.transactions import Cluster

_TOPICS = {
    "orders": (3, {}),
    "pairs": (2, {}),
    "clicks": (3, {"flush.mode": "async"}),
    "accounts": (3, {"cleanup.policy": "compact"}),
    "own": (3, {"storage.layout": "dedicated", "segment.bytes": "2048"}),
}


def run(seed, *, only=None, topics=None, transactions=False):
    """Returns what happened. `only` names its kinds of fault, where the seed shouldn't."""
    story = []
    try:
        simulate(_run(seed, story, only, topics, transactions))
    except BaseException as error:
        error.add_note(f"seed {seed}: {story}")
        raise
    return story


async def _run(seed, story, only, topics, transactions):
    rng = random.Random(seed)
    nodes = range(1, rng.choice((3, 3, 3, 4, 5)) + 1)
    settings = {
        "log.segment.bytes": rng.choice((2048, 8192, 1 << 20)),
        "log.cleaner.backoff.ms": 1500,
        "log.flush.interval.ms": rng.choice((500, 5000)),
        "replica.hold.bytes": rng.choice((1024, 1 << 30)),
        "replica.lag.time.max.ms": rng.choice((1000, 10_000)),
    }
    world = World(settings, seed=seed)
    with no_failures_logged():
        await world.start(*nodes)
        topics = topics or rng.sample(sorted(_TOPICS), rng.randint(1, 2))
        queues = await _create(world, topics)
        ledgers = await _create_ledgers(world, topics) if transactions else []
        # With three replicas at least two have each message, so one of them may lose it.
        fragile = rng.choice(([rng.choice(nodes)], nodes))
        clients = [Clients(world, queues, keeps_async=len(fragile) == 1)]
        clients += [Transactors(Cluster(world), world.rng, ledgers)] if transactions else []
        faults = Faults(world, fragile, story, only)
        for _ in range(rng.randint(5, 30)):
            await faults.strike()
            for each in clients:
                each.raise_if_failed()
        await faults.end()
        await asyncio.gather(*(each.finish() for each in clients))
        await world.settled(120)
        await clients[0].check()
        if transactions:
            await _check_replicas(world, ledgers, await clients[1].check())
        await until(lambda: not _problems(world), describe=lambda: str(_problems(world)))
    story.append((now_s(), [len(each.promised) for each in queues]))


async def _create(world, topics):
    queues = []
    for name in topics:
        factor, overrides = _TOPICS[name]
        # Two partitions in one shard, so that settling has to rewrite it.
        await world.create(name, 2, settings=overrides, on=sorted(world.brokers)[-factor:])
        kind = "flush.mode" not in overrides, "cleanup.policy" in overrides
        queues += [Queue(name, partition, *kind) for partition in range(2)]
    return queues


async def _create_ledgers(world, topics):
    """For transactions: beside each topic of the plain clients, and in one shard elsewhere."""
    nodes = sorted(world.brokers)
    await world.create(SOURCE, 1, on=nodes[:3])
    for name in topics:
        factor, overrides = _TOPICS[name]
        await world.create(f"{name}-ledger", 2, settings=overrides, on=nodes[-factor:])
    return [(SOURCE, 0), *((f"{name}-ledger", n) for name in topics for n in range(2))]


async def _check_replicas(world, queues, stored):
    """Any of them may serve a reader, or lead one day."""
    for topic, partition in queues:
        wanted = {value for *queue, value in stored if queue == [topic, partition]}
        for node in world.record_of(topic, partition).hosts:
            copy = await world.copy_on(node, topic, partition)
            assert set(copy.values()) == wanted, f"the replicas of {topic}-{partition} differ"


def _problems(world):
    expelled = [b.member.cluster.expelled for b in world.brokers.values()]
    problems = [problem for broker in world.brokers.values() for problem in broker.problems()]
    return problems + [each.result() for each in expelled if each.done()]


@contextmanager
def no_failures_logged():
    """A node goes on after a bug, and repairs damage, and either would hide one."""

    def note(record):
        text = logging.Formatter().format(record)
        if record.exc_info or "damaged" in text:
            failures.append(text)

    failures, handler, logger = [], logging.Handler(logging.WARNING), logging.getLogger("siltmq")
    handler.emit = note
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
    assert not failures, failures[0]
