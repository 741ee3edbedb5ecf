"""Kafka requests to a BrokerCore through its real handlers, with no socket in between."""

import random

from kio.index import load_response_from_request
from kio.serial import entity_reader

from siltmq.kafka.api import Context
from siltmq.kafka.apis import produce
from siltmq.kafka.budget import Budget
from siltmq.kafka.dispatch import find_api
from siltmq.kafka.fetch_sessions import FetchSessions
from siltmq.kernels.produce_wire import Requests
from tests.support.wire import deserialize, frame, serialize


async def call(broker, message):
    """As `WireClient.call`. A fetch must stay too small for `sendfile`."""
    sessions = FetchSessions(0, random.Random(0))
    context = Context(
        broker, Budget(1 << 30), sessions, str(broker.node_id), 9092, "client", "test"
    )
    api = find_api(message.__api_key__, message.__version__)
    response = load_response_from_request(message)
    if api is produce.API:
        reply = await produce.handle_together(context, Requests(frame(message), 1 << 30), lambda: 0)
        reply = reply[4 + entity_reader(response.__header_schema__)(reply, 4)[1] :]
    else:
        reply = await api.handle(context, memoryview(serialize(message)), message.__version__)
    data = reply if isinstance(reply, bytes) else b"".join(reply)
    return deserialize(response, data)
