"""Faults of a node, and how its machine is set up."""

from collections.abc import Iterator

from siltmq._broker.doctor.evidence import NodeEvidence
from siltmq._broker.doctor.figures import counted, number, percent, size
from siltmq._broker.doctor.report import Cause, Finding
from siltmq._config.units import MIB

FILES_NEARLY_USED = 0.8
OTHER_FILES = 64
"""Listeners, pipes, logs and files that are being written, beside `max.open.files`."""
LEAST_CONNECTIONS = 2000
"""A hard limit must leave room for so many, unless `max.connections` is less."""
ADVISED_FILES = 100_000

LOW_SWAPPINESS = 10
DEFAULT_SWAPPINESS = 60
"""Linux's own. Up to it, only memory that really is swapped out counts."""
SWAPPED_BYTES = 16 * MIB


def faults(node: NodeEvidence) -> Iterator[Finding]:
    if node.faults:
        yield Finding(
            cause=Cause.FAULT,
            severity="critical",
            node=node.node,
            summary=f"Node {node.node} fails its health check.",
            evidence=list(node.faults),
            remedy="Mend what is named; the node's log has more. For damage, stop it and run"
            " `siltmq check DIR`;"
            " a restart does not mend that. A shard whose fsync failed takes writes again after a"
            " restart.",
        )


def open_file_limit(node: NodeEvidence) -> Iterator[Finding]:
    used, limit, hard_limit = node.open_files
    if limit is None:
        return
    own = node.setup.max_open_files + OTHER_FILES
    is_nearly_used = used is not None and used >= FILES_NEARLY_USED * limit
    # `siltmq serve` lifts the usual soft limit of 1,024. A program that embeds the broker needn't.
    is_low = limit < own or (
        hard_limit is not None
        and hard_limit < own + min(node.setup.max_connections, LEAST_CONNECTIONS)
    )
    if not (is_nearly_used or is_low):
        return
    evidence = [
        f"The limit is {counted(limit, 'open file')}. The broker's own files may take"
        f" {number(own)}, which leaves room for {counted(max(limit - own, 0), 'connection')};"
        f" max.connections is {number(node.setup.max_connections)}."
    ]
    if used is not None:
        evidence.append(f"{number(used)} are open now, or {percent(used / limit)}.")
    advised = max(ADVISED_FILES, 2 * limit)
    yield Finding(
        cause=Cause.OPEN_FILE_LIMIT,
        severity="critical" if is_nearly_used else "warning",
        node=node.node,
        summary=f"Node {node.node} is running out of open files."
        if is_nearly_used
        else f"Node {node.node} has a low limit on open files.",
        evidence=evidence,
        remedy=f"Raise the limit and restart: `LimitNOFILE={advised}` in a systemd unit,"
        f" `--ulimit nofile={advised}` for Docker, or `ulimit -n {advised}` in the shell. If you"
        " can't, lower max.open.files and max.connections to fit.",
    )


def swappiness(node: NodeEvidence) -> Iterator[Finding]:
    swap = node.swap
    if swap is None or not swap.total_bytes or swap.swappiness <= LOW_SWAPPINESS:
        return
    if swap.swappiness > DEFAULT_SWAPPINESS or swap.own_bytes >= SWAPPED_BYTES:
        yield Finding(
            cause=Cause.SWAPPINESS,
            severity="warning",
            node=node.node,
            summary=f"The machine of node {node.node} readily swaps the broker out, and every"
            " client waits while a page is read back.",
            evidence=[
                f"vm.swappiness is {swap.swappiness}, with {size(swap.total_bytes)} of swap.",
                f"{size(swap.own_bytes)} of the broker's memory is swapped out now.",
            ],
            remedy="Run `sysctl vm.swappiness=1`, and keep it in /etc/sysctl.d/. Or deny swap to"
            " the broker alone, with `MemorySwapMax=0` in its systemd unit.",
        )
