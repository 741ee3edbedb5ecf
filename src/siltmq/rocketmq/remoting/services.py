"""What the handlers of one node share."""

from siltmq.broker.core import BrokerCore
from siltmq.rocketmq.remoting.consumers import Consumers
from siltmq.rocketmq.remoting.listing import Listings
from siltmq.rocketmq.remoting.meters import Meters
from siltmq.rocketmq.remoting.producers import Producers
from siltmq.rocketmq.remoting.routes import Routes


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
