"""Nodes, disks, replicas and features. ApiVersions is made from all other APIs."""

from siltmq._kafka.apis.cluster import (
    alter_partition_reassignments,
    alter_replica_log_dirs,
    describe_cluster,
    describe_log_dirs,
    describe_quorum,
    elect_leaders,
    list_partition_reassignments,
    update_features,
)

APIS = (
    describe_cluster.API,
    describe_log_dirs.API,
    describe_quorum.API,
    elect_leaders.API,
    alter_partition_reassignments.API,
    list_partition_reassignments.API,
    alter_replica_log_dirs.API,
    update_features.API,
)
