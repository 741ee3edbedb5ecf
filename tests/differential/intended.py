"""The ways in which siltmq is meant to differ from Kafka, as far as the stories meet them."""

import re
from collections.abc import Callable
from typing import NamedTuple

# What only a story can know.
OFFSETS_RACED = "a group's offsets were changed while a transaction held some"
FOLLOWS_AN_UNSTORED_BATCH = "an earlier sequence of this producer was refused here, or was a retry"
NEW_EPOCH_WAS_USED = "a transaction has begun in the producer's latest epoch"
BORROWED_ID = "the producer id is not that of the transactional id"
ABORTED = "the transaction of this epoch was the last, and was aborted"
FUTURE_EPOCH = "the producer has not had this epoch yet"
TRIMMED = "records may have been deleted"
STALE_EPOCH = "the member has been told of a later epoch"
BEFORE_THE_JOIN = "the epoch is from before the member joined again"
RESUBSCRIBING = "the group is rebalancing, or a static member may have restarted"
STILL_WAITING = "the member waits for partitions, and names its previous epoch"
STATIC_JOIN_REPEATED = "a static member joins that is in the group, under the same id"
NOT_HELD = "a share consumer acknowledges an offset that is not leased to it"

_SUBTRACT, _MAX_TIMESTAMP = 3, -3
_LEGAL_NAME = re.compile(r"\w[\w.-]{0,248}")


class Difference(NamedTuple):
    says: str
    """Words of a list of differences under docs/."""
    because: str
    apis: str
    fields: str
    """The last names on the mismatch's path."""
    when: Callable = lambda sent, found: True
    parts: bool = False
    """The brokers' states differ afterwards, so the story ends."""


def codes(ours, theirs, circumstance=None):
    """Each names some error codes, or is `any` for all but success."""

    def is_among(code, names):
        return code in names.split() or (names == "any" and code != "none")

    return lambda sent, found: (
        is_among(found.ours, ours)
        and is_among(found.theirs, theirs)
        and circumstance in {None, *sent.circumstances}
    )


def given(circumstance):
    return lambda sent, found: circumstance in sent.circumstances


def several_faults(api, when):
    says = "A request with several faults gets the code of one"
    return Difference(says, "each is true, and nothing is changed", api, "error_code", when)


DIFFERENCES = [
    Difference(
        "SASL are always there",
        "a client may log in without auth.required, and this Kafka listens without SASL",
        "sasl_handshake",
        "error_code",
        codes("unsupported_sasl_mechanism", "illegal_sasl_state"),
        parts=True,
    ),
    Difference(
        "a retried batch is answered with the time of the retry",
        "no timestamp is kept for each remembered batch",
        "produce",
        "log_append_time",
        lambda sent, found: found.ours is None and found.theirs != "now",
    ),
    Difference(
        "coordinator epoch is the [serial]",
        "a queue tells late markers by it, and keeps no other time for a producer",
        "fetch describe_producers",
        "coordinator_epoch last_timestamp",
    ),
    Difference(
        "There is no `__consumer_offsets` topic",
        "a transaction's offsets are in its own record",
        "describe_transactions",
        "topics",
        lambda sent, found: found.ours == [t for t in found.theirs if t["topic"][:2] != "__"],
    ),
    Difference(
        "A transaction's offsets take effect at its commit",
        "they are written then, in one batch with the decision",
        "offset_fetch",
        "committed_offset committed_leader_epoch metadata error_code topics partitions",
        given(OFFSETS_RACED),
    ),
    Difference(
        "A batch that was not stored leaves no trace",
        "Kafka waits even for one that it has refused for good, which no client sends again",
        "produce",
        "error_code",
        codes(
            "none out_of_order_sequence_number invalid_txn_state",
            "none out_of_order_sequence_number",
            FOLLOWS_AN_UNSTORED_BATCH,
        ),
        parts=True,
    ),
    Difference(
        "Where Kafka says `UNKNOWN_SERVER_ERROR`",
        "an exception that Kafka lets through is no contract",
        "produce join_group incremental_alter_configs",
        "error_code",
        codes("any", "unknown_server_error"),
    ),
    Difference(
        "A fenced producer's InitProducerId is refused",
        "whoever has the new epoch can't still be waiting for it",
        "init_producer_id",
        "error_code",
        codes("producer_fenced invalid_producer_epoch", "none", NEW_EPOCH_WAS_USED),
        parts=True,
    ),
    Difference(
        "A static member can restart in a group that is full",
        "it takes no new seat",
        "join_group",
        "error_code",
        lambda sent, found: (
            found.theirs == "group_max_size_reached"
            and sent.fields["group_instance_id"]
            and not sent.fields["member_id"]
        ),
        parts=True,
    ),
    Difference(
        "gets `PRODUCER_FENCED` under both protocols",
        "Kafka Streams recovers from that code",
        "end_txn",
        "error_code",
        codes("producer_fenced", "invalid_txn_state", ABORTED),
    ),
    Difference(
        "It must name the transaction's own epoch",
        "a mistyped one would fence the producer in one partition only",
        "write_txn_markers",
        "error_code",
        codes("invalid_producer_epoch", "none", FUTURE_EPOCH),
    ),
    Difference(
        "the id of a topic that has been made again gets `UNKNOWN_TOPIC_ID`",
        "a session keeps no names, and clients look the topic up again after either code",
        "fetch",
        "error_code",
        lambda sent, found: (
            codes("unknown_topic_id", "inconsistent_topic_id")(sent, found)
            and sent.fields.get("session_epoch", 0) > 0
        ),
    ),
    Difference(
        "shows its new client id and host",
        "that is where an operator finds it",
        "describe_groups",
        "client_id",
    ),
    Difference(
        "OffsetDelete goes by what the members subscribe to now",
        "Kafka goes by the last generation, and lets a joining member's offsets be deleted",
        "offset_delete",
        "error_code",
        codes("none group_subscribed_to_topic", "none group_subscribed_to_topic", RESUBSCRIBING),
        parts=True,
    ),
    Difference(
        "is told to send a heartbeat every second",
        "so it gets its partitions sooner",
        "consumer_group_heartbeat",
        "heartbeat_interval",
        lambda sent, found: found.ours == 1000,
    ),
    Difference(
        "A static member may repeat its join",
        "Kafka locks it out for a session if the reply is lost",
        "consumer_group_heartbeat",
        "error_code",
        codes("none", "unreleased_instance_id", STATIC_JOIN_REPEATED),
        parts=True,
    ),
    Difference(
        "previous epoch is answered with its present state",
        "it has missed a reply, which may have had its assignment",
        "consumer_group_heartbeat",
        "assignment",
        lambda sent, found: STALE_EPOCH in sent.circumstances and found.theirs is None,
    ),
    Difference(
        "previous epoch is answered with its present state",
        "Kafka forgets that epoch at the next heartbeat of a member that waits",
        "consumer_group_heartbeat",
        "error_code",
        codes("none", "fenced_member_epoch", STILL_WAITING),
        parts=True,
    ),
    Difference(
        "TxnOffsetCommit is always checked against its transactional id",
        "the offsets are kept in that id's record",
        "txn_offset_commit",
        "error_code",
        lambda sent, found: (
            BORROWED_ID in sent.circumstances
            and found.ours in ("invalid_producer_id_mapping", "invalid_request")
        ),
        parts=True,
    ),
    Difference(
        "and frees no partition",
        "what it reports may be out of date",
        "consumer_group_heartbeat",
        "member_epoch topic_partitions partitions",
        given(STALE_EPOCH),
        parts=True,
    ),
    Difference(
        "An epoch from before a member's latest join is fenced",
        "the member has said since that it owns nothing",
        "consumer_group_heartbeat",
        "error_code",
        codes("fenced_member_epoch", "none", BEFORE_THE_JOIN),
        parts=True,
    ),
    Difference(
        "An epoch from before a member's latest join is fenced",
        "Kafka forgets since when a static member has had its partitions",
        "offset_commit txn_offset_commit",
        "error_code",
        codes(
            "stale_member_epoch illegal_generation",
            "none offset_metadata_too_large",
            BEFORE_THE_JOIN,
        ),
        parts=True,
    ),
    Difference(
        "`cleanup.policy` can't be empty",
        "`retention.ms=-1` says the same",
        "incremental_alter_configs",
        "error_code",
        lambda sent, found: (
            codes("invalid_config", "none unknown_topic_or_partition")(sent, found)
            and any(
                (config["name"], config["config_operation"]) == ("cleanup.policy", _SUBTRACT)
                for resource in sent.fields["resources"]
                for config in resource["configs"]
            )
        ),
        parts=True,
    ),
    Difference(
        "never names a deleted record",
        "Kafka finds the largest timestamp of a segment, even before the log's start",
        "list_offsets",
        "timestamp offset leader_epoch",
        lambda sent, found: (
            TRIMMED in sent.circumstances
            and any(
                (each["partition_index"], each["timestamp"])
                == (found.within["partition_index"], _MAX_TIMESTAMP)
                for topic in sent.fields["topics"]
                for each in topic["partitions"]
            )
        ),
    ),
    Difference(
        "An acknowledgement of an offset that the member doesn't hold gets `INVALID_RECORD_STATE`",
        "one code tells a client that its verdict was not taken",
        "share_fetch share_acknowledge",
        "refusals",
        lambda sent, found: NOT_HELD in sent.circumstances and "invalid_record_state" in found.ours,
    ),
    several_faults(
        "produce",
        codes("invalid_producer_id_mapping invalid_request", "invalid_producer_epoch", BORROWED_ID),
    ),
    several_faults(
        "join_group",
        codes("inconsistent_group_protocol", "unknown_member_id group_max_size_reached"),
    ),
    several_faults(
        "consumer_group_heartbeat",
        codes("unknown_member_id invalid_regular_expression", "group_max_size_reached"),
    ),
    several_faults("create_topics", codes("invalid_replication_factor", "invalid_partitions")),
    several_faults(
        "incremental_alter_configs",
        lambda sent, found: (
            codes("invalid_topic_exception invalid_request", "invalid_config")(sent, found)
            and not _LEGAL_NAME.fullmatch(found.within["resource_name"])
        ),
    ),
]


def intended(sent, found):
    field = found.path.rpartition(".")[2]
    for each in DIFFERENCES:
        if (
            sent.api in each.apis.split()
            and field in each.fields.split()
            and each.when(sent, found)
        ):
            return each
    return None
