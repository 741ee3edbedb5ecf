"""The requests of producers and consumers, with the rights that Apache Kafka asks for them."""

from tests.kafka.rights import scenes as s
from tests.kafka.rights.admin_table import CLUSTER, TOPICS
from tests.kafka.rights.rows import (
    Row,
    acknowledge,
    add_partitions,
    coordinator,
    fetch,
    marker,
    member,
    offset_fetch,
    offsets,
    partitions,
    produce,
    share_offsets,
    subscribe,
)
from tests.support.batches import build_batch
from tests.support.group_requests import join_fields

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

ROWS = MESSAGES + TRANSACTIONS + GROUPS + SHARE_GROUPS + TOPICS + CLUSTER

_SOFTWARE = {"client_software_name": "wire", "client_software_version": "1"}
BEFORE_LOGIN = [
    Row("api_versions", "", lambda x: _SOFTWARE),
    Row("sasl_handshake", "", lambda x: {"mechanism": "PLAIN"}),
    Row("sasl_authenticate", "", lambda x: {}, outcome="illegal_sasl_state"),
]
