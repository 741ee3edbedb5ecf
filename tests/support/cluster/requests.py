"""Kafka requests to a node of the simulated cluster, through its real handlers."""

from kio.index import load_response_from_request

from siltmq.kafka.api import Context
from siltmq.kafka.budget import Budget
from siltmq.kafka.dispatch import find_api
from tests.support.wire import deserialize, request, serialize


async def ask(world, node, api, version, /, **fields):
    """As `WireClient.ask`. Not for Produce and Fetch."""
    message = request(api, version, **fields)

    async def answer(broker):
        context = Context(broker, Budget(1 << 30), None, str(node), 9092, "client", "test")
        handle = find_api(message.__api_key__, version).handle
        reply = await handle(context, memoryview(serialize(message)), version)
        return reply if isinstance(reply, bytes) else b"".join(reply)

    return deserialize(load_response_from_request(message), await world.on(node, answer, 60))
