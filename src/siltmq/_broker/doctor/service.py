"""`core.doctor`: asks the nodes for their evidence, and has the rules judge it."""

import asyncio
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from siltmq._broker.access.caller import Caller, Operation
from siltmq._broker.clustered.status import ClusterStatus
from siltmq._broker.doctor.evidence import WINDOW_S, Evidence, NodeEvidence, Throttle
from siltmq._broker.doctor.figures import listed, named
from siltmq._broker.doctor.gathering import peeking
from siltmq._broker.doctor.gathering.groups import WATCH_S, GroupsTold, GroupWatch, Lags
from siltmq._broker.doctor.gathering.node import describe_node, list_throttles
from siltmq._broker.doctor.gathering.peeking import ShardQueue
from siltmq._broker.doctor.gathering.questions import Questions
from siltmq._broker.doctor.gathering.topics import gather_topics, measure_topics, rank_topics
from siltmq._broker.doctor.report import Cause, Report, Skipped
from siltmq._broker.doctor.rules import judge
from siltmq._broker.doctor.rules.groups import is_behind
from siltmq._broker.doctor.rules.replication import is_amiss
from siltmq._broker.doctor.sight import Purview
from siltmq._broker.inventory.shared_scans import SharedScans
from siltmq._broker.limits.seats import Seats
from siltmq._cluster.local_shards import COORDINATOR_SHARD
from siltmq._errors import ErrorCode, RefusedError

if TYPE_CHECKING:
    from siltmq._broker.core import BrokerCore

_OF_LAG = [Cause.SLOW_BROKER, Cause.SLOW_CONSUMER]
_OF_GROUPS = [Cause.TOO_FEW_PARTITIONS, *_OF_LAG]
_OF_TENANTS = [Cause.LARGE_MESSAGES, Cause.SKEWED_PARTITIONS, Cause.RATE_LIMIT, *_OF_GROUPS]
_OF_CLUSTERS = [Cause.LAGGING_REPLICAS, Cause.SYNC_REPLICATION]
_GROUPS_TIMEOUT_S = 40.0
_SECOND_LOOK_S = 1.5
_EXAMINATIONS_AT_ONCE = 4


class Doctor:
    def __init__(self, core: "BrokerCore") -> None:
        self.root = Path("/")
        """Where /proc and /sys are read."""
        self.watch_s = WATCH_S
        self._core = core
        self._seats = Seats(_EXAMINATIONS_AT_ONCE)
        self._rankings = SharedScans[list[int]]()
        self._lags = SharedScans[Lags]()

    async def examine(self, caller: Caller) -> Report:
        """It takes `watch_s` longer if a group seems behind."""
        sight, sees_nodes = Purview.of(caller), caller.may_on_broker(Operation.DESCRIBE)
        ask = Questions(self._core)
        async with self._seats.taken_for(caller.qualify("")):
            topics, told, cluster = await asyncio.gather(
                gather_topics(self._core, sight, ask),
                self._ask_about_groups(sight, ask),
                self._look_at_cluster() if sees_nodes else asyncio.sleep(0, ()),
            )
            # These come last, so that they cover the time in which groups were watched.
            nodes = await ask.of_nodes(NodeEvidence, "node") if sees_nodes else {}
            throttles = await ask.of_nodes(Sequence[Throttle], "throttles", sight)
        evidence = Evidence(
            nodes=list(nodes.values()),
            topics=topics,
            groups=told.groups if told else (),
            crowds=told.crowds if told else (),
            throttles=[each for some in throttles.values() for each in some],
            cluster=cluster,
        )
        causes = [each for each in Cause if self._core.member or each not in _OF_CLUSTERS]
        allowed = [each for each in causes if sees_nodes or each in _OF_TENANTS]
        spans_s = (sum(step.duration_s for step in node.steps) for node in evidence.nodes)
        return Report(
            findings=judge(evidence),
            checked=[each for each in allowed if told or each not in _OF_GROUPS],
            skipped=[*_gaps(causes, allowed, ask.silent_nodes), *_gaps_in_groups(told, evidence)],
            window_s=round(min(WINDOW_S, max(spans_s, default=WINDOW_S)), 1),
        )

    async def testify(self, question: str, *given: Any) -> object:
        """Answers the node that examines, which may be this one."""
        core, shards = self._core, self._core.shards
        match question, given:
            case "node", ():
                return await describe_node(core, self.root)
            case "throttles", (sight,):
                return await list_throttles(core, Purview.carried(sight))
            case "rank topics", (sight,):
                sight = Purview.carried(sight)
                return await self._rankings.result(sight, partial(rank_topics, core, sight))
            case "measure topics", (first_queues,):
                return await measure_topics(core, first_queues)
            case "groups", (sight, watch_s):
                return await GroupWatch(core, Purview.carried(sight), watch_s, self._lags).run()
            case "count since", (place, time_ms):
                return await peeking.count_since(shards, ShardQueue(*place), time_ms)
            case "sample", (place, partition, messages):
                return await peeking.sample(shards, ShardQueue(*place), partition, messages)
            case "waiting since", (place, offset):
                return await peeking.waiting_since_ms(shards, ShardQueue(*place), offset)
            case "probe", (place, offset):
                return await peeking.probe(shards, ShardQueue(*place), offset, core.node_id)
        raise RefusedError(ErrorCode.INVALID_REQUEST, f"this node's doctor has no {question!r}")

    async def _ask_about_groups(self, sight: Purview, ask: Questions) -> GroupsTold | None:
        question = "groups", sight, self.watch_s
        return await ask.of_leader(
            COORDINATOR_SHARD, GroupsTold, *question, timeout_s=_GROUPS_TIMEOUT_S
        )

    async def _look_at_cluster(self) -> Sequence[ClusterStatus]:
        if not (member := self._core.member):
            return ()
        if not is_amiss(first := await member.operations.status()):
            return ()
        await asyncio.sleep(_SECOND_LOOK_S)
        return first, await member.operations.status()


def _gaps(causes: list[Cause], allowed: list[Cause], silent_nodes: set[int]) -> Iterator[Skipped]:
    if denied := [each for each in causes if each not in allowed]:
        reason = "They are about nodes, and need Describe on the cluster in the default tenant."
        yield Skipped(causes=denied, reason=reason)
    for node in sorted(silent_nodes):
        reason = f"Node {node} is down, or gave no answer."
        yield Skipped(causes=allowed, node=node, reason=reason)


def _gaps_in_groups(told: GroupsTold | None, evidence: Evidence) -> Iterator[Skipped]:
    if told is None:
        yield Skipped(causes=_OF_GROUPS, reason="The coordinator of groups gave no answer.")
        return
    if told.passed_over:
        reason = f"Only the groups with the most lag were looked at; {told.passed_over:,} were not."
        yield Skipped(causes=_OF_LAG, reason=reason)
    unmoved = (g for g in told.groups if g.members and not g.read_per_s and not is_behind(g))
    if quiet := [named(each.group) for each in unmoved]:
        reason = f"No commit came from {listed(quiet)} in the time, so no speed is known."
        yield Skipped(causes=_OF_LAG, reason=reason)
    used = {topic.name for topic in evidence.topics}
    if new := [named(group) for group, topics in told.uncommitted if used.intersection(topics)]:
        reason = f"No offset is committed yet for {listed(new)}. Most clients do that every 5 s."
        yield Skipped(causes=_OF_LAG, reason=reason)
