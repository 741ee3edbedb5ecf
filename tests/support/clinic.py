"""Loads for the doctor to examine, in virtual time, and a machine that is made of files."""

import asyncio
from itertools import count
from pathlib import Path

from siltmq._broker.topics.topic import Draft, only
from tests.support import direct
from tests.support.access import admin_of
from tests.support.batches import Record
from tests.support.consumer_stories import Client
from tests.support.simulation import SimulatedDisk, open_broker, virtual_clock

NO_MACHINE = Path("/nonexistent")


def now_s():
    return asyncio.get_running_loop().time()


def make_machine(root, swappiness=60, swap_kib=0, swapped_kib=0, files=()):
    """`files` has further ones, by their paths."""
    contents = {
        "proc/sys/vm/swappiness": f"{swappiness}\n",
        "proc/meminfo": f"MemTotal:  8000000 kB\nSwapCached:  0 kB\nSwapTotal:  {swap_kib} kB\n",
        "proc/self/status": f"Name:\tpython\nVmSwap:\t  {swapped_kib} kB\n",
    }
    for path, text in (contents | dict(files)).items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)
    return root


def admit(core):
    """Has it sample as a server does, and keeps this machine's /proc out of it."""
    core.history.start()
    core.doctor.root = NO_MACHINE
    return core


async def open_patient(disk=None, settings=None):
    return admit(await open_broker(disk or SimulatedDisk(), settings))


async def examine(core, caller=None):
    return await core.doctor.examine(caller or admin_of(core))


def causes(report):
    return [finding.cause for finding in report.findings]


def the_only(report, cause):
    """Returns the finding, and its evidence as one text."""
    assert causes(report) == [cause], report
    return report.findings[0], " ".join(report.findings[0].evidence)


async def create(core, name, partitions=1, **settings):
    overrides = {key.replace("_", "."): value for key, value in settings.items()}
    only(await core.topics.create_many([Draft(name, partitions, None, overrides)]))


async def send(core, topic, messages=1, partition=0, *, size=10, key=None, age_ms=0):
    """As a front end does, it notes how long the answer took; but by the virtual clock."""
    began_s, record = now_s(), Record(bytes(size), key, timestamp=virtual_clock() - age_ms)
    await direct.produce(core, topic, [record] * messages, partition)
    core.history.requests.kafka["Produce"].observe(0, 0, now_s() - began_s)


async def keep_sending(core, topic, messages=10, *, pause_s=0.2, partitions=1, for_s=1e9, **fields):
    until_s = now_s() + for_s
    for turn in count():
        await send(core, topic, messages, turn % partitions, **fields)
        await asyncio.sleep(pause_s)
        if now_s() >= until_s:
            return


async def join(core, group, topic, member="a"):
    """A member that stays."""

    async def keep_beating():
        while True:
            await asyncio.sleep(3)
            await client.beat()

    client = Client(lambda work: work(core), member, (topic,), group_id=group)
    await client.beat()
    await client.beat()
    client.beating = asyncio.create_task(keep_beating())
    return client


async def keep_reading(core, client, per_s, *, commit_s=1.0, source=None):
    """It gets through partition 0 at that rate. `source` is the leader's core, if another."""
    topic, offset = client.group_id[: client.group_id.find(":") + 1] + client.topics[0], 0
    while True:
        await asyncio.sleep(commit_s)
        offset = min(offset + round(per_s * commit_s), direct.bounds(source or core, topic)[1])
        await client.commit(offset, topic=topic)
