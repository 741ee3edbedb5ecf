"""What the handlers of one node share."""

from siltmq.broker.core import BrokerCore
from siltmq.rocketmq.remoting.producers import Producers
from siltmq.rocketmq.remoting.routes import Routes


class Services:
    def __init__(self, core: BrokerCore) -> None:
        self.routes = Routes(core)
        self.producers = Producers(core)

    async def close(self) -> None:
        """After the connections have closed, and their requests have ended."""
        await self.producers.close()
