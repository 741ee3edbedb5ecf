"""What is written to a topic, and how that is spread."""

from collections.abc import Iterator

from siltmq._broker.doctor.evidence import Evidence, HotPartition, TopicEvidence
from siltmq._broker.doctor.figures import argument, counted, named, number, percent, size
from siltmq._broker.doctor.report import Cause, Finding, about
from siltmq._broker.doctor.rules.loop import busy_spell

LARGE_MESSAGE_BYTES = 200_000
"""The mean, as stored."""
LEAST_LARGE_MESSAGES = 5

SKEW = 4
"""The busiest partition against the mean of the others."""
LEAST_HOT_MESSAGES = 1000
LEAST_HOT_SHARE = 0.1
STICKY_S = 2.0
STICKY_MESSAGES = 200_000
"""Clients put a whole burst of keyless messages into one partition, and the next into another."""
MOSTLY = 0.5


def large_messages(topic: TopicEvidence) -> Iterator[Finding]:
    if topic.messages < LEAST_LARGE_MESSAGES:
        return
    if (mean_bytes := topic.size_bytes / topic.messages) >= LARGE_MESSAGE_BYTES:
        yield Finding(
            cause=Cause.LARGE_MESSAGES,
            severity="warning",
            **about(topic.name),
            summary=f"Topic {named(topic.name)} has large messages, which hold up the small ones"
            " behind them and push others out of memory.",
            evidence=[
                f"It lately took {counted(topic.messages, 'message')} of {size(mean_bytes)} on"
                f" average, as stored: {size(topic.size_bytes)} in all."
            ],
            remedy="Compress them (compression.type=zstd in the producer), or put the bodies in an"
            " object store and send references. If they must stay, create the topic with"
            " storage.layout=dedicated, so that it shares no log and no fsync with others, and"
            " bound its part of the cache with cache.max.bytes.",
        )


def is_uneven(topic: TopicEvidence) -> bool:
    """By the counts alone."""
    hot, others = topic.hottest.messages, topic.partitions - 1
    return (
        others > 0
        and hot >= max(LEAST_HOT_MESSAGES, LEAST_HOT_SHARE * topic.messages)
        and hot >= SKEW * (topic.messages - hot) / others
    )


def skewed_partitions(topic: TopicEvidence) -> Iterator[Finding]:
    hot = topic.hottest
    is_keyed = hot.keyed > MOSTLY * hot.sampled
    is_lasting = hot.span_s >= STICKY_S or hot.messages >= STICKY_MESSAGES
    if not (is_uneven(topic) and (is_keyed or is_lasting)):
        return
    others = (topic.messages - hot.messages) / (topic.partitions - 1)
    keys, remedy = _keys_and_remedy(hot)
    yield Finding(
        cause=Cause.SKEWED_PARTITIONS,
        severity="warning",
        **about(topic.name),
        summary=f"Partition {hot.partition} of topic {named(topic.name)} takes far more than its"
        " share, and one consumer has to read all of that.",
        evidence=[
            f"It lately took {number(hot.messages)} of {counted(topic.messages, 'message')}, or"
            f" {percent(hot.messages / topic.messages)}. The other"
            f" {counted(topic.partitions - 1, 'partition')} took {number(others)} on average.",
            *[keys] * (hot.sampled > 0),
        ],
        remedy=f"{remedy} `siltmq topic show {argument(topic.name)}` lists the partitions.",
    )


def _keys_and_remedy(hot: HotPartition) -> tuple[str, str]:
    sample = f"Of {counted(hot.sampled, 'recent message')} there,"
    if hot.commonest_key > MOSTLY * hot.sampled:
        return (
            f"{sample} {number(hot.commonest_key)} have one and the same key.",
            "More partitions won't help, since a key stays in one. Use a finer key, or add a"
            " suffix to the busy one if its messages needn't stay in order.",
        )
    if hot.keyed > MOSTLY * hot.sampled:
        return (
            f"{sample} at most {number(hot.commonest_key)} have the same key.",
            "Use keys with more values, and check whether producers name the partition or have a"
            " partitioner of their own.",
        )
    return (
        f"{sample} {number(hot.sampled - hot.keyed)} have no key.",
        "Producers seem to name the partition. Leave that to the client's partitioner.",
    )


def narrow_topics(evidence: Evidence) -> Iterator[Finding]:
    """A topic that saturates a node, and has too few partitions to use the others."""
    nodes = len(evidence.nodes)
    for node in filter(busy_spell, evidence.nodes):
        topics = [topic for topic in evidence.topics if node.node in topic.leaders]
        loads = [topic.size_bytes / len(topic.leaders) for topic in topics]
        for topic, load in zip(topics, loads, strict=True):
            if topic.partitions < nodes and load > MOSTLY * sum(loads):
                yield Finding(
                    cause=Cause.TOO_FEW_PARTITIONS,
                    severity="warning",
                    node=node.node,
                    **about(topic.name),
                    summary=f"Topic {named(topic.name)} has too few partitions to use all nodes.",
                    evidence=[
                        f"It has {counted(topic.partitions, 'partition')} for {nodes} nodes, and is"
                        f" {percent(load / sum(loads))} of what was lately written to"
                        f" node {node.node}, which is saturated."
                    ],
                    remedy=growing(topic.name, 2 * nodes),
                )


def growing(topic: str, partitions: int) -> str:
    return (
        f"Add partitions: `siltmq topic alter {argument(topic)} --partitions {partitions}`. Keys"
        " then map to other partitions, so a key's new messages may overtake its old ones."
    )
