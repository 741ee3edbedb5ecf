"""The broker's settings."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path
from typing import Literal, Self

from siltmq._config import security
from siltmq._config.address import Address
from siltmq._config.declaration import declared_in, setting
from siltmq._config.entry import Entry, SettingError
from siltmq._config.kinds import (
    INT32_MAX,
    INT64_MAX,
    UNLIMITED,
    Choice,
    Count,
    Directories,
    Directory,
    Duration,
    Durations,
    Endpoint,
    Flag,
    HostNames,
    Policy,
    Ratio,
    Secret,
    Size,
    Text,
)
from siltmq._config.layering import merge, repetitions
from siltmq._config.units import DAY_MS, GIB, HOUR_MS, KIB, MIB, MINUTE_MS

FlushMode = Literal["sync", "async"]
TimestampType = Literal["CreateTime", "LogAppendTime"]

# A body of 4 MiB, and 32 KiB of properties that may each become a header.
_ROCKETMQ_BATCH_BYTES = 4 * MIB + 128 * KIB
_ROCKETMQ_DELAY_LEVELS_MS = tuple(
    1000 * seconds for seconds in (1, 5, 10, 30, *range(60, 601, 60), 1200, 1800, 3600, 7200)
)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Build one with `from_mapping` or `load_settings`; the constructor checks nothing."""

    # Addresses and identity
    listen: Address = setting(
        Address("127.0.0.1", 9092), Endpoint(), "Where Kafka clients connect."
    )
    advertise: Address | None = setting(
        None, Endpoint(optional=True), "The address given to clients, if it is not `listen`."
    )
    http: Address | None = setting(
        Address("127.0.0.1", 9080),
        Endpoint(optional=True),
        "Where the HTTP API, `/healthz` and `/metrics` are served.",
    )
    http_allowed_hosts: tuple[str, ...] = setting(
        (),
        HostNames(),
        "Further names by which HTTP clients may ask for this broker, such as `mq.example.com` or"
        " `*.example.com`.",
    )
    rocketmq: Address | None = setting(
        None, Endpoint(optional=True), "Where classic RocketMQ clients find their name server."
    )
    rocketmq_advertise: Address | None = setting(
        None, Endpoint(optional=True), "The address in their routes, if it is not `rocketmq`."
    )
    rocketmq_lanes: int = setting(
        16, Count(1, 256), "In a cluster, the addresses by which a node tells their queues apart."
    )
    rocketmq_delay_levels: tuple[int, ...] = setting(
        _ROCKETMQ_DELAY_LEVELS_MS, Durations(366 * DAY_MS), "The delay of level 1, 2 and so on."
    )
    rocketmq_session_timeout_ms: int = setting(
        120_000,
        Duration(1000),
        "How long a classic client stays a member without a heartbeat.",
    )
    rocketmq_lock_timeout_ms: int = setting(
        60_000, Duration(1000), "How long an orderly consumer holds a queue without renewing."
    )
    rocketmq_grpc: Address | None = setting(
        None, Endpoint(optional=True), "Where RocketMQ's 5.x clients connect."
    )
    rocketmq_grpc_max_skew_ms: int = setting(
        (14 * 60 + 15) * 60_000,
        Duration(1000),
        "How far the signed date of a call may be off. Most clients sign their local time.",
    )
    rocketmq_grpc_advertise: Address | None = setting(
        None, Endpoint(optional=True), "The address in their routes, if it is not `rocketmq.grpc`."
    )
    node_id: int = setting(1, Count(0), "This broker's id.", {"broker.id": Count(0)})
    broker_rack: str | None = setting(
        None, Text(), "Its rack, for spreading replicas and for nearby readers."
    )
    log_level: str = setting(
        "info", Choice("debug", "info", "warning", "error"), "How much `siltmq serve` logs."
    )
    log_format: str = setting(
        "text", Choice("text", "json"), "With json, each line of that log is one object."
    )

    # TLS
    tls_cert_file: str | None = setting(
        None, Text(4096), "A PEM certificate chain. It turns TLS on, on every port."
    )
    tls_key_file: str | None = setting(
        None, Text(4096), "Its private key, unless that is in the same file."
    )
    tls_key_password: str | None = setting(
        None, Secret(), "The password of an encrypted key, which is never shown."
    )
    tls_ca_file: str | None = setting(
        None, Text(4096), "The authorities that vouch for client certificates and for other nodes."
    )
    tls_client_auth: str = setting(
        "none", Choice("none", "optional", "required"), "Whether clients show a certificate."
    )
    tls_allow_plaintext: bool = setting(
        False, Flag(), "Serve plaintext too on the same ports, while clients and nodes move."
    )
    tls_handshake_timeout_ms: int = setting(
        10_000, Duration(1), "How long a new connection has to finish its handshake."
    )
    tls_reload_interval_ms: int = setting(
        1000, Duration(1), "How often the certificate, key and authorities are read for changes."
    )
    tls_expiry_warning_ms: int = setting(
        7 * DAY_MS,
        Duration(0, INT64_MAX),
        "`/healthz` fails this long before a certificate ends, within the last tenth of its life.",
    )

    # Login and audit
    auth_required: bool = setting(False, Flag(), "Clients must log in, on every listener.")
    auth_admin_user: str | None = setting("admin", Text(), "The first administrator.")
    auth_admin_password: str | None = setting(
        None, Secret(), "Its password. A value that it has not had before is applied at start."
    )
    sasl_enabled_mechanisms: str = setting(
        "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        Policy("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"),
        "How Kafka clients may log in.",
    )
    auth_scram_iterations: int = setting(
        8192, Count(4096, 16_384), "Rounds of PBKDF2 for a new password."
    )
    auth_failure_delay_ms: int = setting(
        100,
        Duration(0),
        "The pause after a failed login. Repeated failures wait up to 20 times as long.",
        {"connection.failed.authentication.delay.ms": Duration(0)},
    )
    auth_secrets_key_file: str | None = setting(
        None, Text(4096), "The keys that seal the secrets of RocketMQ's access keys."
    )
    audit_file: str | None = setting(None, Text(4096), "The audit log is also written here.")
    audit_file_max_bytes: int = setting(64 * MIB, Size(4 * KIB), "It is rotated at this size.")
    audit_file_kept: int = setting(10, Count(1, 1000), "Rotated files that are kept.")

    # Cluster
    etcd: str | None = setting(
        None, Text(4096), "The URLs of etcd, with commas between. They make this a cluster's node."
    )
    etcd_prefix: str = setting("/siltmq/", Text(), "What this cluster's keys start with.")
    etcd_user: str | None = setting(None, Text(), "The login at etcd.")
    etcd_password: str | None = setting(None, Secret(), "Its password, which is never shown.")
    etcd_ca_file: str | None = setting(None, Text(), "Certificates by which to trust etcd.")
    etcd_cert_file: str | None = setting(None, Text(), "A client certificate to show to etcd.")
    etcd_key_file: str | None = setting(None, Text(), "Its private key.")
    broker_session_timeout_ms: int = setting(
        3000, Duration(2000), "A node that is silent for this long counts as failed."
    )
    replica_lag_time_max_ms: int = setting(
        10_000, Duration(100), "A follower that is this far behind leaves the in-sync set."
    )
    replica_hold_bytes: int = setting(
        8 * GIB, Size(0, INT64_MAX), "The most of a shard's log that waits for a lagging replica."
    )
    replica_hold_ms: int = setting(
        HOUR_MS, Duration(0, INT64_MAX), "The longest that it waits. Then the replica is rebuilt."
    )
    auto_leader_rebalance_enable: bool = setting(
        True, Flag(), "Hand each shard back to its preferred leader."
    )
    cluster_found_anew: bool = setting(
        False, Flag(), "After etcd has lost its data, found the cluster again from this node's."
    )

    # Topics
    num_partitions: int = setting(1, Count(1), "Partitions of a topic that names no number.")
    auto_create_topics_enable: bool = setting(
        True, Flag(), "Create a topic when a client first asks for it."
    )
    delete_topic_enable: bool = setting(True, Flag(), "Allow topics to be deleted.")
    default_replication_factor: int = setting(
        1, Count(1), "Replicas of a new topic. Unless given, a cluster takes up to three."
    )
    min_insync_replicas: int = setting(1, Count(1), "Replicas that an `acks=all` write needs.")
    log_message_timestamp_type: TimestampType = setting(
        "CreateTime",
        Choice("CreateTime", "LogAppendTime"),
        "Keep the producer's timestamps, or stamp messages on arrival.",
    )
    compression_type: str = setting(
        "producer",
        Choice("producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"),
        "The codec of stored batches. A batch that arrives in another is recompressed.",
    )
    log_message_timestamp_before_max_ms: int = setting(
        INT64_MAX, Duration(0, INT64_MAX), "How far in the past a producer's timestamp may lie."
    )
    log_message_timestamp_after_max_ms: int = setting(
        INT64_MAX, Duration(0, INT64_MAX), "How far in the future a producer's timestamp may lie."
    )

    # Storage
    log_dirs: tuple[Path, ...] = setting(
        (Path("siltmq-data"),),
        Directories(),
        "The data directories, one per disk.",
        {"log.dir": Directories(), "data.dir": Directories()},
    )
    flush_mode: FlushMode = setting(
        "sync", Choice("sync", "async"), "Answer a write after its fsync, or before it."
    )
    log_flush_interval_ms: int = setting(
        500, Duration(1, INT64_MAX), "With `async`, the longest wait before an fsync."
    )
    log_flush_interval_messages: int = setting(
        INT64_MAX, Count(1, INT64_MAX), "With `async`, the most messages between two fsyncs."
    )
    log_segment_bytes: int = setting(GIB, Size(KIB), "The size at which a segment is sealed.")
    log_roll_ms: int = setting(
        7 * DAY_MS,
        Duration(1, INT64_MAX),
        "The age at which a segment is sealed.",
        {"log.roll.hours": Duration(1, INT64_MAX, bare_ms=HOUR_MS)},
    )
    log_index_interval_bytes: int = setting(
        4 * KIB, Size(0), "Bytes of adjacent batches that share one index entry."
    )
    log_hot_window_bytes: int = setting(
        256 * MIB, Size(0, INT64_MAX), "Page cache kept behind the ends of all logs together."
    )
    cache_bytes: int = setting(96 * MIB, Size(0, INT64_MAX), "The size of the cache pool.")
    max_open_files: int = setting(512, Count(16), "Segments and index files that are kept open.")
    disk_reserve_bytes: int = setting(
        64 * MIB, Size(0, INT64_MAX), "Space on each disk that producers cannot use."
    )

    # Settling and tiers
    settle_after_ms: int = setting(
        0, Duration(0, INT64_MAX), "How long a sealed segment waits before it is settled."
    )
    settle_bytes_per_second: int = setting(
        200 * MIB,
        Size(KIB, INT64_MAX, unlimited=True),
        "The most that settling writes, unless it falls behind.",
        {"log.cleaner.io.max.bytes.per.second": Size(KIB, INT64_MAX, unlimited=True)},
    )
    settle_max_backlog_bytes: int = setting(
        16 * GIB, Size(0, INT64_MAX), "With more than this to settle, producers are slowed."
    )
    log_cleaner_backoff_ms: int = setting(
        15_000, Duration(0, INT64_MAX), "How often data to settle, compact or move is looked for."
    )
    tier_warm_dir: Path | None = setting(None, Directory(), "The directory of the warm tier.")
    tier_warm_after_ms: int = setting(
        DAY_MS, Duration(0, INT64_MAX), "The age at which data moves to the warm tier."
    )
    tier_cold_url: str | None = setting(
        None, Text(), "The object store of the cold tier, such as s3://bucket/prefix."
    )
    tier_cold_after_ms: int = setting(
        3 * DAY_MS, Duration(0, INT64_MAX), "The age at which data moves to the cold tier."
    )
    tier_min_free_ratio: float = setting(
        0.15, Ratio(), "With less of a disk free, its oldest data moves on early."
    )

    # Retention
    log_cleanup_policy: str = setting(
        "delete",
        Policy("delete", "compact"),
        "Delete old messages, keep the last one of each key, or both.",
    )
    log_retention_ms: int = setting(
        7 * DAY_MS,
        Duration(0, INT64_MAX, unlimited=True),
        "How long messages are kept.",
        {
            "log.retention.minutes": Duration(0, INT64_MAX, unlimited=True, bare_ms=MINUTE_MS),
            "log.retention.hours": Duration(0, INT64_MAX, unlimited=True, bare_ms=HOUR_MS),
        },
    )
    log_retention_bytes: int = setting(
        UNLIMITED, Size(0, INT64_MAX, unlimited=True), "How much of each partition is kept."
    )
    log_retention_check_interval_ms: int = setting(
        5 * MINUTE_MS, Duration(1, INT64_MAX), "How often expired messages are looked for."
    )
    trace_retention_ms: int = setting(
        3 * DAY_MS,
        Duration(0, INT64_MAX, unlimited=True),
        "The `retention.ms` with which the topic of traces is made.",
    )
    log_cleaner_delete_retention_ms: int = setting(
        DAY_MS, Duration(0, INT64_MAX), "How long a tombstone outlives its first compaction."
    )
    log_cleaner_min_compaction_lag_ms: int = setting(
        0, Duration(0, INT64_MAX), "A younger message is never compacted."
    )
    log_cleaner_max_compaction_lag_ms: int = setting(
        INT64_MAX, Duration(1, INT64_MAX), "An older message makes its partition due."
    )
    log_cleaner_min_cleanable_ratio: float = setting(
        0.5, Ratio(), "A partition is due once this share of it is not yet compacted."
    )
    log_cleaner_dedupe_buffer_size: int = setting(
        64 * MIB, Size(KIB), "Memory for the keys of one round of compaction."
    )

    # Monitoring
    history_interval_ms: int = setting(
        5000, Duration(10, 2 * MINUTE_MS), "How often figures are sampled for charts and forecasts."
    )

    # Limits
    message_max_bytes: int = setting(
        MIB + 12, Size(0, 128 * MIB), "The largest batch, as it is sent and as it is stored."
    )
    decompressed_max_bytes: int = setting(
        64 * MIB, Size(KIB), "The largest batch, once decompressed."
    )
    socket_request_max_bytes: int = setting(100 * MIB, Size(KIB), "The largest request.")
    queued_max_request_bytes: int = setting(
        256 * MIB, Size(KIB, INT64_MAX), "The request buffers of all connections together."
    )
    fetch_max_bytes: int = setting(
        55 * MIB, Size(KIB), "The most data in one fetch reply, past its first batch."
    )
    max_connections: int = setting(10_000, Count(1), "Open connections of each protocol but HTTP.")
    connections_max_idle_ms: int = setting(
        10 * MINUTE_MS,
        Duration(1, INT64_MAX, unlimited=True),
        "A connection idle this long is closed.",
    )
    request_stall_timeout_ms: int = setting(
        30_000, Duration(1), "A connection stuck this long on a half-sent request is closed."
    )
    connections_max_reauth_ms: int = setting(
        0, Duration(0), "A Kafka client must repeat its SASL login this often; 0 is never."
    )
    auth_login_timeout_ms: int = setting(
        10_000, Duration(1), "With `auth.required`, how long a connection may take to log in."
    )
    auth_max_pending_logins: int = setting(
        1024,
        Count(1),
        "Connections of each protocol that have yet to log in. A further one displaces the oldest"
        " from the address that has the most.",
    )
    auth_max_pending_logins_per_ip: int = setting(256, Count(1), "The same, from one address.")
    max_incremental_fetch_session_cache_slots: int = setting(
        1000, Count(0), "Fetch sessions kept at once."
    )
    max_partitions: int = setting(2_000_000, Count(1), "Partitions of all topics together.")
    max_groups: int = setting(100_000, Count(1), "Consumer groups.")
    max_producer_states: int = setting(
        2_000_000, Count(1), "Pairs of idempotent producer and partition that a shard remembers."
    )
    producer_id_expiration_ms: int = setting(
        DAY_MS, Duration(1), "How long a silent idempotent producer is remembered."
    )

    # Transactions
    max_transactional_ids: int = setting(100_000, Count(1), "Transactional ids.")
    transaction_max_timeout_ms: int = setting(
        15 * MINUTE_MS, Duration(1), "The longest timeout that a producer may ask for."
    )
    transaction_abort_timed_out_transaction_cleanup_interval_ms: int = setting(
        1000, Duration(1), "How often transactions past their timeout are looked for."
    )
    transactional_id_expiration_ms: int = setting(
        7 * DAY_MS, Duration(1), "How long a transactional id without a transaction is kept."
    )
    transaction_remove_expired_transaction_cleanup_interval_ms: int = setting(
        60 * MINUTE_MS, Duration(1), "How often expired transactional ids are looked for."
    )

    # Half messages
    half_first_check_ms: int = setting(
        6000, Duration(0), "How long after a half message its group is first asked about it."
    )
    half_check_interval_ms: int = setting(30_000, Duration(1), "How long until it is asked again.")
    half_max_checks: int = setting(
        15, Count(1, 10_000), "How often it is asked before the message is parked."
    )

    # Consumer groups
    group_initial_rebalance_delay_ms: int = setting(
        0, Duration(0), "How long a new group waits for more members."
    )
    group_min_session_timeout_ms: int = setting(
        6000, Duration(0), "The shortest session timeout that a member may ask for."
    )
    group_max_session_timeout_ms: int = setting(
        30 * MINUTE_MS, Duration(1), "The longest session timeout that a member may ask for."
    )
    group_max_size: int = setting(INT32_MAX, Count(1), "Members of one classic group.")
    group_consumer_session_timeout_ms: int = setting(
        45_000, Duration(1), "With `group.protocol=consumer`, how long a member may be silent."
    )
    group_consumer_min_session_timeout_ms: int = setting(
        45_000, Duration(1), "The shortest that a group's own setting may be."
    )
    group_consumer_max_session_timeout_ms: int = setting(
        60_000, Duration(1), "The longest that a group's own setting may be."
    )
    group_consumer_heartbeat_interval_ms: int = setting(
        5000, Duration(1), "How often such a member is told to send a heartbeat."
    )
    group_consumer_min_heartbeat_interval_ms: int = setting(
        5000, Duration(1), "The shortest that a group's own setting may be."
    )
    group_consumer_max_heartbeat_interval_ms: int = setting(
        15_000, Duration(1), "The longest that a group's own setting may be."
    )
    group_consumer_max_size: int = setting(INT32_MAX, Count(1), "Members of one such group.")
    group_consumer_assignors: str = setting(
        "uniform,range",
        Policy("uniform", "range"),
        "The assignors that members may name. The first is the default.",
    )
    group_consumer_migration_policy: str = setting(
        "disabled",
        Choice("disabled", why="a group changes its protocol only while it is empty"),
        "A group never has members of both protocols.",
    )
    offsets_retention_minutes: int = setting(
        7 * 24 * 60,
        Duration(1, bare_ms=MINUTE_MS, kept_ms=MINUTE_MS),
        "How long the offsets of a group without members are kept.",
    )
    offsets_retention_check_interval_ms: int = setting(
        10 * MINUTE_MS, Duration(1, INT64_MAX), "How often expired offsets are looked for."
    )
    offset_metadata_max_bytes: int = setting(
        4 * KIB, Size(0), "The longest note that may be committed with an offset."
    )

    # Share groups
    group_share_session_timeout_ms: int = setting(
        45_000, Duration(1), "How long a share group's member may be silent."
    )
    group_share_min_session_timeout_ms: int = setting(
        45_000, Duration(1), "The shortest that a group's own setting may be."
    )
    group_share_max_session_timeout_ms: int = setting(
        60_000, Duration(1), "The longest that a group's own setting may be."
    )
    group_share_heartbeat_interval_ms: int = setting(
        5000, Duration(1), "How often it is told to send a heartbeat."
    )
    group_share_min_heartbeat_interval_ms: int = setting(
        5000, Duration(1), "The shortest that a group's own setting may be."
    )
    group_share_max_heartbeat_interval_ms: int = setting(
        15_000, Duration(1), "The longest that a group's own setting may be."
    )
    group_share_record_lock_duration_ms: int = setting(
        30_000, Duration(1), "How long a delivered message is leased."
    )
    group_share_min_record_lock_duration_ms: int = setting(
        15_000, Duration(1), "The shortest that a group's own setting may be."
    )
    group_share_max_record_lock_duration_ms: int = setting(
        60_000, Duration(1), "The longest that a group's own setting may be."
    )
    group_share_delivery_count_limit: int = setting(
        5, Count(1, 1000), "How often a message is delivered before it is given up."
    )
    group_share_min_delivery_count_limit: int = setting(
        1, Count(1, 1000), "The least that a group's own setting may be."
    )
    group_share_max_delivery_count_limit: int = setting(
        1000, Count(1, 1000), "The most that a group's own setting may be."
    )
    group_share_partition_max_record_locks: int = setting(
        2000, Count(1, 100_000), "Messages of one partition that a group has in flight."
    )
    group_share_min_partition_max_record_locks: int = setting(
        100, Count(1, 100_000), "The least that a group's own setting may be."
    )
    group_share_max_partition_max_record_locks: int = setting(
        4000, Count(1, 100_000), "The most that a group's own setting may be."
    )
    group_share_retry_backoff_ms: tuple[int, ...] = setting(
        (0,), Durations(7 * DAY_MS), "The wait before each redelivery. The last one repeats."
    )
    group_share_max_size: int = setting(200, Count(1), "Members of one share group.")
    group_share_max_share_sessions: int = setting(
        2000, Count(1), "Share sessions that a node keeps at once."
    )

    given: frozenset[str] = field(default=frozenset(), compare=False)
    """The keys that the user set, even if to their defaults."""
    without_effect: tuple[str, ...] = field(default=(), compare=False)
    """The Kafka settings that the user set and that change nothing here."""
    repeated: tuple[str, ...] = field(default=(), compare=False)
    """A sentence for each key that one source gives twice, with different values."""

    @property
    def advertised_rocketmq(self) -> Address | None:
        return self.rocketmq and (self.rocketmq_advertise or self.rocketmq)

    @property
    def advertised_rocketmq_grpc(self) -> Address | None:
        return self.rocketmq_grpc and (self.rocketmq_grpc_advertise or self.rocketmq_grpc)

    @property
    def kafka_protocol(self) -> str:
        return "SASL_" * self.auth_required + ("SSL" if self.tls_cert_file else "PLAINTEXT")

    @property
    def http_scheme(self) -> str:
        return "https" if self.tls_cert_file else "http"

    @classmethod
    def from_mapping(cls, values: Mapping[str, object]) -> Self:
        """Takes values as text or as natural Python values. Raises SettingError."""
        return cls.from_sources([Entry(key, value) for key, value in values.items()])

    @classmethod
    def from_sources(cls, *sources: Iterable[Entry]) -> Self:
        """Each source overrides those before it. Raises SettingError."""
        entries = [list(source) for source in sources]
        values, without_effect, demands = merge(BROKER_SETTINGS, entries)
        settings = cls(
            **{BROKER_SETTINGS[key].attribute: value for key, value in values.items()},
            given=frozenset(values),
            without_effect=without_effect,
            repeated=tuple(repetitions(entries)),
        )
        if (settings.rocketmq or settings.rocketmq_grpc) and "message.max.bytes" not in values:
            settings = replace(settings, message_max_bytes=_ROCKETMQ_BATCH_BYTES)
        settings._check_together()
        security.check(settings, demands)
        return settings

    def _check_together(self) -> None:
        if self.group_min_session_timeout_ms > self.group_max_session_timeout_ms:
            raise SettingError("group.min.session.timeout.ms is above group.max.session.timeout.ms")
        if self.group_consumer_heartbeat_interval_ms >= self.group_consumer_session_timeout_ms:
            raise SettingError(
                "group.consumer.heartbeat.interval.ms must be below"
                " group.consumer.session.timeout.ms"
            )
        if self.group_share_heartbeat_interval_ms >= self.group_share_session_timeout_ms:
            raise SettingError(
                "group.share.heartbeat.interval.ms must be below group.share.session.timeout.ms"
            )
        if self.log_cleaner_min_compaction_lag_ms > self.log_cleaner_max_compaction_lag_ms:
            raise SettingError(
                "log.cleaner.min.compaction.lag.ms is above log.cleaner.max.compaction.lag.ms"
            )
        if self.default_replication_factor > 1 and not self.etcd:
            raise SettingError("default.replication.factor above 1 needs a cluster; see --etcd")
        addresses = {
            "listen": self.listen,
            "http": self.http,
            "rocketmq": self.rocketmq,
            "rocketmq.grpc": self.rocketmq_grpc,
        }
        for (one, address), (other, same) in combinations(addresses.items(), 2):
            if address and address.port != 0 and address == same:
                raise SettingError(f"{one} and {other} are both {address}; each needs its own port")


BROKER_SETTINGS = declared_in(Settings)
