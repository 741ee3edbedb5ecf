"""What the doctor says. Every text is plain, and may hold names that users chose."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, TypedDict

from siltmq._broker.access import names

Severity = Literal["critical", "warning"]


class Cause(StrEnum):
    """Scripts rely on these names. Findings of one severity come in this order."""

    FAULT = "fault"
    DISK_FILLING = "disk_filling"
    SATURATED_DISK = "saturated_disk"
    SATURATED_LOOP = "saturated_loop"
    LAGGING_REPLICAS = "lagging_replicas"
    SYNC_REPLICATION = "sync_replication"
    COLD_READS = "cold_reads"
    LARGE_MESSAGES = "large_messages"
    TOO_FEW_PARTITIONS = "too_few_partitions"
    SKEWED_PARTITIONS = "skewed_partitions"
    RATE_LIMIT = "rate_limit"
    SLOW_BROKER = "slow_broker"
    SLOW_CONSUMER = "slow_consumer"
    OPEN_FILE_LIMIT = "open_file_limit"
    SWAPPINESS = "swappiness"


@dataclass(frozen=True, kw_only=True)
class Finding:
    cause: Cause
    severity: Severity
    """`critical`: messages are refused or at risk, or soon will be. `warning`: it is slow."""
    node: int | None = None
    """None unless it is about one node."""
    tenant: str | None = None
    """Whose topic, group or limit it is about."""
    topic: str | None = None
    group: str | None = None
    summary: str
    """One sentence."""
    evidence: list[str]
    """The figures behind it, a sentence each."""
    remedy: str
    """Commands are in backticks."""


class Subject(TypedDict):
    tenant: str
    topic: str
    group: str | None


def about(topic: str, group: str | None = None) -> Subject:
    """The fields of a finding, from qualified names."""
    tenant, name = names.split(topic)
    return Subject(tenant=tenant, topic=name, group=group and names.strip(group))


@dataclass(frozen=True, kw_only=True)
class Skipped:
    causes: list[Cause]
    """Those that could not be looked for, or not everywhere."""
    node: int | None = None
    reason: str


@dataclass(frozen=True, kw_only=True)
class Report:
    findings: list[Finding]
    """The gravest first."""
    checked: list[Cause]
    """The causes that were looked for."""
    skipped: list[Skipped]
    window_s: float = 0.0
    """How far back it looked."""
