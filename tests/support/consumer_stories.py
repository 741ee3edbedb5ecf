"""A client of the consumer protocol that speaks straight to a coordinator, in virtual time.

It behaves as Kafka's do: it reports what it owns when that changes, says everything again after
an error, and gives up all its partitions when it is fenced.
"""

import asyncio
from dataclasses import dataclass, field

from siltmq._broker.groups import Identity, Position
from siltmq._broker.groups.assigned.messages import Heartbeat
from siltmq._errors import ErrorCode, RefusedError

FENCED = (ErrorCode.FENCED_MEMBER_EPOCH, ErrorCode.UNKNOWN_MEMBER_ID, ErrorCode.GROUP_ID_NOT_FOUND)


@dataclass(eq=False)
class Client:
    call: object
    """Runs `work(broker)` on the coordinator's node."""
    id: str
    topics: tuple = ("orders",)
    pattern: str = ""
    instance_id: str | None = None
    assignor: str | None = None
    group_id: str = "billing"
    rebalance_timeout_ms: int = 20_000
    epoch: int = 0
    assigned: frozenset = frozenset()
    """The queues that it was last told of."""
    owned: frozenset = frozenset()
    """The queues that it reads."""
    interval_ms: int = 0
    _sent: dict = field(default_factory=dict)

    async def send(self, **fields):
        fields = {
            "member_id": self.id,
            "epoch": self.epoch,
            "instance_id": self.instance_id,
        } | fields
        beat = Heartbeat(**fields)
        return await self.call(
            lambda broker: broker.groups.membership.consumer_heartbeat(self.group_id, beat)
        )

    async def beat(self, *, obeys=True, loses_reply=False):
        state = {
            "topic_names": self.topics,
            "pattern": self.pattern,
            "assignor": self.assignor,
            "rebalance_timeout_ms": self.rebalance_timeout_ms,
            "owned": self.owned,
        }
        sent, self._sent = self._sent, {}
        try:
            answer = await self.send(
                **{key: value for key, value in state.items() if sent.get(key, ...) is not value}
            )
        except RefusedError as refusal:
            if refusal.code in FENCED:
                self.forget()
            raise
        if not loses_reply:
            self._sent, self.epoch, self.interval_ms = state, answer.epoch, answer.interval_ms
            if answer.assigned is not None and set(answer.assigned) != self.assigned:
                self.assigned = frozenset(answer.assigned)
            if obeys:
                self.owned = self.assigned
        return self

    def forget(self):
        self.epoch, self.assigned, self.owned, self._sent = 0, frozenset(), frozenset(), {}

    async def leave(self, epoch=-1):
        self.forget()
        await self.send(epoch=epoch)

    async def commit(self, offset, partition=0, topic="orders", epoch=None):
        positions = {(topic, partition): Position(offset)}
        sender = Identity(self.id), self.epoch if epoch is None else epoch
        refused = await self.call(
            lambda b: b.groups.offsets.commit(self.group_id, *sender, positions)
        )
        return refused.get((topic, partition), ErrorCode.NONE)


def client_of(scene, name, **traits):
    return Client(lambda work: work(scene.core), name, **traits)


def assert_one_owner_each(clients, exists=lambda queue: True):
    owned = [queue for client in clients for queue in client.owned if exists(queue)]
    assert len(owned) == len(set(owned)), clients


async def converge(*clients):
    """Three rounds are enough: to learn of a change, to let go, and to take over."""
    for _ in range(3):
        for client in clients:
            await client.beat()
            assert_one_owner_each(clients)
        await asyncio.sleep(0.01)
    return clients


async def beat_for(seconds, *clients, obeys=True):
    for _ in range(seconds):
        await asyncio.sleep(1)
        for client in clients:
            await client.beat(obeys=obeys)


def queues_of(broker, *names):
    topics = map(broker.topics.require, names)
    return {topic.queue_id(index) for topic in topics for index in range(topic.partition_count)}
