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
        "*.purgatory.purge.interval.requests",
    ),
    "The operating system sizes socket buffers": (
        "replica.socket.receive.buffer.bytes",
        "socket.receive.buffer.bytes",
        "socket.send.buffer.bytes",
    ),
    "Nodes agree through etcd, and replicate whole shards": (
        "broker.heartbeat.interval.ms",
        "controlled.shutdown.*",
        "controller.quorum.bootstrap.servers",
        "controller.quorum.voters",
        "early.start.listeners",
        "initial.broker.registration.timeout.ms",
        "inter.broker.listener.name",
        "inter.broker.protocol.version",
        "leader.imbalance.*",
        "num.replica.fetchers",
        "process.roles",
        "replica.fetch.*",
        "replica.high.watermark.checkpoint.interval.ms",
        "replica.selector.class",
        "replica.socket.timeout.ms",
        "request.timeout.ms",
        "socket.connection.setup.*",
        "unclean.leader.election.enable",
        "zookeeper.connect",
        "zookeeper.connection.timeout.ms",
        "zookeeper.session.timeout.ms",
    ),
    "Kafka's internal topics do not exist": (
        "metadata.log.max.*",
        "metadata.log.segment.*",
        "metadata.max.*",
        "offsets.commit.timeout.ms",
        "offsets.load.buffer.size",
        "offsets.topic.*",
        "share.coordinator.*",
        "transaction.state.log.*",
    ),
    "All group protocols are served, and a change is assigned at the next heartbeat": (
        "group.consumer.assignment.interval.ms",
        "group.consumer.max.assignment.interval.ms",
        "group.consumer.min.assignment.interval.ms",
        "group.consumer.regex.refresh.interval.ms",
        "group.coordinator.rebalance.protocols",
        "group.share.*assignment.interval.ms",
        "group.share.assignor.offload.enable",
        "group.share.initialize.retry.interval.ms",
    ),
    "A dead-letter topic is made when it is first needed": (
        "errors.deadletterqueue.auto.create.topics.enable",
    ),
    "Compaction is a part of settling": (
        "log.cleaner.enable",
        "log.cleaner.io.buffer.load.factor",
        "log.cleaner.io.buffer.size",
        "log.cleaner.threads",
    ),
    "The broker sizes, checkpoints and deletes its files itself": (
        "log.flush.offset.checkpoint.interval.ms",
        "log.flush.scheduler.interval.ms",
        "log.flush.start.offset.checkpoint.interval.ms",
        "log.index.size.max.bytes",
        "log.preallocate",
        "log.roll.jitter.*",
        "log.segment.delete.delay.ms",
    ),
    "Its metrics are at /metrics": (
        "kafka.metrics.polling.interval.secs",
        "metrics.num.samples",
        "metrics.recording.level",
        "metrics.sample.window.ms",
        "telemetry.max.bytes",
    ),
}
WITHOUT_EFFECT = frozenset(key for keys in WITHOUT_EFFECT_BY_REASON.values() for key in keys)
"""Names, and patterns with `*`."""

REFUSED_BY_REASON = {
    "it has access rules of its own; set auth.required=true": ("authorizer.*",),
    "name an administrator with auth.admin.user, and make more with `siltmq user`": (
        "super.users",
    ),
    "it has API tokens of its own; see `siltmq user`": ("delegation.token.*",),
    "it has one listener, so leave the prefix out; in place of a JAAS entry, see `siltmq user`": (
        "listener.name.*",
    ),
    "a certificate's common name is the user": (
        "principal.builder.class",
        "ssl.principal.mapping.rules",
    ),
    "leave it out; nodes use TLS if they have certificates, and prove a secret of their own": (
        "security.inter.broker.protocol",
        "sasl.mechanism.inter.broker.protocol",
    ),
    "it has PLAIN and SCRAM, for the users of `siltmq user`": ("sasl.*",),
    "it takes PEM files; set tls.cert.file, tls.key.file, tls.key.password and tls.ca.file": (
        "ssl.keystore.*",
        "ssl.truststore.*",
    ),
    "leave it out; OpenSSL serves TLS 1.2 and 1.3, with forward secrecy": ("security.*", "ssl.*"),
    "it has tiers of its own; see tier.cold.url": (
        "follower.fetch.last.tiered.offset.enable",
        "log.local.retention.*",
        "log.remote.*",
        "remote.*",
    ),
    "it keeps its catalog in the first data directory": ("metadata.log.dir",),
    "its nodes agree through etcd; see --etcd": ("controller.*", "zookeeper.*"),
    "it has no two-phase commit": ("transaction.two.phase.commit.enable",),
    "it always checks that a partition is in its transaction": ("transaction.partition.*",),
    "it has no streams groups": ("group.streams.*",),
    "a group may name any dead-letter topic": ("errors.deadletterqueue.topic.name.prefix",),
    "it has one assignor for share groups": ("group.share.assignors",),
    "its limits are those of tenants, users and clients": (
        "quota.*",
        "*.quota.*",
        "*.throttled.rate",
        "replica.alter.log.dirs.io.*",
        "max.connections.per.ip*",
        "max.connection.creation.rate",
    ),
    "it loads no Java plug-ins": ("*.class.name", "*.reporters", "config.providers*"),
    "it chooses these itself": (
        "add.partitions.to.txn.retry.*",
        "compression.*.level",
        "max.request.partition.size.limit",
        "socket.listen.backlog.size",
    ),
    "it manages its data directories itself": (
        "cordoned.log.dirs",
        "log.dir.failure.timeout.ms",
        "num.replica.alter.log.dirs.threads",
    ),
    "it has only message format v2": ("log.message.downconversion.enable", "log.message.format.*"),
    "give listeners and advertised.listeners instead": (
        "advertised.host.name",
        "advertised.port",
        "host.name",
        "port",
    ),
    "give each node its node.id": ("broker.id.generation.enable", "reserved.broker.max.id"),
    "give decompressed.max.bytes instead": ("max.decompressed.message.bytes",),
    "give the limits before and after instead": ("log.message.timestamp.difference.max.ms",),
}


def is_without_effect(key: str) -> bool:
    return any(fnmatchcase(key, pattern) for pattern in WITHOUT_EFFECT)


def why_refused(key: str) -> str | None:
    for reason, patterns in REFUSED_BY_REASON.items():
        if any(fnmatchcase(key, pattern) for pattern in patterns):
            return reason
    return None
