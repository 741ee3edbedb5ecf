"""A member of a share group that speaks through the real handlers, in virtual time.

Unless a story says otherwise, its group is "billing" and it reads the topic "orders".
"""

from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from siltmq._kafka.share.sessions import ShareSessions
from tests.support.batches import parse_batches
from tests.support.handlers import call, connect
from tests.support.wire import request

GAP, ACCEPT, RELEASE, REJECT, RENEW = range(5)
OPENING, CLOSING = 0, -1
FROM_THE_START = {"share.auto.offset.reset": "earliest"}

_SESSIONS = WeakKeyDictionary()


def sessions_of(broker):
    """As the broker's listener would keep them."""
    if broker.shards not in _SESSIONS:
        _SESSIONS[broker.shards] = ShareSessions(broker)
    return _SESSIONS[broker.shards]


def configure(broker, settings, group_id="billing"):
    changes = {key: str(value) for key, value in settings.items()}
    return broker.configure_group(group_id, lambda old: {**old, **changes}, False)


def by_topic(acknowledgements):
    """From {(topic id, partition): [(first offset, last offset, type, ...)]}."""
    topics = {}
    for (topic_id, index), batches in acknowledgements.items():
        listed = [
            {"first_offset": first, "last_offset": last, "acknowledge_types": types}
            for first, last, *types in batches
        ]
        partition = {"partition_index": index, "acknowledgement_batches": listed}
        topics.setdefault(topic_id, []).append(partition)
    return [{"topic_id": key, "partitions": each} for key, each in topics.items()]


def partitions_in(reply):
    return [each for topic in reply.responses for each in topic.partitions]


def delivered(reply):
    """As a consumer reads a reply: the count of deliveries of each value."""
    assert reply.error_code == 0, reply
    return {
        record.value: span.delivery_count
        for partition in partitions_in(reply)
        for batch in parse_batches(partition.records)
        for record in batch.records
        for span in partition.acquired_records
        if span.first_offset <= record.offset <= span.last_offset
    }


def verdicts_on(reply, verdict):
    """For all that a reply has leased."""
    return {
        (topic.topic_id, each.partition_index): [
            (span.first_offset, span.last_offset, verdict) for span in each.acquired_records
        ]
        for topic in reply.responses
        for each in topic.partitions
        if each.acquired_records
    }


@dataclass(eq=False)
class ShareMember:
    run: object
    """Runs `work(broker)` on the node that it is connected to."""
    id: str
    group_id: str = "billing"
    version: int = 2
    epoch: int = 0
    session_epoch: int = OPENING
    assigned: list = field(default_factory=list)
    """Pairs of topic id and partition."""
    context: object = None

    async def ask(self, api, version=None, /, **fields):
        def send(broker):
            if self.context is None or self.context.broker is not broker:
                self.context = connect(broker, sessions_of(broker))
            return call(broker, request(api, version, **fields), self.context)

        version = self.version if version is None else version
        return await self.run(send)

    def disconnect(self):
        context, self.context, self.session_epoch = self.context, None, OPENING
        context.is_closed = True
        context.share_sessions.disconnect(context)

    async def beat(self, **fields):
        me = {"group_id": self.group_id, "member_id": self.id, "member_epoch": self.epoch}
        reply = await self.ask("share_group_heartbeat", 1, **me | fields)
        if reply.error_code == 0:
            self.epoch = reply.member_epoch
        if reply.assignment is not None:
            given = reply.assignment.topic_partitions
            self.assigned = [(each.topic_id, n) for each in given for n in each.partitions]
        return reply

    async def join(self, *topics):
        reply = await self.beat(member_epoch=0, subscribed_topic_names=topics or ["orders"])
        assert reply.error_code == 0, reply
        return self

    async def leave(self):
        assert (await self.beat(member_epoch=-1)).error_code == 0

    async def fetch(self, acknowledgements=None, **fields):
        named = dict.fromkeys(self.assigned, ()) if self.session_epoch == OPENING else {}
        usual = {"max_records": 500, "batch_size": 500, "max_bytes": 1 << 20, "max_wait": 0}
        topics = by_topic(named | (acknowledgements or {}))
        return await self._in_session("share_fetch", usual | {"topics": topics} | fields)

    async def take(self, **fields):
        return delivered(await self.fetch(**fields))

    async def acknowledge(self, acknowledgements, **fields):
        fields = {"topics": by_topic(acknowledgements)} | fields
        return await self._in_session("share_acknowledge", fields)

    async def settle(self, *batches, **fields):
        """In its first partition. Returns the name of the error."""
        reply = await self.acknowledge({self.assigned[0]: batches}, **fields)
        return (reply.error_code or partitions_in(reply)[0].error_code).name

    async def _in_session(self, api, fields):
        me = {"group_id": self.group_id, "member_id": self.id}
        fields = me | {"share_session_epoch": self.session_epoch} | fields
        reply = await self.ask(api, **fields)
        if reply.error_code == 0:
            self.session_epoch = fields["share_session_epoch"] + 1
        return reply


def member_of(scene, name, **traits):
    """For a scene of `group_stories`."""
    return ShareMember(lambda work: work(scene.core), name, **traits)
