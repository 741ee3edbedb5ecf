"""The table of the APIs that are served."""

from siltmq.errors import MalformedError
from siltmq.kafka.api import Api
from siltmq.kafka.apis import (
    add_offsets_to_txn,
    add_partitions_to_txn,
    alter_configs,
    alter_partition_reassignments,
    alter_replica_log_dirs,
    api_versions,
    consumer_group_describe,
    consumer_group_heartbeat,
    create_partitions,
    create_topics,
    delete_groups,
    delete_records,
    delete_topics,
    describe_acls,
    describe_cluster,
    describe_configs,
    describe_groups,
    describe_log_dirs,
    describe_producers,
    describe_quorum,
    describe_topic_partitions,
    describe_transactions,
    elect_leaders,
    end_txn,
    fetch,
    find_coordinator,
    heartbeat,
    incremental_alter_configs,
    init_producer_id,
    join_group,
    leave_group,
    list_config_resources,
    list_groups,
    list_offsets,
    list_partition_reassignments,
    list_transactions,
    metadata,
    offset_commit,
    offset_delete,
    offset_fetch,
    offset_for_leader_epoch,
    produce,
    sync_group,
    txn_offset_commit,
    update_features,
    write_txn_markers,
)

_SERVED = (
    produce.API,
    fetch.API,
    list_offsets.API,
    metadata.API,
    offset_for_leader_epoch.API,
    init_producer_id.API,
    add_offsets_to_txn.API,
    add_partitions_to_txn.API,
    end_txn.API,
    txn_offset_commit.API,
    write_txn_markers.API,
    describe_producers.API,
    describe_transactions.API,
    list_transactions.API,
    find_coordinator.API,
    join_group.API,
    sync_group.API,
    heartbeat.API,
    leave_group.API,
    consumer_group_heartbeat.API,
    consumer_group_describe.API,
    offset_commit.API,
    offset_fetch.API,
    offset_delete.API,
    describe_groups.API,
    list_groups.API,
    delete_groups.API,
    create_topics.API,
    create_partitions.API,
    delete_topics.API,
    delete_records.API,
    describe_configs.API,
    alter_configs.API,
    incremental_alter_configs.API,
    describe_cluster.API,
    describe_log_dirs.API,
    describe_topic_partitions.API,
    elect_leaders.API,
    alter_partition_reassignments.API,
    list_partition_reassignments.API,
    alter_replica_log_dirs.API,
    describe_quorum.API,
    update_features.API,
    list_config_resources.API,
    describe_acls.API,
)
_API_VERSIONS, _API_VERSIONS_TOO_NEW = api_versions.advertising(_SERVED)
APIS = {api.key: api for api in (*_SERVED, _API_VERSIONS)}


def find_api(key: int, version: int) -> Api:
    api = APIS.get(key)
    if api is None:
        raise MalformedError(f"API key {key} is not served")
    if api.min_version <= version <= api.max_version:
        return api
    if api is _API_VERSIONS:
        return _API_VERSIONS_TOO_NEW
    raise MalformedError(f"version {version} of {api.name} is not served")
