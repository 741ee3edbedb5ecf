"""What befalls a simulated cluster. It never takes more than the cluster promises to survive."""

import asyncio
import contextvars
from contextlib import suppress

from siltmq._errors import ErrorCode, RefusedError
from tests.support.cluster.world import now_s, until

_PAUSES_S = (0, 0.003, 0.03, 0.2, 0.7, 2, 4.5)
_WEIGHTS = {
    "kill": 3,
    "cut_power": 3,
    "cut_all_power": 1,
    "crash_amid_file_changes": 3,
    "crash_next_leader": 3,
    "stop": 2,
    "restart": 9,
    "pause": 2,
    "isolate": 3,
    "cut_one_way": 2,
    "cut_off_etcd": 1,
    "stop_etcd": 1,
    "lose_etcd_replies": 2,
    "compact_etcd": 1,
    "fail_an_fsync": 1,
    "heal": 5,
    "wipe": 3,
    "move_shards": 2,
}


class Faults:
    def __init__(self, world, fragile, story, only):
        """Only the `fragile` nodes lose what they have not synced."""
        self._story = story
        self._world = world
        self._rng = world.rng
        self._nodes = sorted(world.disks)
        self._fragile = fragile
        self._stopping = {}
        self._failing = set()
        self._launches = []
        self._is_over = False
        # Each schedule leaves some kinds out, so that the others come in runs.
        kinds = only or [name for name in _WEIGHTS if self._rng.random() < 0.6]
        self._weights = {name: _WEIGHTS[name] for name in ("restart", "heal", *kinds)}

    async def strike(self):
        (name,) = self._rng.choices(list(self._weights), list(self._weights.values()))
        node = self._victim()
        self._note(name, node)
        if work := getattr(self, f"_{name}")(node):
            await work
        await asyncio.sleep(self._rng.choice(_PAUSES_S))
        self._raise_failed_starts()

    async def end(self):
        world, self._is_over = self._world, True
        self._note("end")
        world.heal()
        await asyncio.gather(*self._stopping.values())
        for node in self._nodes:
            if world.processes.get(node) in self._failing:
                world.cut_power(node)
            world.disks[node].before_step = lambda operation, path: None
        self._restart(None)
        await until(lambda: self._raise_failed_starts() or len(world.brokers) == len(self._nodes))
        nodes = [broker.member.cluster.registry.nodes for broker in world.brokers.values()]
        await until(lambda: all(len(each) == len(self._nodes) for each in nodes))
        await asyncio.sleep(1)
        for node in self._nodes:
            await world.retrying(lambda node=node: self._undrain(node))

    async def _undrain(self, node):
        try:
            await self._steward(drain=(node, False))
        except RefusedError as refusal:
            if "there is no node" not in str(refusal):
                raise
            # Its lease has lapsed while it was drained, and it has yet to enrol again.
            raise RefusedError(ErrorCode.REQUEST_TIMED_OUT, str(refusal)) from None

    def _raise_failed_starts(self):
        for launch in filter(asyncio.Task.done, self._launches):
            launch.result()

    def _note(self, *event):
        self._story.append((round(now_s(), 3), *event))

    def _victim(self):
        """Mostly a leader."""
        leaders = [each.leader for each in self._world.records().values()]
        return self._rng.choice([n for n in leaders + self._nodes if n in self._nodes])

    def _crash(self, node):
        if not self._is_over:
            self._note("crash", node)
            self._rng.choice((self._kill, self._cut_power))(node)

    def _crash_soon(self, node):
        delay_s = self._rng.choice((0, 0, 0.001, 0.01, 0.05))
        loop = asyncio.get_running_loop()
        loop.call_later(delay_s, self._crash, node, context=contextvars.Context())

    def _kill(self, node):
        self._world.kill(node)

    def _cut_power(self, node):
        (self._world.cut_power if node in self._fragile else self._world.kill)(node)

    def _cut_all_power(self, _):
        for node in self._nodes:
            self._cut_power(node)

    def _crash_amid_file_changes(self, node):
        """As in a truncation, a rebuild, a snapshot or settling."""
        self._restart_one(node)
        disk, left = self._world.disks[node], self._rng.randint(1, 20)

        def count(operation, path):
            nonlocal left
            left -= operation not in ("write", "sync")
            if left == 0:
                disk.before_step = lambda operation, path: None
                self._crash_soon(node)

        disk.before_step = count

    def _crash_next_leader(self, node):
        world, epochs = self._world, {n: r.epoch for n, r in self._world.records().items()}

        def look(key, value):
            for shard_id, record in world.records().items():
                if record.epoch > epochs.get(shard_id, -1) and record.leader in self._nodes:
                    world.etcd.on_change = lambda key, value: None
                    self._crash_soon(record.leader)
                    return

        world.etcd.on_change = look
        self._crash(node)

    async def _stop(self, node):
        world = self._world
        if node in world.brokers and world.processes[node] not in self._stopping:
            self._stopping[world.processes[node]] = asyncio.create_task(world.stop(node))
            await asyncio.sleep(0)

    def _restart(self, _):
        for node in self._nodes:
            if self._is_over or self._rng.random() < 0.7:
                self._restart_one(node)

    def _restart_one(self, node):
        if node not in self._world.processes:
            self._launches.append(self._world.launch(node))

    def _pause(self, node):
        if process := self._world.processes.get(node):
            process.pause()

    def _isolate(self, node):
        self._world.isolate(node, from_etcd=self._rng.random() < 0.6)

    def _cut_one_way(self, node):
        other = self._rng.choice([each for each in self._nodes if each != node])
        self._world.network.cuts.add((node, other)[:: self._rng.choice((1, -1))])

    def _cut_off_etcd(self, node):
        self._world.etcd.cut_off.add(node)

    def _stop_etcd(self, _):
        self._world.etcd.set_down(True)

    def _lose_etcd_replies(self, _):
        self._world.etcd.loss = self._rng.choice((0.1, 0.3, 0.6))

    def _compact_etcd(self, _):
        self._world.etcd.compact()

    def _fail_an_fsync(self, node):
        if node in self._world.brokers and node in self._fragile:
            self._world.disks[node].fail("sync", path_part=".log")
            self._failing.add(self._world.processes[node])

    def _heal(self, _):
        self._world.heal()

    def _wipe(self, node):
        """Not while a late request could make it the only member of a set of two replicas."""
        is_calm = node in self._fragile and now_s() > self._world.etcd.late_until_s
        if is_calm and all(map(self._is_whole, self._world.records().items())):
            self._note("wiped", node)
            self._world.wipe(node)
            self._launches.append(self._world.launch(node))

    def _is_whole(self, item):
        (shard_id, record), brokers = item, self._world.brokers
        shards = {n: n in brokers and brokers[n].shards.get(shard_id) for n in record.hosts}
        return all(
            shard and shard.files.manifest.copy == record.in_sync.get(node)
            for node, shard in shards.items()
        )

    async def _move_shards(self, node):
        drain = (node, self._rng.random() < 0.5) if node in self._world.processes else None
        with suppress(RefusedError):
            await self._steward(drain)

    async def _steward(self, drain):
        async def work(broker):
            steward = broker.member.cluster.steward
            if drain:
                await steward.drain(drain[0], is_draining=drain[1])
            await steward.rebalance()

        await self._world.on(self._world.any_node(), work, 1)
