"""A simulated broker with all three tiers, and what its files should look like."""

import asyncio
import random
from pathlib import Path

from siltmq._storage.files.manifest import Manifest
from tests.support.direct import fetch, produce, read_all, shard_of
from tests.support.simulated_store import SimulatedStore
from tests.support.simulation import SimulatedDisk, open_broker

SHARD = Path("/data/shard-2")
WARM = Path("/warm/settled")
WARM_S, COLD_S = 60, 240
# A segment is sealed at half the age, and the mover looks every 15 s.
UNTIL_WARM_S, UNTIL_COLD_S = WARM_S * 1.5 + 30, COLD_S * 1.5 + 30
LATE_S = 15 * 60
WARM_ONLY = {"tier.warm.dir": "/warm", "tier.warm.after.ms": WARM_S * 1000}
COLD_ONLY = {"tier.cold.url": "s3://simulated/cold", "tier.cold.after.ms": COLD_S * 1000}
TIERS = WARM_ONLY | COLD_ONLY
QUICK = TIERS | {
    "tier.warm.after.ms": "2s",
    "tier.cold.after.ms": "8s",
    "log.cleaner.backoff.ms": "1s",
    "log.retention.check.interval.ms": "1s",
}
READ_FAULTS = [("down", True), ("delay_s", 100), ("short_reads", True), ("wrong_reads", True)]
COMMON = {"log.retention.check.interval.ms": "20s"}


class Site:
    """A disk, a store, the broker on them, and every value that it has acknowledged."""

    def __init__(self, settings=TIERS, *, disk=None, store=None, sent=None):
        self.settings = settings
        self.disk = disk or SimulatedDisk()
        self.store = store or SimulatedStore()
        self.sent = {key: list(values) for key, values in (sent or {}).items()}

    async def start(self):
        self.broker = await open_broker(self.disk, COMMON | self.settings, self.store)
        return self

    async def restart(self, settings=None, *, loses_index=False):
        await self.broker.close()
        for path in self.disk.files("/data") if loses_index else ():
            if "index" in path.parts:
                self.disk.tamper(path, None)
        self.settings = self.settings if settings is None else settings
        await self.start()

    async def create(self, topic, partitions=1, configs=None):
        await self.broker.topics.create(topic, partitions, None, configs or {})
        self.sent |= {(topic, partition): [] for partition in range(partitions)}

    async def write(self, topics, rounds=5, size=40, per_batch=1):
        """Interleaves the partitions of these topics."""
        for _ in range(rounds):
            for (topic, partition), sent in self.sent.items():
                if topic in topics:
                    offsets = range(len(sent), len(sent) + per_batch)
                    values = [value(topic, partition, offset, size) for offset in offsets]
                    await produce(self.broker, topic, values, partition)
                    sent += values

    async def read(self, topic, partition=0, **options):
        return list((await read_all(self.broker, topic, partition, **options)).values())

    async def assert_all_is_served(self):
        for (topic, partition), sent in list(self.sent.items()):
            assert await self.read(topic, partition) == sent

    async def delete(self, topic):
        await self.broker.topics.delete(topic)
        self.sent = {key: sent for key, sent in self.sent.items() if key[0] != topic}

    def manifest(self) -> Manifest:
        return shard_of(self.broker, next(iter(self.sent))[0]).files.manifest

    def warm_files(self):
        return self.disk.files(WARM) if self.disk.is_directory(WARM) else {}

    def tiers_holding(self, topic, offset=0, partition=0):
        """By the bytes themselves, whatever the manifest says."""
        needle = mark(topic, partition, offset)
        contents = {
            "hot": self.disk.files("/data"),
            "warm": self.warm_files(),
            "cold": self.store.objects,
        }
        return {
            tier for tier, files in contents.items() if any(needle in f for f in files.values())
        }

    def assert_nothing_is_leaked(self):
        manifests = [shard.files.manifest for shard in self.broker.shards]
        listed = {r.name for each in manifests for r in each.settled.values() if r.tier != "hot"}
        stored = {f"{self.store.url}/{name}" for name in self.store.objects}
        assert stored | set(map(str, self.warm_files())) == listed
        assert not any(each.strays or each.unfinished for each in manifests)
        logged = [entry for shard in self.broker.shards for entry in shard.state.objects.entries()]
        assert {entry.step for entry in logged} <= {"announce"}
        assert len(logged) == len(self.store.objects)


async def answer_to_fetch(site, topic, offset=0):
    """A fetch may come back empty while the store is still being asked."""
    for _ in range(200):
        error, records = await fetch(site.broker, topic, offset, wait_ms=500)
        if error or records:
            return error, records
    raise AssertionError("the fetches bring neither messages nor an error")


async def error_of_fetch(site, topic, offset=0):
    return (await answer_to_fetch(site, topic, offset))[0]


def now_s():
    return asyncio.get_running_loop().time()


def mark(topic, partition, offset):
    return f"<{topic}:{partition}:{offset}>".encode()


def value(topic, partition, offset, size):
    head = mark(topic, partition, offset)
    return head + random.Random(head).randbytes(max(0, size - len(head)))


async def site_with_data(tier="hot", settings=TIERS, **options):
    """Topic `a` has two partitions and `b` one, and all of their messages lie on this tier."""
    site = await Site(settings, **options).start()
    await site.create("a", 2)
    await site.create("b")
    await site.write("ab")
    await asyncio.sleep({"hot": 0, "warm": WARM_S + 20, "cold": COLD_S + 20}[tier])
    assert site.tiers_holding("a") == {tier}
    return site
