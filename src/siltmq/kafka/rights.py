"""The "authorized operations" bit sets of replies. With no access rules, a client may do all."""

from enum import IntFlag

NOT_ASKED = -(2**31)


class Operation(IntFlag):
    """Each bit's position is the number of one of Kafka's ACL operations."""

    READ = 1 << 3
    WRITE = 1 << 4
    CREATE = 1 << 5
    DELETE = 1 << 6
    ALTER = 1 << 7
    DESCRIBE = 1 << 8
    CLUSTER_ACTION = 1 << 9
    DESCRIBE_CONFIGS = 1 << 10
    ALTER_CONFIGS = 1 << 11
    IDEMPOTENT_WRITE = 1 << 12


_ON_BOTH = (
    Operation.CREATE
    | Operation.ALTER
    | Operation.DESCRIBE
    | Operation.DESCRIBE_CONFIGS
    | Operation.ALTER_CONFIGS
)
TOPIC_OPERATIONS = _ON_BOTH | Operation.READ | Operation.WRITE | Operation.DELETE
GROUP_OPERATIONS = (
    Operation.READ
    | Operation.DELETE
    | Operation.DESCRIBE
    | Operation.DESCRIBE_CONFIGS
    | Operation.ALTER_CONFIGS
)
CLUSTER_OPERATIONS = _ON_BOTH | Operation.CLUSTER_ACTION | Operation.IDEMPOTENT_WRITE
