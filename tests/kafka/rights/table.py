"""Every API's requests, with the rights that Apache Kafka asks for them.

A need is an operation and what it is on: a name of the scene, `cluster`, or `broker` for the
cluster in the default tenant. With `?`, its lack leaves something out instead of being an error.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

from tests.kafka.rights import scenes as s
from tests.support.admin_requests import BROKER, TOPIC, config_list, new_topic, resource
from tests.support.batches import build_batch
from tests.support.group_requests import join_fields
from tests.support.sasl import upsertion
from tests.support.share_requests import ACCEPT, by_topic

GROUP = 32


@dataclass
class Row:
    api: str
    needs: str
    fields: Callable
    """Makes the request's of a scene."""
    stage: Callable | None = None
    _: KW_ONLY
    case: str = ""
    older: tuple = ()
    """The versions to try besides the newest."""
    shows: str = ""
    """The mark of the scene that a granted request gets to see."""
    changes: bool = False
    instead: str = ""
    """A right that does as well as the first."""
    outcome: str = "none"
    by_id_from: int = 99
    has_global_name: bool = False


def partitions(scene, key="partitions", name="name", **fields):
    return [{name: scene.topic, key: [fields or 0]}]


def produce(scene, batch):
    topics = partitions(scene, "partition_data", index=0, records=batch)
    return {"acks": -1, "timeout": 30_000, "topic_data": topics}


def fetch(scene):
    topics = partitions(scene, name="topic", partition=0, partition_max_bytes=1 << 20)
    return {"topics": [topics[0] | {"topic_id": scene.topic_id}]}


def add_partitions(scene):
    fields = scene.producer | {"topics": partitions(scene)}
    return {f"v3_and_below_{name}": value for name, value in fields.items()}


def offsets(scene):
    topics = partitions(scene, partition_index=0, committed_offset=1)
    return {"group_id": scene.group, "topics": topics}


def offset_fetch(scene, topics):
    group = {"group_id": scene.group, "topics": topics}
    return group | {"groups": [group]}


def marker(scene):
    topics = partitions(scene, "partition_indexes")
    return {"markers": [{"producer_id": scene.producer_id, "topics": topics}]}


def coordinator(key, key_type):
    return {"key": key, "key_type": key_type, "coordinator_keys": [key]}


def member(scene):
    return scene.seat | {"generation_id": scene.generation}


def subscribe(scene):
    return scene.seat | {"subscribed_topic_names": [scene.topic]}


def acknowledge(scene):
    topics = by_topic({(scene.topic_id, 0): [(0, 0, ACCEPT)]})
    return scene.seat | {"share_session_epoch": 1 + scene.answered, "topics": topics}


def share_offsets(scene, topics):
    return {"groups": [{"group_id": scene.group, "topics": topics}]}


def settings(name, kind, changes):
    return {"resources": [resource(name, kind, configs=config_list(changes))]}


def acl_filter(scene):
    anything = dict.fromkeys(("resource_type_filter", "pattern_type_filter", "operation"), 1)
    return anything | {"permission_type": 1, "principal_filter": f"User:{scene.user}"}


def altering(api):
    dead_letters = "errors.deadletterqueue.topic.name"
    return [
        Row(
            api,
            "alter_configs topic",
            lambda x: settings(x.topic, TOPIC, {"retention.ms": "99999"}),
            changes=True,
        ),
        Row(
            api,
            "alter_configs group",
            lambda x: settings(x.group, GROUP, {"share.ordered": "true"}),
            case="group",
            changes=True,
        ),
        Row(api, "alter_configs broker", lambda x: settings("1", BROKER, {}), case="broker"),
        Row(
            api,
            "alter_configs fresh, read topic",
            lambda x: settings(x.fresh, TOPIC, {"view.filter": "a = 'b'"}),
            s.with_view,
            case="view",
            changes=True,
        ),
        Row(
            api,
            "alter_configs group, write letters",
            lambda x: settings(x.group, GROUP, {dead_letters: x.letters}),
            case="letters",
            changes=True,
        ),
    ]


MESSAGES = [
    Row(
        "produce",
        "write topic",
        lambda x: produce(x, build_batch([b"new"])),
        older=(3,),
        changes=True,
    ),
    Row(
        "produce",
        "write transaction, write topic",
        lambda x: produce(x, x.transactional_batch(1)) | {"transactional_id": x.transaction},
        s.with_transaction,
        case="transactional",
        changes=True,
    ),
    Row("fetch", "read topic", fetch, older=(4, 12), by_id_from=13, shows="secret"),
    Row(
        "list_offsets",
        "describe topic",
        lambda x: {"topics": partitions(x, partition_index=0, timestamp=-1)},
        older=(1,),
    ),
    Row(
        "offset_for_leader_epoch",
        "describe topic",
        lambda x: {"topics": partitions(x, name="topic", partition=0, current_leader_epoch=-1)},
        instead="cluster_action cluster",
    ),
    Row(
        "metadata",
        "describe topic",
        lambda x: {"topics": [{"name": x.topic}]},
        older=(0,),
        shows="topic",
    ),
    Row(
        "metadata",
        "describe topic",
        lambda x: {"topics": [{"topic_id": x.topic_id}]},
        case="id",
        by_id_from=0,
        shows="topic",
    ),
    Row(
        "metadata",
        "describe topic?",
        lambda x: {"topics": None},
        case="all",
        older=(1,),
        shows="topic",
    ),
    Row(
        "metadata",
        "create fresh, describe fresh",
        lambda x: {"topics": [{"name": x.fresh}]},
        case="creating",
        instead="create cluster",
        changes=True,
    ),
]

TRANSACTIONS = [
    Row(
        "init_producer_id",
        "idempotent_write cluster",
        lambda x: {"transactional_id": None},
        instead="write topic",
    ),
    Row(
        "init_producer_id",
        "write transaction",
        lambda x: {"transactional_id": x.transaction, "transaction_timeout": 9000},
        s.with_transaction,
        case="transactional",
        older=(0,),
        changes=True,
    ),
    Row(
        "add_partitions_to_txn",
        "write transaction, write topic",
        add_partitions,
        s.with_producer,
        changes=True,
    ),
    Row(
        "add_offsets_to_txn",
        "write transaction, read group",
        lambda x: x.producer | {"group_id": x.group},
        s.with_producer,
        changes=True,
    ),
    Row(
        "txn_offset_commit",
        "write transaction, read group, read topic",
        lambda x: x.producer | offsets(x),
        s.with_transaction,
        older=(0,),
        changes=True,
    ),
    Row("end_txn", "write transaction", lambda x: x.producer, s.with_transaction, changes=True),
    Row(
        "write_txn_markers",
        "cluster_action cluster",
        marker,
        s.with_transaction,
        instead="alter cluster",
        changes=True,
    ),
    Row(
        "describe_producers",
        "read topic",
        lambda x: {"topics": partitions(x, "partition_indexes")},
        s.with_transaction,
    ),
    Row(
        "describe_transactions",
        "describe transaction, describe topic?",
        lambda x: {"transactional_ids": [x.transaction]},
        s.with_transaction,
        shows="topic",
    ),
    Row(
        "list_transactions",
        "describe transaction?",
        lambda x: {"transactional_id_pattern": ".*"},
        s.with_producer,
        older=(0,),
        shows="transaction",
    ),
    Row(
        "find_coordinator",
        "describe transaction",
        lambda x: coordinator(x.transaction, 1),
        case="transaction",
        older=(1,),
    ),
]

GROUPS = [
    Row("find_coordinator", "describe group", lambda x: coordinator(x.group, 0), older=(0,)),
    Row(
        "join_group",
        "read group",
        lambda x: join_fields(**x.seat),
        s.with_classic_member,
        older=(0,),
    ),
    Row(
        "sync_group",
        "read group",
        lambda x: member(x) | {"protocol_type": "consumer", "protocol_name": "range"},
        s.with_classic_member,
    ),
    Row("heartbeat", "read group", member, s.with_classic_member),
    Row(
        "leave_group",
        "read group",
        lambda x: x.seat | {"members": [{"member_id": x.member}]},
        s.with_classic_member,
        older=(0,),
        changes=True,
    ),
    Row(
        "describe_groups",
        "describe group",
        lambda x: {"groups": [x.group]},
        s.with_classic_member,
        older=(0,),
        shows="member",
    ),
    Row(
        "list_groups",
        "describe group?",
        lambda x: {},
        s.with_offset,
        instead="describe cluster",
        shows="group",
    ),
    Row(
        "delete_groups",
        "delete group",
        lambda x: {"groups_names": [x.group]},
        s.with_offset,
        changes=True,
    ),
    Row(
        "offset_commit", "read group, read topic", offsets, s.with_offset, older=(2,), changes=True
    ),
    Row(
        "offset_fetch",
        "describe group, describe topic",
        lambda x: offset_fetch(x, partitions(x, "partition_indexes")),
        s.with_offset,
        older=(1, 7),
        shows="offset",
    ),
    Row(
        "offset_fetch",
        "describe group, describe topic?",
        lambda x: offset_fetch(x, None),
        s.with_offset,
        case="all",
        older=(7,),
        shows="topic",
    ),
    Row(
        "offset_delete",
        "delete group, read topic",
        lambda x: {"group_id": x.group, "topics": partitions(x, partition_index=0)},
        s.with_offset,
        changes=True,
    ),
    Row(
        "consumer_group_heartbeat",
        "read group, describe topic",
        lambda x: subscribe(x) | {"rebalance_timeout": 9000, "topic_partitions": []},
        changes=True,
    ),
    Row(
        "consumer_group_describe",
        "describe group, describe topic",
        lambda x: {"group_ids": [x.group]},
        s.with_consumer,
        by_id_from=0,
        shows="topic",
    ),
]

SHARE_GROUPS = [
    Row("share_group_heartbeat", "read group, describe topic", subscribe, changes=True),
    Row(
        "share_group_describe",
        "describe group, describe topic",
        lambda x: {"group_ids": [x.group]},
        s.with_share_member,
        by_id_from=0,
        shows="topic",
    ),
    Row(
        "share_fetch",
        "read group, read topic",
        s.Scene.share_fetch,
        s.with_share_offset,
        by_id_from=0,
        shows="secret",
        changes=True,
    ),
    Row(
        "share_acknowledge",
        "read group, read topic",
        acknowledge,
        s.with_lease,
        by_id_from=0,
        changes=True,
    ),
    Row(
        "describe_share_group_offsets",
        "describe group, describe topic",
        lambda x: share_offsets(x, partitions(x, name="topic_name")),
        s.with_share_offset,
        shows="id",
    ),
    Row(
        "describe_share_group_offsets",
        "describe group, describe topic?",
        lambda x: share_offsets(x, None),
        s.with_share_offset,
        case="all",
        shows="topic",
    ),
    Row(
        "alter_share_group_offsets",
        "read group, read topic",
        lambda x: x.share_offsets(1),
        s.with_share_offset,
        changes=True,
    ),
    Row(
        "delete_share_group_offsets",
        "delete group, read topic",
        lambda x: {"group_id": x.group, "topics": [{"topic_name": x.topic}]},
        s.with_share_offset,
        changes=True,
    ),
]

TOPICS = [
    Row(
        "create_topics",
        "create fresh",
        lambda x: {"topics": [new_topic(x.fresh)]},
        older=(2,),
        instead="create cluster",
        changes=True,
    ),
    Row(
        "create_topics",
        "create fresh, read topic",
        lambda x: {"topics": [new_topic(x.fresh, -1, {"view.source": x.topic})]},
        instead="create cluster",
        case="view",
        changes=True,
    ),
    Row(
        "create_partitions",
        "alter topic",
        lambda x: {"topics": [{"name": x.topic, "count": 2}]},
        changes=True,
    ),
    Row(
        "delete_topics",
        "delete topic",
        lambda x: {"topics": [{"name": x.topic}], "topic_names": [x.topic]},
        older=(1,),
        instead="delete cluster",
        changes=True,
    ),
    Row(
        "delete_topics",
        "delete topic",
        lambda x: {"topics": [{"topic_id": x.topic_id}]},
        case="id",
        by_id_from=0,
        instead="delete cluster",
        changes=True,
    ),
    Row(
        "delete_records",
        "delete topic",
        lambda x: {"topics": partitions(x, partition_index=0, offset=1)},
        changes=True,
    ),
    Row(
        "describe_topic_partitions",
        "describe topic",
        lambda x: {"topics": [{"name": x.topic}]},
        shows="id",
    ),
    Row("describe_topic_partitions", "describe topic?", lambda x: {}, case="all", shows="topic"),
    Row("describe_configs", "describe_configs topic", lambda x: {"resources": [resource(x.topic)]}),
    Row(
        "describe_configs",
        "describe_configs group",
        lambda x: {"resources": [resource(x.group, GROUP)]},
        case="group",
    ),
    Row(
        "describe_configs",
        "describe_configs broker",
        lambda x: {"resources": [resource("1", BROKER)]},
        case="broker",
    ),
    *altering("alter_configs"),
    *altering("incremental_alter_configs"),
    Row("list_config_resources", "describe_configs cluster", lambda x: {}, shows="topic"),
]

_METADATA_LOG = {"topic_name": "__cluster_metadata", "partitions": [{"partition_index": 0}]}

CLUSTER = [
    Row("describe_cluster", "", lambda x: {}),
    Row("describe_log_dirs", "describe cluster", lambda x: {"topics": None}, shows="topic"),
    Row(
        "describe_log_dirs",
        "describe cluster",
        lambda x: {"topics": partitions(x, name="topic")},
        case="named",
        shows="topic",
    ),
    Row("list_partition_reassignments", "describe cluster", lambda x: {"topics": None}),
    Row(
        "alter_partition_reassignments",
        "alter broker",
        lambda x: {"topics": partitions(x, partition_index=0, replicas=[1])},
    ),
    Row(
        "alter_replica_log_dirs",
        "alter broker",
        lambda x: {"dirs": [{"path": x.directory, "topics": partitions(x)}]},
        s.with_directory,
    ),
    Row(
        "elect_leaders",
        "alter broker",
        lambda x: {"topic_partitions": partitions(x, name="topic")},
        older=(0,),
        outcome="election_not_needed",
    ),
    Row("describe_quorum", "describe broker", lambda x: {"topics": [_METADATA_LOG]}),
    Row("update_features", "alter broker", lambda x: {}),
    Row("describe_acls", "describe cluster", acl_filter, s.with_acl, shows="topic"),
    Row("create_acls", "alter cluster", lambda x: {"creations": [x.acl()]}, changes=True),
    Row(
        "delete_acls",
        "alter cluster",
        lambda x: {"filters": [acl_filter(x)]},
        s.with_acl,
        shows="topic",
        changes=True,
    ),
    Row(
        "describe_client_quotas",
        "describe_configs cluster",
        lambda x: {},
        s.with_quota,
        shows="member",
    ),
    Row(
        "alter_client_quotas",
        "alter_configs cluster",
        lambda x: {"entries": [x.quota(99)]},
        s.with_quota,
        changes=True,
    ),
    Row(
        "describe_user_scram_credentials",
        "describe cluster",
        lambda x: {"users": None},
        s.with_user,
        shows="user",
    ),
    Row(
        "describe_user_scram_credentials",
        "describe cluster",
        lambda x: {"users": [{"name": x.user}]},
        s.with_user,
        case="named",
    ),
    Row(
        "alter_user_scram_credentials",
        "alter cluster",
        lambda x: {"deletions": [{"name": x.user, "mechanism": 1}]},
        s.with_user,
        changes=True,
    ),
    Row(
        "alter_user_scram_credentials",
        "alter cluster",
        lambda x: {"upsertions": [upsertion(x.user, "another-password")]},
        s.with_user,
        case="password",
        has_global_name=True,
        changes=True,
    ),
]

ROWS = MESSAGES + TRANSACTIONS + GROUPS + SHARE_GROUPS + TOPICS + CLUSTER

_SOFTWARE = {"client_software_name": "wire", "client_software_version": "1"}
BEFORE_LOGIN = [
    Row("api_versions", "", lambda x: _SOFTWARE),
    Row("sasl_handshake", "", lambda x: {"mechanism": "PLAIN"}),
    Row("sasl_authenticate", "", lambda x: {}, outcome="illegal_sasl_state"),
]
