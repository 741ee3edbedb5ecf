"""The soak's settings, topics and groups. Ages are so short that all data cycles in two minutes."""

NODES = 1, 2, 3
STEADY_NODE = 1
"""It is paused but never restarted, so no leak of its own is ever wiped out."""

PATIENCE_S = 300
"""For the cluster to heal and for each client to get on again, however starved the machine is."""
SESSION_TIMEOUT_S = 12
"""With the usual 3 s, nodes on a starved machine do little but depose each other."""

NODE_SETTINGS = {
    "log.segment.bytes": "512KiB",
    "log.hot.window.bytes": "1MiB",
    "log.cleaner.backoff.ms": "3s",
    "log.retention.check.interval.ms": "5s",
    "tier.warm.after.ms": "16s",
    "tier.cold.after.ms": "40s",
    "broker.session.timeout.ms": f"{SESSION_TIMEOUT_S}s",
    "replica.lag.time.max.ms": f"{SESSION_TIMEOUT_S}s",
    "auto.create.topics.enable": "false",
    # The nemesis hands topics back, but not the internal shards, which the steady node so keeps.
    "auto.leader.rebalance.enable": "false",
    # What is bounded must reach its bound, and what expires must do so, within the warm-up.
    "cache.bytes": "4MiB",
    "history.interval.ms": 500,
    "max.incremental.fetch.session.cache.slots": 30,
    "producer.id.expiration.ms": f"{PATIENCE_S}s",
    "transactional.id.expiration.ms": "1m",
    "transaction.remove.expired.transaction.cleanup.interval.ms": "10s",
    "offsets.retention.minutes": 1,
    "offsets.retention.check.interval.ms": "10s",
    "rocketmq.session.timeout.ms": "30s",
    "rocketmq.delay.levels": ",".join(["1s"] * 18),
    "group.consumer.min.session.timeout.ms": "20s",
    "group.consumer.session.timeout.ms": "20s",
    "group.share.min.session.timeout.ms": "20s",
    "group.share.session.timeout.ms": "20s",
    "group.share.record.lock.duration.ms": "15s",
    "half.first.check.ms": "2s",
    "half.check.interval.ms": "4s",
    "half.max.checks": 10_000,
}

RETENTION_MS = 90_000
TOMBSTONE_RETENTION_MS = 30_000
LONGEST_DELAY_MS = 35_000  # beyond the 25 s from which a timer passes through a wider bucket
LEASE_MS, BACKOFF_MS, MAX_DELIVERIES = 10_000, 1000, 3

_EXPIRING = {"retention.ms": RETENTION_MS}
# However late a starved reader is, a message that it misses is then a lost one.
_KEPT = _EXPIRING | {"retention.consumed": "keep"}

DENSE = {"orders": _KEPT, "events": _KEPT | {"flush.mode": "async"}}
"""Every offset of these has a message."""
AUDITED = DENSE | {
    "ledger": _KEPT,
    "own-ledger": _KEPT | {"storage.layout": "dedicated"},
    "timers": _KEPT | {"delay.enable": "true"},
    "classic": _KEPT,
    "grpc": _KEPT,
    "http": _KEPT,
}
TABLE = "table"
BOOKMARKS = "bookmarks"
"""It has no messages, and a group's offsets in it never expire."""
UNREAD = {"expiring": _EXPIRING, "capped": {"retention.bytes": 200_000}}
SCRATCH = "scratch"
"""It is for the passers-by."""
HALF_TOPICS = "classic", "grpc", "http"

PASSERS_BY = {
    "hang-up": 1,
    "classic-member": 2,
    "consumer-member": 2,
    "committer": 2,
    "idempotent": 1,
    "transactional": 2,
    "topic": 4,
    "http-worker": 3,
    "grpc-worker": 3,
    "remoting-member": 2,
}
"""The clients of workloads/churn.py, and the seconds from one of each kind to the next."""

READING_GROUPS = {"classic-readers": "classic", "consumer-readers": "consumer"}
"""Each reads all audited topics, by that group protocol."""
WORK_GROUPS = {"pushed": "classic", "simple": "grpc", "curl": "http", "share": "timers"}
"""The topic of each."""
DEAD_LETTERS = {group: f"dlq.{group}" for group in WORK_GROUPS}
WORK_SETTINGS = {
    "share.auto.offset.reset": "earliest",
    "share.delivery.count.limit": MAX_DELIVERIES,
    "share.retry.backoff.ms": BACKOFF_MS,
}

_COMPACTED = {
    "cleanup.policy": "compact",
    "delete.retention.ms": TOMBSTONE_RETENTION_MS,
    "max.compaction.lag.ms": 20_000,
}
_SINGLE = dict.fromkeys(
    [*DEAD_LETTERS.values(), "retry.pushed", "retry.lingering", BOOKMARKS], _KEPT
)
TOPICS = AUDITED | UNREAD | _SINGLE | {TABLE: _COMPACTED, SCRATCH: _EXPIRING}


def partitions_of(topic):
    return range(1 if topic in _SINGLE or topic == "own-ledger" else len(NODES))


def queues_of(topics):
    return [(topic, partition) for topic in topics for partition in partitions_of(topic)]


def assignments(partitions):
    """Each node leads one. Left alone, topics would spread over so many shards that none fills."""
    return [{"partition_index": n, "broker_ids": (NODES * 2)[n : n + 3]} for n in partitions]


def auditor_of(node_id):
    """A client's name, and its group's."""
    return f"auditor-{node_id}"
