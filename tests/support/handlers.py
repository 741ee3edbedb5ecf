"""Kafka requests to a BrokerCore through its real handlers, with no socket in between."""

import random

from kio.index import load_response_from_request
from kio.serial import entity_reader

from siltmq._kafka.api import Context
from siltmq._kafka.apis.messages import produce
from siltmq._kafka.dispatch import find_api
from siltmq._kafka.fetch_sessions import FetchSessions
from siltmq._kafka.share.sessions import ShareSessions
from siltmq._kernels.produce_wire import Requests
from siltmq._serving.budget import Budget
from tests.support.wire import deserialize, frame, serialize


def connect(broker, share_sessions=None, caller=None):
    """What the handlers know of a connection. Those of one listener have one `ShareSessions`."""
    fetch_sessions = FetchSessions(0, random.Random(0))
    share_sessions = ShareSessions(broker) if share_sessions is None else share_sessions
    address = str(broker.node_id), 9092
    caller = caller or broker.access.anonymous("client")
    return Context(
        broker, Budget(1 << 30), fetch_sessions, share_sessions, *address, caller, "client", "test"
    )


async def call(broker, message, context=None):
    """As `WireClient.call`. A fetch must stay too small for `sendfile`."""
    context = context or connect(broker)
    api = find_api(message.__api_key__, message.__version__)
    response = load_response_from_request(message)
    if api is produce.API:
        reply = await produce.handle_together(context, Requests(frame(message), 1 << 30), lambda: 0)
        reply = reply[4 + entity_reader(response.__header_schema__)(reply, 4)[1] :]
    else:
        reply = await api.handle(context, memoryview(serialize(message)), message.__version__)
    data = reply if isinstance(reply, bytes) else b"".join(reply)
    return deserialize(response, data)
