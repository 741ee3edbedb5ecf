"""Records the journeys of the messages of topics with `trace.enable`, and tells them."""

from siltmq.broker.tracing.events import Step
from siltmq.broker.tracing.tracer import Client, Tracer

__all__ = ["Client", "Step", "Tracer"]
