"""Records the journeys of the messages of topics with `trace.enable`, and tells them."""

from siltmq._broker.tracing.events import Step
from siltmq._broker.tracing.tracer import Client, Tracer

__all__ = ["Client", "Step", "Tracer"]
