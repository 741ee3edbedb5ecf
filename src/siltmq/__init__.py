"""A fast, durable message broker that unmodified Kafka and RocketMQ clients can use.

The names here and the pytest fixture `siltmq_broker` are the whole Python API, and stay in every
later release. The modules of this package are private.
"""

from typing import TYPE_CHECKING

from siltmq._errors import StartupError
from siltmq._version import VERSION as __version__  # noqa: N811

__all__ = ["Broker", "StartupError", "__version__"]

if TYPE_CHECKING:
    from siltmq._embed.broker import Broker
else:

    def __getattr__(name: str) -> object:
        # pytest imports this package on every run, so the broker is loaded only when asked for.
        if name != "Broker":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from siltmq._embed.broker import Broker

        return Broker

    def __dir__() -> list[str]:
        return list({*__all__, *(name for name in globals() if name.startswith("_"))})
