"""Finding, creating, growing and deleting topics."""

from siltmq._kafka.apis.topics import (
    create_partitions,
    create_topics,
    delete_topics,
    describe_topic_partitions,
    metadata,
)

APIS = (
    metadata.API,
    describe_topic_partitions.API,
    create_topics.API,
    create_partitions.API,
    delete_topics.API,
)
