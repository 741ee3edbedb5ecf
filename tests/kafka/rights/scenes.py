"""What a request of the table finds in its tenant, and a picture of that to compare."""

from dataclasses import dataclass, replace
from itertools import count
from uuid import UUID, uuid4

from siltmq._broker.access.names import qualify
from siltmq._errors import RefusedError
from tests.support.admin_requests import create_topic
from tests.support.batches import TRANSACTIONAL, build_batch
from tests.support.consumer_requests import WireMember
from tests.support.data_requests import write
from tests.support.group_requests import commit, settle, subscription
from tests.support.sasl import upsertion
from tests.support.share_requests import by_topic, delivered

SECRET = b"what-was-sent"
OFFSET = 7_654_321_777
_NAMES = "topic", "fresh", "letters", "group", "transaction"
_NUMBERS = count(1000)


@dataclass
class Scene:
    topic: str
    fresh: str
    """A topic that is yet to be made."""
    letters: str
    group: str
    transaction: str
    user: str
    member: str
    topic_id: UUID
    generation: int = 1
    producer_id: int = 10**9
    directory: str = "/"
    answered: int = 0
    """Requests that have moved its share session on."""

    @classmethod
    def unstaged(cls):
        kinds = "orders", "fresh", "dlq.letters", "billing", "payments", "clerk", "member"
        number = next(_NUMBERS)
        return cls(*(f"{kind}-{number}" for kind in kinds), uuid4())

    def spelled_for(self, tenant):
        """With the names that the broker has for them."""
        prefix = "@:" if tenant == "default" else f"@{tenant}:"
        return replace(self, **{name: prefix + getattr(self, name) for name in _NAMES})

    def marks(self):
        """What a reply may hold only for one who has the right, or has sent it."""
        names = [getattr(self, name) for name in (*_NAMES, "user", "member")]
        return [*names, str(self.topic_id), SECRET.decode(), str(OFFSET)]

    @property
    def producer(self):
        """The fields by which its transactional producer names itself."""
        return {"transactional_id": self.transaction, "producer_id": self.producer_id}

    @property
    def seat(self):
        return {"group_id": self.group, "member_id": self.member}

    def transactional_batch(self, sequence=0):
        producer = {"producer_id": self.producer_id, "producer_epoch": 0}
        return build_batch([b"paid"], flags=TRANSACTIONAL, base_sequence=sequence, **producer)

    def acl(self):
        """Read on the topic, for the user."""
        resource = {"resource_type": 2, "resource_name": self.topic, "resource_pattern_type": 3}
        who = {"principal": f"User:{self.user}", "host": "*"}
        return resource | who | {"operation": 3, "permission_type": 3}

    def quota(self, rate):
        entity = [{"entity_type": "client-id", "entity_name": self.member}]
        return {"entity": entity, "ops": [{"key": "producer_byte_rate", "value": float(rate)}]}

    def share_fetch(self):
        limits = {"max_records": 10, "batch_size": 10, "max_bytes": 1 << 20}
        return self.seat | limits | {"topics": by_topic({(self.topic_id, 0): ()})}

    def share_offsets(self, offset):
        partitions = [{"partition_index": 0, "start_offset": offset}]
        topics = [{"topic_name": self.topic, "partitions": partitions}]
        return {"group_id": self.group, "topics": topics}


def with_topic(client, scene):
    scene.topic_id = create_topic(client, scene.topic)
    assert write(client, [SECRET], scene.topic) == 0


def with_view(client, scene):
    create_topic(client, scene.fresh, -1, {"view.source": scene.topic})


def with_directory(client, scene):
    scene.directory = client.ask("describe_log_dirs", 4, topics=[]).results[0].log_dir


def with_offset(client, scene):
    assert commit(client, {0: OFFSET}, topic=scene.topic, group_id=scene.group) == ["none"]


def with_classic_member(client, scene):
    protocols = [{"name": "range", "metadata": subscription(scene.topic)}]
    me = settle(client, scene.group, protocols=protocols)
    scene.member, scene.generation = me["member_id"], me["generation_id"]


def with_consumer(client, scene):
    WireMember(client, scene.member, scene.group).settle(1, subscribed_topic_names=[scene.topic])


def with_share_member(client, scene):
    names = [scene.topic]
    reply = client.ask("share_group_heartbeat", 1, **scene.seat, subscribed_topic_names=names)
    assert reply.error_code == 0


def with_share_offset(client, scene):
    assert client.ask("alter_share_group_offsets", 0, **scene.share_offsets(0)).error_code == 0


def with_lease(client, scene):
    with_share_offset(client, scene)
    assert delivered(client.ask("share_fetch", 2, **scene.share_fetch())) == {SECRET: 1}


def with_producer(client, scene):
    fields = {"transactional_id": scene.transaction, "transaction_timeout": 600_000}
    scene.producer_id = client.ask("init_producer_id", 5, **fields).producer_id


def with_transaction(client, scene):
    with_producer(client, scene)
    data = [{"index": 0, "records": scene.transactional_batch()}]
    topics = [{"name": scene.topic, "partition_data": data}]
    client.ask("produce", 12, transactional_id=scene.transaction, acks=-1, topic_data=topics)
    reply = client.ask("add_offsets_to_txn", 4, **scene.producer, group_id=scene.group)
    assert reply.error_code == 0


def with_acl(client, scene):
    assert client.ask("create_acls", 3, creations=[scene.acl()]).results[0].error_code == 0


def with_quota(client, scene):
    assert client.ask("alter_client_quotas", 1, entries=[scene.quota(9)]).entries[0].error_code == 0


def with_user(client, scene):
    reply = client.ask("alter_user_scram_credentials", 0, upsertions=[upsertion(scene.user)])
    assert reply.results[0].error_code == 0


async def picture(core, tenant, scene):
    """All that a request about the scene could change."""
    group_id, access = qualify(tenant, scene.group), core.catalog.access
    group, user = core.groups.find(group_id), access.users.get(scene.user)
    try:
        transaction = core.transactions.describe(qualify(tenant, scene.transaction))
    except RefusedError:
        transaction = None
    return {
        "topics": [_topic(core, qualify(tenant, name)) for name in (scene.topic, scene.fresh)],
        "members": group and sorted(member.id for member in group.members),
        "offsets": core.groups.offsets.fetch(group_id),
        "leases": core.groups.is_share(group_id) and await core.work.progress(group_id),
        "group settings": core.catalog.group_overrides.get(group_id),
        "transaction": transaction,
        "rules": sorted(access.acls_of(tenant, f"User:{scene.user}")),
        "quotas": repr(access.quotas.get(tenant)),
        "user": user and (user.tenant, user.verifiers),
    }


def _topic(core, name):
    if (topic := core.topics.get(name)) is None:
        return None
    first = core.partitions.require(topic, 0)
    offsets = first.start_offset, first.stable_offset, first.end_offset
    return topic.id, topic.partition_count, dict(topic.overrides), offsets
