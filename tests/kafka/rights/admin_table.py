"""The requests of administrators' tools, with the rights that Apache Kafka asks for them."""

from tests.kafka.rights import scenes as s
from tests.kafka.rights.rows import (
    GROUP,
    Row,
    acl_filter,
    partitions,
    settings,
)
from tests.support.admin_requests import BROKER, TOPIC, new_topic, resource
from tests.support.sasl import upsertion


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
