"""Members and topics come and go, replies are lost and the power fails, in any order."""

import asyncio
from contextlib import suppress
from itertools import count
from random import Random

import pytest

from siltmq._broker.groups import ConsumerState
from siltmq._errors import ErrorCode, RefusedError
from siltmq._loop import steps
from tests.support.consumer_stories import Client, assert_one_owner_each, converge, queues_of
from tests.support.group_stories import story

TOPICS = ["orders", "eu-1", "eu-2"]
SUBSCRIPTIONS = [(("orders",), ""), (("orders", "eu-1"), ""), ((), "eu-.*"), (("orders",), ".*2")]
ACTS = {
    "beat": 30,
    "dawdle": 10,
    "lose reply": 5,
    "subscribe": 3,
    "leave": 2,
    "crash": 1,
    "change topic": 3,
    "cut power": 1,
    "pause": 2,
}
PATIENCE_S = 15
"""Less than both timeouts. A client that is out of touch for longer stops reading."""


class History:
    def __init__(self, scene, seed):
        self.scene, self.rng, self.ids = scene, Random(seed), count()
        self.clients = [self.new_client(place) for place in range(5)]
        self.in_flight = {}
        self.good_at_s = {}
        self.power_cuts = 0

    def new_client(self, place):
        topics, pattern = self.rng.choice(SUBSCRIPTIONS)
        return Client(
            self.call,
            f"m{next(self.ids)}",
            topics=topics,
            pattern=pattern,
            instance_id=f"host-{place}" if place % 2 else None,
            assignor=self.rng.choice([None, None, "uniform", "range"]),
        )

    async def call(self, work):
        """A broker that has lost its power answers nobody."""
        power_cuts = self.power_cuts
        outcome = await work(self.scene.core)
        if self.power_cuts != power_cuts:
            raise RefusedError(ErrorCode.REQUEST_TIMED_OUT)
        return outcome

    async def step(self):
        (act,) = self.rng.choices(list(ACTS), ACTS.values())
        place = self.rng.randrange(len(self.clients))
        if act == "change topic":
            await self.change_topic(self.rng.choice(TOPICS))
        elif act == "cut power":
            self.power_cuts += 1
            await self.scene.cut_power()
        elif act == "pause":
            await self.land()
            await asyncio.sleep(self.rng.choice([5, 12, 50]))
        elif place not in self.in_flight or self.in_flight[place].done():
            self.in_flight[place] = asyncio.create_task(self.act(act, place))
        await asyncio.sleep(self.rng.choice([0, 0, 0.01]))

    async def act(self, act, place):
        client, now_s = self.clients[place], asyncio.get_running_loop().time()
        for each in self.clients:
            if now_s - self.good_at_s.get(each, now_s) > PATIENCE_S:
                each.forget()
        if act == "subscribe":
            client.topics, client.pattern = self.rng.choice(SUBSCRIPTIONS)
        if act in ("leave", "crash"):
            self.clients[place] = self.new_client(place)
        with suppress(RefusedError):
            if act == "leave":
                await client.leave(self.rng.choice([-1, -2]) if client.instance_id else -1)
            elif act != "crash":
                owned, assigned = client.owned, client.assigned
                await client.beat(obeys=act != "dawdle", loses_reply=act == "lose reply")
                if owned == assigned <= client.assigned and act != "lose reply":
                    self.good_at_s[client] = now_s
        assert_one_owner_each(self.clients, self.scene.core.topics.has_queue)

    async def change_topic(self, name):
        topics = self.scene.core.topics
        if (topic := topics.get(name)) is None:
            await topics.create(name, self.rng.randint(1, 6), None, {})
        elif self.rng.random() < 0.6:
            await topics.grow(name, topic.partition_count + self.rng.randint(1, 3))
        else:
            await topics.delete(name)

    async def land(self):
        await asyncio.gather(*self.in_flight.values())


@pytest.mark.parametrize("seed", range(24))
@story()
async def test_no_partition_ever_has_two_owners_and_the_group_converges(scene, monkeypatch, seed):
    if seed % 2:  # as in a large group, whose planning takes many turns
        monkeypatch.setattr(steps, "_TURN_COST", 30)
    history = History(scene, seed)
    await scene.core.topics.grow("orders", 6)
    for _ in range(400):
        await history.step()
    await history.land()

    for _ in range(12):  # until those that crashed have timed out
        for place in range(len(history.clients)):
            await history.act("beat", place)
        await asyncio.sleep(5)
    clients = await converge(*history.clients)
    assert (scene.group.state, len(scene.group.members)) == (ConsumerState.STABLE, len(clients))
    wanted = {client: queues_of(scene.core, *topics_of(scene, client)) for client in clients}
    assert all(client.owned <= queues for client, queues in wanted.items())
    assert set().union(*(client.owned for client in clients)) == set().union(*wanted.values())


def topics_of(scene, client):
    matched = {"eu-.*": ["eu-1", "eu-2"], ".*2": ["eu-2"], "": []}[client.pattern]
    return filter(scene.core.topics.get, [*client.topics, *matched])
