"""A stage for stories about consumer groups: the real broker, in virtual time.

    @story({"group.max.size": 2})
    async def test_something(scene):
        ann, bob = await scene.stable("ann", "bob")

Unless a story says otherwise, its group is "billing" and its members read the topic "orders".
A request that may wait is returned as a task, so that the story can go on meanwhile.
"""

import asyncio
import inspect
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import wraps
from random import Random

import pytest

from siltmq._broker.core import BrokerCore
from siltmq._broker.groups import ClassicProfile, Identity, Join, Position, Sync
from siltmq._config import Settings
from siltmq._errors import ErrorCode, RefusedError
from tests.support.group_requests import subscription
from tests.support.simulation import DATA_DIR, SimulatedDisk, simulate, virtual_clock


def story(settings=None):
    """Run an async test in a new scene, which is its first argument."""

    def decorate(test):
        async def play(*args, **kwargs):
            scene = Scene(settings or {})
            await scene.open()
            await scene.create_topic("orders")
            await test(scene, *args, **kwargs)

        @wraps(test)
        def run(*args, **kwargs):
            simulate(play(*args, **kwargs))

        _scene, *for_pytest = inspect.signature(test).parameters.values()
        run.__signature__ = inspect.Signature(for_pytest)
        return run

    return decorate


async def moment():
    """Long enough for requests to arrive and writes to be synced, and too short for a timeout."""
    await asyncio.sleep(0.05)


@contextmanager
def refused(code):
    with pytest.raises(RefusedError) as caught:
        yield
    assert caught.value.code == code


class Scene:
    def __init__(self, settings):
        self._settings = {"log.dirs": DATA_DIR, **settings}
        self._disk = SimulatedDisk()
        self._skipped_ms = 0

    async def open(self):
        settings, rng = Settings.from_mapping(self._settings), Random(self._disk.rng.random())
        self.core = await BrokerCore.open(settings, self._disk, self._clock, rng)
        self.groups = self.core.groups

    async def restart(self):
        await self.core.close()
        await self.open()

    async def cut_power(self, new_settings=None):
        self._disk = self._disk.after_power_cut()
        self._settings |= new_settings or {}
        await self.restart()

    def break_disk(self):
        self._disk.fail("sync", path_part="coordinator")

    def skip_minutes(self, minutes):
        """Move the wall clock alone, so that no session ends."""
        self._skipped_ms += minutes * 60_000

    def _clock(self):
        return virtual_clock() + self._skipped_ms

    async def create_topic(self, name):
        await self.core.topics.create(name, 1, None, {})

    def queue_id(self, topic):
        return self.core.topics.get(topic).queue_id(0)

    @property
    def group(self):
        return self.groups.find("billing")

    def member_ids(self):
        return [member.id for member in self.group.members]

    def offsets(self, group_id="billing"):
        return {
            topic: found[0].offset for topic, found in self.groups.offsets.fetch(group_id).items()
        }

    def commit(self, offset, topic="orders", group_id="billing"):
        """Commit from outside the group, as an operator does."""
        positions = {(topic, 0): Position(offset)}
        return asyncio.create_task(self.groups.offsets.commit(group_id, Identity(), -1, positions))

    def consumer(self, name, **traits):
        return Consumer(self, name, **traits)

    def static(self, name, **traits):
        return Consumer(self, name, instance_id=name, **traits)

    async def stable(self, *members):
        """Form a stable group that the first member leads. Each is assigned its own name."""
        members = [self.consumer(each) if isinstance(each, str) else each for each in members]
        await members[0].join()
        if members[1:]:
            await self.rejoin(*members[1:], members[0])
        shares = {member: member.name.encode() for member in members}
        await asyncio.gather(*(member.sync(shares) for member in members))
        return members

    async def rejoin(self, *members):
        await asyncio.gather(*(member.join() for member in members))


@dataclass(eq=False)
class Consumer:
    scene: Scene
    name: str
    group_id: str = "billing"
    id: str = ""
    instance_id: str | None = None
    generation: int = -1
    session_timeout_ms: int = 30_000
    rebalance_timeout_ms: int = 60_000
    protocol_type: str = "consumer"
    protocols: dict = field(default_factory=lambda: {"range": subscription("orders")})

    @property
    def identity(self):
        return Identity(self.id, self.instance_id)

    def join(self, protocols=None, confirms_member_id=False):
        self.protocols = protocols or self.protocols
        timeouts = self.session_timeout_ms, self.rebalance_timeout_ms
        profile = ClassicProfile(self.name, "127.0.0.1", *timeouts, self.protocols)
        request = Join(self.identity, self.protocol_type, profile, confirms_member_id)

        async def join():
            joined = await self.scene.groups.membership.join(self.group_id, request)
            self.id, self.generation = joined.member_id, joined.generation
            return joined

        return _unattended(join())

    def sync(self, shares=None):
        assignments = {member.id: share for member, share in (shares or {}).items()}
        request = Sync(self.identity, self.generation, assignments)
        return _unattended(self.scene.groups.membership.sync(self.group_id, request))

    def heartbeat(self):
        try:
            self.scene.groups.membership.heartbeat(self.group_id, self.identity, self.generation)
        except RefusedError as refusal:
            return refusal.code
        return ErrorCode.NONE

    async def beat_for(self, seconds):
        """Send a heartbeat each second, and return the last answer."""
        for _ in range(seconds):
            await asyncio.sleep(1)
            answer = self.heartbeat()
        return answer

    def leave(self):
        return self.scene.groups.membership.leave(self.group_id, [self.identity])[0]

    async def commit(self, offset):
        positions = {("orders", 0): Position(offset)}
        groups = self.scene.groups
        return await groups.offsets.commit(self.group_id, self.identity, self.generation, positions)


def _unattended(request):
    """A task whose refusal is not an error if the story never asks how it ended."""
    task = asyncio.create_task(request)
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
    return task
