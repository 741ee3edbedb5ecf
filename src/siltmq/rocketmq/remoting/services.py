"""What the handlers of one node share."""

from siltmq.broker.core import BrokerCore
from siltmq.rocketmq.remoting.producers import Producers


class Services:
    def __init__(self, core: BrokerCore) -> None:
        self.producers = Producers()

    async def close(self) -> None:
        """After the connections have closed, and their requests have ended."""
