"""A fast, durable message broker that unmodified Kafka and RocketMQ clients can use."""

from typing import TYPE_CHECKING

from siltmq._errors import StartupError
from siltmq._version import VERSION

__all__ = ["Broker", "StartupError"]
__version__ = VERSION

if TYPE_CHECKING:
    from siltmq._embed.broker import Broker
else:

    def __getattr__(name: str) -> object:
        # pytest imports this package on every run, so the broker is loaded only when asked for.
        if name != "Broker":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from siltmq._embed.broker import Broker

        return Broker
