"""What the handlers of one node share."""

from siltmq._broker.core import BrokerCore
from siltmq._rocketmq.remoting.node.consumers import Consumers
from siltmq._rocketmq.remoting.node.listing import Listings
from siltmq._rocketmq.remoting.node.meters import Meters
from siltmq._rocketmq.remoting.node.producers import Producers
from siltmq._rocketmq.remoting.node.routes import Routes


class Services:
    def __init__(self, core: BrokerCore) -> None:
        self.routes = Routes(core)
        self.listings = Listings()
        self.meters = Meters(core)
        self.producers = Producers(core)
        self.consumers = Consumers(core)

    async def close(self) -> None:
        """After the connections have closed, and their requests have ended."""
        self.meters.close()
        await self.producers.close()
