"""What the broker knows of a connection, and of the clients that speak over it."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from siltmq.broker.core import BrokerCore
from siltmq.config import Address
from siltmq.histogram import Histogram
from siltmq.rocketmq.checks import Checks
from siltmq.rocketmq.grpc.transport.connection import Connection
from siltmq.rocketmq.grpc.transport.stream import Stream

_MAX_CLIENTS = 256
_MAX_ID_BYTES = 200
_INFLATIONS_AT_ONCE = 4


class Commons:
    """What all connections share."""

    def __init__(self, core: BrokerCore) -> None:
        self.core = core
        self.checks = Checks(core)
        self.request_times: dict[str, Histogram] = defaultdict(Histogram)
        self.inflations = asyncio.Semaphore(_INFLATIONS_AT_ONCE)
        self.receives = 0
        """Those that are running."""


class Client:
    """One producer or consumer. Most have a connection to themselves."""

    def __init__(self, core: BrokerCore, client_id: str) -> None:
        self.id = client_id
        self.heard_s = 0.0
        self.tenure = core.work.tenure(lambda: self.heard_s)
        self.polls: set[asyncio.Timeout] = set()
        self.names_queues = False
        """Whether it has chosen a queue for a send. Queue 0 looks like no choice."""
        self.offer_checks: Callable[[str], None] | None = None
        """Notes that it has transactions in a topic. Set while its telemetry is open."""


class Peer:
    def __init__(self, commons: Commons, connection: Connection) -> None:
        self.commons = commons
        self.connection = connection
        self.address = Address(*(connection.detail("peername") or ("", 0))[:2])
        self.local = Address(*connection.detail("sockname")[:2])
        self.max_send_bytes = commons.core.settings.message_max_bytes
        """It rises when a producer names a topic that takes more."""
        self.checked_topics = 0
        """For how many its producers are asked about half messages."""
        self._clients: dict[bytes, Client] = {}

    def client_of(self, stream: Stream) -> Client:
        name = stream.headers.get(b"x-mq-client-id", b"")[:_MAX_ID_BYTES]
        client = self._clients.pop(name, None)
        if len(self._clients) >= _MAX_CLIENTS:  # the one that has been silent for longest goes
            self._clients.pop(next(iter(self._clients))).tenure.abandon()
        self._clients[name] = client = client or Client(
            self.commons.core, name.decode(errors="replace")
        )
        client.heard_s = self.connection.loop.time()
        return client

    def close(self) -> None:
        """Replies may have been lost with the connection, so nothing is renewed any more."""
        for client in self._clients.values():
            client.tenure.abandon()


class Call(NamedTuple):
    """What every handler gets."""

    core: BrokerCore
    peer: Peer
    client: Client
    stream: Stream
