"""Kafka requests to a node of the simulated cluster, through its real handlers."""

from tests.support.handlers import call
from tests.support.wire import request


async def ask(world, node, api, version, /, **fields):
    """As `WireClient.ask`."""
    return await world.on(node, lambda broker: call(broker, request(api, version, **fields)), 60)
