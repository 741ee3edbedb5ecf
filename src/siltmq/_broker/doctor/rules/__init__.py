"""Pure functions from evidence to findings. docs/doctor.md has their main thresholds."""

from siltmq._broker.doctor.evidence import Evidence
from siltmq._broker.doctor.report import Cause, Finding
from siltmq._broker.doctor.rules import disks, groups, host, loop, replication, topics

_OF_A_NODE = (
    host.faults,
    host.open_file_limit,
    host.swappiness,
    disks.disk_filling,
    disks.saturated_disk,
    disks.cold_reads,
    loop.saturated_loop,
)
_OF_A_TOPIC = topics.large_messages, topics.skewed_partitions
_OF_ALL = (
    replication.offline_shards,
    replication.lagging_replicas,
    topics.narrow_topics,
    groups.consumers,
    groups.rate_limits,
)
_SLOWING_COMMITS = Cause.SATURATED_DISK, Cause.SATURATED_LOOP


def judge(evidence: Evidence) -> list[Finding]:
    """The gravest first, and causes before what follows from them."""
    findings = [
        *(found for rule in _OF_A_NODE for node in evidence.nodes for found in rule(node)),
        *(found for rule in _OF_A_TOPIC for topic in evidence.topics for found in rule(topic)),
        *(found for rule in _OF_ALL for found in rule(evidence)),
    ]
    # Any saturated node, a follower too, explains slow commits better than replication does.
    if not any(finding.cause in _SLOWING_COMMITS for finding in findings):
        findings += replication.slow_commits(evidence)
    causes = list(Cause)
    return sorted(findings, key=lambda f: (f.severity != "critical", causes.index(f.cause)))
