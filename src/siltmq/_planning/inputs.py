"""The workload to plan for."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from siltmq._config.units import DAY_MS
from siltmq._planning.sizes import SizeMix


@dataclass(frozen=True, kw_only=True)
class Inputs:
    sizes: SizeMix
    """Of a message's key, value and headers together, before compression."""
    messages_per_s: Fraction
    retention_ms: int = 7 * DAY_MS
    percentile: Fraction | Literal["worst", "mean"] = "worst"
    replicas: int = 1
    nodes: int | None = None
    """By default, as many as there are replicas."""
    compression: Fraction = Fraction(1)
    """Bytes before it for each byte after."""
    consumers: int = 1
    """Groups that each read every message."""
    consumer_messages_per_s: Fraction | None = None
    keys: Fraction = Fraction(1)
    """Entries in the key index for each message."""
    batch_messages: Fraction | None = None
    """By default, what a Kafka producer would gather."""
    warm_after_ms: int | None = None
    cold_after_ms: int | None = None
    headroom: Fraction = Fraction(3, 2)

    @property
    def node_count(self) -> int:
        return self.nodes or self.replicas

    @property
    def size_bytes(self) -> Fraction:
        """The size that the plan is for."""
        if self.percentile == "worst":
            return Fraction(self.sizes.worst_bytes)
        if self.percentile == "mean":
            return self.sizes.mean_bytes
        return Fraction(self.sizes.at(self.percentile))
