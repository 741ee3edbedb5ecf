"""One life of a broker: it starts, is checked, does some work, and dies at a chosen disk step."""

import asyncio
import copy
import pickle
from contextlib import suppress

from siltmq._errors import ErrorCode, RefusedError
from tests.simulation.model import (
    GROUP,
    PARTITIONS,
    TOPIC_SETTINGS,
    TopicModel,
    check_content,
    check_look_up,
    record_for,
)
from tests.support import direct
from tests.support.simulation import open_broker, simulate

SETTINGS = {"log.segment.bytes": 1024, "log.index.interval.bytes": 300}
BUSY_SETTINGS = SETTINGS | {
    "log.cleaner.backoff.ms": 700,
    "log.cleaner.dedupe.buffer.size": 1024,
    "log.retention.check.interval.ms": 1100,
    "max.open.files": 16,
    "tier.warm.dir": "/warm",
    "tier.warm.after.ms": "4s",
    "tier.cold.url": "s3://simulated/cold",
    "tier.cold.after.ms": "9s",
}
"""With these, settling, compaction, retention and moves run all the time."""
_CAPACITY = 64 << 20
_MAX_IN_FLIGHT = 5


def live(disk, model, actions, ending, at_step=None, settings=SETTINGS, wrecks=None):
    """Returns the disk and the model as they were at the end.

    `ending` is "kill", "power cut" or "stop"; a stop that `at_step` interrupts is a power cut.
    `wrecks` is given what an ending at each step would have left.
    """
    ended = []

    def remains(cut_short):
        topics = pickle.loads(pickle.dumps(model.topics))  # many times quicker than deepcopy
        survivor = copy.deepcopy(model, {id(model.topics): topics})
        survivor.now_s = asyncio.get_running_loop().time()
        survivor.lost_power |= ending == "power cut" or (ending == "stop" and cut_short)
        return disk.after_kill() if ending == "kill" else disk.after_power_cut(), survivor

    def end():
        if not ended:
            ended.extend(remains(at_step is not None and len(disk.history) > at_step))

    async def run():
        disk.taken_by_others = 0
        model.store.heal()
        broker = await open_broker(disk, settings, model.store)
        await model.check(broker)
        await Clients(broker, model, disk).perform(actions, finish=ending == "stop")
        if ending == "stop":
            await broker.close()

    async def story():
        task = asyncio.create_task(run())

        def before_step(operation, path):
            if wrecks is not None and not ended:
                wrecks.append(remains(cut_short=True))
            if at_step is not None and len(disk.history) > at_step and not ended:
                end()
                task.cancel()

        disk.before_step = before_step
        with suppress(asyncio.CancelledError):
            await task
        end()

    simulate(story(), model.now_s)
    return ended


class Clients:
    def __init__(self, broker, model, disk):
        self._disk = disk
        self._broker = broker
        self._model = model
        self._background = []

    async def perform(self, actions, finish):
        for name, topic in self._model.topics.items():
            for index, partition in enumerate(topic.partitions):
                for start, end in list(partition.unanswered):
                    self._send(name, index, partition, start, end)
        for action, *arguments in actions:
            await getattr(self, action)(*arguments)
        if finish:
            await self.wait_for_answers()
        for task in self._background:
            if task.done():
                task.result()

    async def pause(self, milliseconds):
        await asyncio.sleep(milliseconds / 1000)

    async def wait_for_answers(self):
        await asyncio.gather(*self._background)

    async def produce(self, name, index, count):
        partition = await self._partition(name, index)
        if len(partition.unanswered) == _MAX_IN_FLIGHT:
            await self.wait_for_answers()
        self._send(name, index, partition, *self._make_batch(name, index, count))

    async def fill_disk(self, name, index, milliseconds):
        """Another program takes every byte for a while, and a producer retries."""
        partition = await self._partition(name, index)
        await self.wait_for_answers()
        self._disk.capacity, self._disk.taken_by_others = _CAPACITY, _CAPACITY
        start, end = self._make_batch(name, index, 3)
        outcome = self._start(name, index, partition, start, end)
        await self.pause(milliseconds)
        self._disk.capacity = None
        while (await outcome)[0] == ErrorCode.KAFKA_STORAGE_ERROR:
            await self.pause(100)
            outcome = self._start(name, index, partition, start, end)
        self._send(name, index, partition, start, end)
        await self.pause(2000)

    async def cut_off_store(self, milliseconds):
        self._model.store.down = True
        await self.pause(milliseconds)
        self._model.store.heal()

    async def look_up(self, name, index, number):
        await self._partition(name, index)
        await check_look_up(
            self._broker, name, index, self._model.topics[name].partitions[index], number
        )

    async def read_everything(self, name, index):
        await check_content(self._broker, name, index, await self._partition(name, index))

    async def consume(self, name, index):
        partition = await self._partition(name, index)
        offset = max(direct.bounds(self._broker, name, index)[0], partition.promised - 3)
        error, records = await direct.fetch(self._broker, name, offset, index)
        assert error in (ErrorCode.NONE, ErrorCode.OFFSET_OUT_OF_RANGE)
        for record in records:
            assert record.value == partition.sent[record.offset].value
            partition.promised = max(partition.promised, record.offset + 1)

    async def trim(self, name, index, percent):
        partition = await self._partition(name, index)
        offset = direct.bounds(self._broker, name, index)[1] * percent // 100
        partition.trim_asked = max(partition.trim_asked, offset)
        await direct.partition_of(self._broker, name, index).delete_before(offset)
        partition.trim_answered = max(partition.trim_answered, offset)

    async def commit(self, name, index):
        partition = await self._partition(name, index)
        offset = direct.bounds(self._broker, name, index)[1]
        partition.offsets.add(offset)
        partition.read_up_to = max(partition.read_up_to, offset)
        assert await direct.commit_offset(self._broker, GROUP, name, offset, index) == {}
        partition.offsets = {offset}

    async def delete_group(self):
        partitions = [p for topic in self._model.topics.values() for p in topic.partitions]
        for partition in partitions:
            partition.offsets.add(-1)
        await self._broker.groups.membership.delete([GROUP])
        for partition in partitions:
            partition.offsets = {-1}

    async def delete_topic(self, name):
        if name in self._model.topics:
            self._model.topics[name].certain = False
            await self._broker.topics.delete(name)
            del self._model.topics[name]

    async def take_producer_id(self):
        producer_id = await self._broker.producer_ids.allocate()
        assert producer_id not in self._model.producer_ids
        self._model.producer_ids.add(producer_id)

    async def checkpoint(self):
        async def checkpoint(shard):
            with suppress(RefusedError):  # a dedicated shard goes with its topic
                await shard.checkpoint()

        self._background += [asyncio.create_task(checkpoint(s)) for s in self._broker.shards]

    async def enforce_retention(self):
        await self._broker.housekeeping.upkeep.enforce_retention()

    async def _partition(self, name, index):
        if name not in self._model.topics:
            expected = self._model.topics[name] = TopicModel()
            topic = await self._broker.topics.create(name, PARTITIONS, None, TOPIC_SETTINGS[name])
            expected.id, expected.certain = topic.id, True
        return self._model.topics[name].partitions[index]

    def _make_batch(self, name, index, count):
        topic = self._model.topics[name]
        partition = topic.partitions[index]
        start = len(partition.sent)
        partition.sent += [record_for(topic.id, index, n) for n in range(start, start + count)]
        partition.unanswered.append((start, start + count))
        return start, start + count

    def _start(self, name, index, partition, start, end):
        values = partition.sent[start:end]
        return direct.send(
            self._broker, name, values, index, producer_id=7, producer_epoch=0, base_sequence=start
        )

    def _send(self, name, index, partition, start, end):
        outcome = self._start(name, index, partition, start, end)

        async def await_answer():
            assert await outcome == (ErrorCode.NONE, start), "a retry must keep its first offset"
            partition.unanswered.remove((start, end))
            partition.promised = max(partition.promised, end)

        self._background.append(asyncio.create_task(await_answer()))
