"""What the rules judge: plain figures, which nodes can send to each other."""

from typing import NamedTuple

from siltmq.broker.doctor.machine import OpenFiles, Swap


class NodeEvidence(NamedTuple):
    node: int
    problems: list[str]
    open_files: OpenFiles
    max_open_files: int
    max_connections: int
    swap: Swap | None
