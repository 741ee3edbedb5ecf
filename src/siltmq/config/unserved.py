"""Broker settings that are known and not served: without effect, or refused with a reason."""

from fnmatch import fnmatchcase

WITHOUT_EFFECT_BY_REASON = {
    "One event loop does the work": (
        "background.threads",
        "group.coordinator.append.linger.ms",
        "group.coordinator.background.threads",
        "group.coordinator.cached.buffer.max.bytes",
        "group.coordinator.threads",
        "num.io.threads",
        "num.network.threads",
        "num.recovery.threads.per.data.dir",
        "queued.max.requests",
    ),
    "The operating system sizes socket buffers": (
        "socket.receive.buffer.bytes",
        "socket.send.buffer.bytes",
    ),
    "Nodes agree through etcd, and replicate whole shards": (
        "controlled.shutdown.enable",
        "controller.quorum.bootstrap.servers",
        "controller.quorum.voters",
        "inter.broker.listener.name",
        "num.replica.fetchers",
        "process.roles",
        "replica.fetch.max.bytes",
        "replica.selector.class",
        "unclean.leader.election.enable",
        "zookeeper.connect",
        "zookeeper.connection.timeout.ms",
    ),
    "Kafka's internal topics do not exist": (
        "offsets.topic.num.partitions",
        "offsets.topic.replication.factor",
        "share.coordinator.state.topic.min.isr",
        "share.coordinator.state.topic.replication.factor",
        "transaction.state.log.load.buffer.size",
        "transaction.state.log.min.isr",
        "transaction.state.log.num.partitions",
        "transaction.state.log.replication.factor",
        "transaction.state.log.segment.bytes",
    ),
    "Both group protocols are served, and a change is assigned at the next heartbeat": (
        "group.consumer.assignment.interval.ms",
        "group.consumer.max.assignment.interval.ms",
        "group.consumer.min.assignment.interval.ms",
        "group.consumer.regex.refresh.interval.ms",
        "group.coordinator.rebalance.protocols",
    ),
    "Compaction is a part of settling": (
        "log.cleaner.enable",
        "log.cleaner.io.buffer.load.factor",
        "log.cleaner.io.buffer.size",
        "log.cleaner.threads",
    ),
}
WITHOUT_EFFECT = frozenset(key for keys in WITHOUT_EFFECT_BY_REASON.values() for key in keys)

REFUSED_BY_REASON = {
    "it has no TLS, login or access rules": (
        "auth.*",
        "authorizer.*",
        "allow.everyone.if.no.acl.found",
        "delegation.token.*",
        "listener.name.*",
        "principal.builder.class",
        "sasl.*",
        "security.*",
        "ssl.*",
        "super.users",
    ),
    "it has tiers of its own; see tier.cold.url": ("remote.*",),
    "it keeps its catalog in the first data directory": ("metadata.log.dir",),
    "it speaks only Kafka's protocol": ("rocketmq", "rocketmq.*"),
    "its nodes agree through etcd; see --etcd": ("controller.*", "zookeeper.*"),
    "it has no two-phase commit": ("transaction.two.phase.commit.enable",),
    "it always checks that a partition is in its transaction": ("transaction.partition.*",),
    "it has no share groups or streams groups": ("group.share.*", "group.streams.*", "share.*"),
    "it has no quotas": ("quota.*", "max.connections.per.ip*", "max.connection.creation.rate"),
    "it loads no Java plug-ins": ("*.class.name", "*.reporters"),
    "give the limits before and after instead": ("log.message.timestamp.difference.max.ms",),
}


def why_refused(key: str) -> str | None:
    for reason, patterns in REFUSED_BY_REASON.items():
        if any(fnmatchcase(key, pattern) for pattern in patterns):
            return reason
    return None
