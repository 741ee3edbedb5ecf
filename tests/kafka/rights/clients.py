"""A user's connection to the real handlers, in virtual time."""

from siltmq._broker.access.rules import Operation, Resource
from tests.support import handlers
from tests.support.access import make_user
from tests.support.admin_requests import codes, new_topic
from tests.support.batches import build_batch
from tests.support.data_requests import outcomes, produce_request
from tests.support.share_requests import by_topic, sessions_of
from tests.support.wire import request

READ, WRITE, DESCRIBE = Operation.READ, Operation.WRITE, Operation.DESCRIBE
TOPIC, GROUP = Resource.TOPIC, Resource.GROUP
DENIED = "topic_authorization_failed"


class Client:
    def __init__(self, core, caller, fetches=None):
        self._core = core
        self.context = handlers.connect(core, sessions_of(core), caller=caller)
        self.context.fetch_sessions = fetches or self.context.fetch_sessions

    def call(self, message):
        return handlers.call(self._core, message, self.context)

    def ask(self, api, version, **fields):
        return self.call(request(api, version, **fields))

    async def create(self, *names, settings=None):
        topics = [new_topic(name, settings=settings) for name in names]
        reply = await self.ask("create_topics", 7, topics=topics)
        assert set(codes(reply.topics)) == {"none"}
        return reply.topics[0].topic_id

    async def write(self, value, topic="orders", **producer):
        return outcomes(await self.call(produce_request(build_batch([value], **producer), topic)))[
            0
        ]

    async def listed(self):
        return [each.name for each in (await self.ask("metadata", 12, topics=None)).topics]

    def share(self, topic_id, member="m", epoch=0, acknowledged=(), **fields):
        topics = by_topic({(topic_id, 0): acknowledged})
        seat = {"group_id": "billing", "member_id": member, "share_session_epoch": epoch}
        limits = {"max_records": 9, "batch_size": 9, "max_bytes": 1 << 20}
        return self.ask("share_fetch", 2, **seat, **limits, topics=topics, **fields)

    async def start_sharing(self):
        """The id of a new topic, which the group reads from its start."""
        topic_id = await self.create("orders")
        topics = [{"topic_name": "orders", "partitions": [{"partition_index": 0}]}]
        await self.ask("alter_share_group_offsets", 0, group_id="billing", topics=topics)
        return topic_id


async def client_of(scene, user, tenant, acls=None, fetches=None):
    return Client(scene.core, await make_user(scene.core, user, tenant, acls), fetches)
