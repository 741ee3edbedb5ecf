"""How long and how often to measure."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from tests.support.loopback_network import LoopbackNetwork

Side = str
SIDES = ("ours", "theirs")
"""A trial that measures more than two things has names of its own for the others."""

HOUR_SECONDS = 3600  # stands for no limit


class WireProtocol(StrEnum):
    """What the client speaks to both sides."""

    KAFKA = "kafka"
    ROCKETMQ = "rocketmq"


@dataclass(frozen=True)
class Round:
    """A stretch of load, which ends at whichever limit comes first."""

    seconds: float
    max_bytes: int
    warm_up: bool = False


@dataclass(frozen=True)
class Plan:
    directory: Path
    sides: tuple[Side, ...] = SIDES
    warm_ups: int = 16  # at most
    repeats: int = 3
    seconds: float = 4
    disk_bytes: int = 40 * 10**9  # the most payload that one workload writes
    scale: float = 1  # of the backlogs, and of the numbers of queues and keys
    siltmq_settings: tuple[str, ...] = ()
    protocol: WireProtocol = WireProtocol.KAFKA
    network: LoopbackNetwork | None = None  # that the trial runs in

    def round(self, *, warm_up: bool) -> Round:
        """A quarter of the disk is for the peer's warm-ups, and at most that for a side."""
        if warm_up:
            return Round(self.seconds, self.disk_bytes // 4 // self.warm_ups, warm_up)
        return Round(self.seconds, self.disk_bytes // max(4, len(self.sides) + 1) // self.repeats)
