"""Replicas that are behind, and the price of those that keep up."""

from collections import defaultdict
from collections.abc import Iterator

from siltmq._broker.clustered.status import ClusterStatus, ShardStatus
from siltmq._broker.doctor.evidence import Evidence, NodeEvidence, TopicEvidence
from siltmq._broker.doctor.figures import counted, duration, listed, named, percent, size
from siltmq._broker.doctor.report import Cause, Finding
from siltmq._broker.doctor.rules.loop import CROWDED_OUT
from siltmq._broker.doctor.rules.spells import Spell, bad_spell, latest_work, median_s, spread

LAGGING_BYTES = 64_000_000
"""From which a replica lags although it still counts as in sync."""
SLOW_COMMIT_S = 0.025
FSYNC_SHARE = 0.2
"""Of that wait, what one fsync must be. A write may wait for two on each node."""
SLOW_FOLLOWERS_S = 0.1
LEAST_REQUESTS = 20
WAITING_SHARE = 0.5
"""Of a produce request's time, what must have gone to the disk and the followers."""


def is_amiss(status: ClusterStatus) -> bool:
    return any(shard.is_offline or _laggards(shard) for shard in status.shards)


def _laggards(shard: ShardStatus) -> list[int]:
    """A replica that is still being added is not among `replicas`."""
    return [
        node
        for node in shard.replicas
        if (shard.is_under_replicated and node not in shard.in_sync)
        or shard.lag_bytes.get(node, 0) >= LAGGING_BYTES
    ]


def offline_shards(evidence: Evidence) -> Iterator[Finding]:
    if not evidence.cluster:
        return
    first, last = evidence.cluster[0], evidence.cluster[-1]
    before = {shard.id for shard in first.shards if shard.is_offline}
    if shards := [shard for shard in last.shards if shard.is_offline and shard.id in before]:
        hosts = sorted({node for shard in shards for node in shard.replicas})
        yield Finding(
            cause=Cause.FAULT,
            severity="critical",
            summary="Some shards have no leader, and can be neither read nor written.",
            evidence=[f"{_described(shards)}. The nodes that hold them: {listed(hosts)}."],
            remedy="Start the nodes that are down; `siltmq cluster status` lists them.",
        )


def lagging_replicas(evidence: Evidence) -> Iterator[Finding]:
    """Only those that lag at both looks: at each change of leader, some do for a moment."""
    if not evidence.cluster:
        return
    first, last = evidence.cluster[0], evidence.cluster[-1]
    before = {(shard.id, node) for shard in first.shards for node in _laggards(shard)}
    by_node: dict[int, list[ShardStatus]] = defaultdict(list)
    for shard in last.shards:
        for node in _laggards(shard):
            if (shard.id, node) in before:
                by_node[node].append(shard)
    states = {node.id: node.state for node in last.nodes}
    for node, shards in sorted(by_node.items()):
        yield _lagging(node, states.get(node, "down"), shards)


def _lagging(node: int, state: str, shards: list[ShardStatus]) -> Finding:
    lacking = sum(shard.lag_bytes.get(node, 0) for shard in shards)
    out = [shard for shard in shards if node not in shard.in_sync]
    alone = [shard for shard in out if len(shard.in_sync) == 1]
    evidence = [f"It lacks {size(lacking)} of {_described(shards)}."]
    if out:
        evidence.append(f"It is out of sync in {len(out):,} of them.")
    if alone:
        evidence.append(f"Only the leader has all of {_described(alone)}.")
    remedies = {
        "up": "If it has just come back, wait: `siltmq cluster status` shows what it lacks. If"
        " not, look at its disk and its network, or move its shards off it with"
        f" `siltmq cluster drain {node}`.",
        "unreachable": "It reaches etcd, but not this node: check the network and the firewall"
        " between their Kafka ports, and whether it hangs.",
        "down": "Start it again, and it catches up by itself. If it is lost for good, have other"
        f" nodes take its replicas with `siltmq cluster drain {node}`.",
    }
    return Finding(
        cause=Cause.LAGGING_REPLICAS,
        severity="critical" if alone else "warning",
        node=node,
        summary=f"The replicas on node {node} are behind"
        + ("." if state == "up" else f", and the node is {state}."),
        evidence=evidence,
        remedy=remedies[state],
    )


def _described(shards: list[ShardStatus]) -> str:
    partitions = counted(sum(shard.partitions for shard in shards), "partition")
    names = listed(shard.name for shard in shards)
    return f"{counted(len(shards), 'shard')} with {partitions} ({names})"


def slow_commits(evidence: Evidence) -> Iterator[Finding]:
    """Producers of replicated topics wait long, though no disk or loop is saturated.

    All leaders wait for much the same nodes, so the slowest stands for them.
    """
    replicated = [topic for topic in evidence.topics if topic.replicas > 1]
    leaders = {node for topic in replicated for node in topic.leaders}
    spells = {n.node: spell for n in evidence.nodes if n.node in leaders and (spell := _waiting(n))}
    if not spells:
        return
    waits = {node: spell.times(lambda step: step.produce) for node, spell in spells.items()}
    node = max(waits, key=lambda node: median_s(waits[node]))
    spell, produce, fsyncs_s = spells[node], waits[node], _fsyncs_s(evidence)
    own_s = spell.total(lambda step: step.produce_own_s) / produce.samples
    figures = [
        f"{counted(produce.samples, 'produce request')} took {spread(produce)}, {spell.when}."
        f" The node's own work was {duration(own_s)} of that."
    ]
    if others := sorted(spells.keys() - {node}):
        figures.append(f"Producers also wait on these nodes: {listed(others)}.")
    if fsyncs_s:
        each_node = (f"{duration(took_s)} on node {n}" for n, took_s in fsyncs_s.items())
        figures.append(f"The median fsync took {listed(each_node)}.")
    syncing = [topic for topic in replicated if topic.is_sync and node in topic.leaders]
    if syncing and max(fsyncs_s.values(), default=0) >= FSYNC_SHARE * median_s(produce):
        yield _sync_replication(node, syncing, figures)
    elif median_s(produce) >= SLOW_FOLLOWERS_S:
        yield _slow_followers(node, [*figures, *_crowded_nodes(evidence)])


def _waiting(node: NodeEvidence) -> Spell | None:
    spell = bad_spell(
        node.steps,
        lambda step: step.produce.samples > 0,
        lambda step: median_s(step.produce) >= SLOW_COMMIT_S,
    )
    if spell is None or (produce := spell.times(lambda s: s.produce)).samples < LEAST_REQUESTS:
        return None
    waited_s = produce.total_s - spell.total(lambda step: step.produce_own_s)
    return spell if waited_s >= WAITING_SHARE * produce.total_s else None


def _sync_replication(node: int, topics: list[TopicEvidence], figures: list[str]) -> Finding:
    return Finding(
        cause=Cause.SYNC_REPLICATION,
        severity="warning",
        node=node,
        summary=f"Producers on node {node} wait for an fsync on every replica.",
        evidence=[
            *figures,
            f"They wrote {listed(named(topic.name) for topic in topics)}, with flush.mode=sync and"
            f" up to {max(topic.replicas for topic in topics)} replicas.",
        ],
        remedy="It is the price of losing nothing when all nodes lose power at once. If replicas"
        " are protection enough, create the topic with flush.mode=async. If not, have producers"
        " send without waiting for each answer (linger.ms=10), or use disks with faster fsyncs.",
    )


def _slow_followers(node: int, figures: list[str]) -> Finding:
    return Finding(
        cause=Cause.LAGGING_REPLICAS,
        severity="warning",
        node=node,
        summary=f"Producers on node {node} wait for followers that are slow to confirm, and fsyncs"
        " don't explain it.",
        evidence=figures,
        remedy="Check the network between the nodes, and whether other programs take their"
        " processors. Producers that may lose messages in a failover can use acks=1.",
    )


def _fsyncs_s(evidence: Evidence) -> dict[int, float]:
    """Each node's median, the slowest first."""
    found = {}
    for node in evidence.nodes:
        spell = latest_work(node.steps, lambda step: step.fsync.samples > 0)
        if spell.steps:
            found[node.node] = median_s(spell.times(lambda step: step.fsync))
    return dict(sorted(found.items(), key=lambda each: -each[1]))


def _crowded_nodes(evidence: Evidence) -> Iterator[str]:
    for node in evidence.nodes:
        spell = latest_work(node.steps, lambda step: step.fsync.samples > 0)
        if (denied := spell.per_s(lambda step: step.loop_denied_s)) >= CROWDED_OUT:
            yield f"Node {node.node} waited for a processor {percent(min(1, denied))} of the time."
