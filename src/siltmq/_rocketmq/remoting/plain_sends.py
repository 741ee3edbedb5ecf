"""Hands the sends that need nothing special to the kernel, as many as have arrived together."""

from collections.abc import Callable
from functools import lru_cache, partial

from siltmq._broker.access.caller import Operation, Resource
from siltmq._broker.messages.appending import Appender
from siltmq._broker.pulling.retrying import RETRY_PREFIX
from siltmq._broker.topics.topic import Topic
from siltmq._errors import RefusedError
from siltmq._kernels.route import Route
from siltmq._kernels.send_wire import SendReader, Sends
from siltmq._rocketmq import delays, names, properties, system_properties
from siltmq._rocketmq.message import LATEST_MS
from siltmq._rocketmq.remoting.connection import Connection
from siltmq._rocketmq.remoting.wire import frames
from siltmq._rocketmq.remoting.wire.bodies import LOOP_BYTES, inflate_quickly
from siltmq._rocketmq.remoting.wire.send_request import MAX_BATCH_MESSAGES
from siltmq._rocketmq.remoting.wire.signatures import is_signed

# A pull of a few messages reads and verifies their whole batch.
_MERGED_BYTES = 32 << 10
_MAX_NAME_BYTES = 255
_CARRIED = system_properties.STORED - delays.PROPERTIES - {system_properties.IS_HALF}
_RESERVED = {name.encode(): name in _CARRIED for name in system_properties.RESERVED}


def send_reader(born_host: str, store_host: bytes, max_frame_bytes: int) -> SendReader:
    sizes = max_frame_bytes, frames.MAX_HEADER_BYTES, properties.MAX_BYTES
    limits = *sizes, LATEST_MS, MAX_BATCH_MESSAGES, _MERGED_BYTES, LOOP_BYTES
    return SendReader(born_host, store_host, _RESERVED, frames.VERSION, limits)


class PlainSends:
    def __init__(
        self, connection: Connection, appender: Appender, scratch: memoryview, max_frame_bytes: int
    ) -> None:
        self.inflated_bytes = 0
        """By the last `read`."""
        self._connection = connection
        self._core = connection.core
        self._caller = connection.caller
        self._appender = appender
        self._scratch = scratch
        self._reader = send_reader(str(connection.peer), connection.store_host, max_frame_bytes)

    def read(self, unread: memoryview) -> Sends | None:
        self.inflated_bytes = 0
        core = self._core
        sends = self._reader.read(unread, core.clock(), self._admit, self._locate, self._inflate)
        if sends:
            self._connection.callers.caller = self._caller
            core.limits.note_produced(self._caller, sends.size + self.inflated_bytes)
        return sends

    def _admit(self, access_key: bytes) -> bool | Callable[[bytes, bytes], bool]:
        """A key's first request, and any that is to wait or to be refused, is left alone."""
        callers = self._connection.callers
        login = callers.login_of(
            access_key.decode(errors="replace") if callers.heeds(access_key) else ""
        )
        if login is None or self._core.limits.produce_wait_ms(login.caller):
            return False
        self._caller = login.caller
        return partial(is_signed, login.signer) if login.signer else True

    def _inflate(self, packed: bytes, system_flag: int) -> bytes | None:
        try:
            max_bytes = self._core.settings.decompressed_max_bytes
            body = inflate_quickly(packed, system_flag, max_bytes, self._scratch)
        except RefusedError:
            return None
        self.inflated_bytes += len(body or b"")
        return body

    def _locate(
        self, wire_topic: bytes, broker_name: bytes
    ) -> tuple[Route, Callable[[int], int] | None] | None:
        name = _plain_topic(wire_topic) if len(wire_topic) <= _MAX_NAME_BYTES else None
        if name is None or not self._caller.may(Operation.WRITE, Resource.TOPIC, name):
            return None
        if (topic := self._core.topics.get(self._caller.prefix + name)) is None:
            return None
        partition_of = partial(self._local_partition, topic, broker_name.decode())
        if self._core.member:
            return topic.route, partition_of
        return (topic.route, None) if partition_of(0) == 0 else None

    def _local_partition(self, topic: Topic, broker_name: str, queue_id: int) -> int:
        connection = self._connection
        try:
            routes = connection.services.routes
            partition = routes.partition_of(topic, connection.lane, queue_id, broker_name)
        except RefusedError:
            return -1
        return partition if self._appender.is_local(topic, partition) else -1


@lru_cache(1 << 14)
def _plain_topic(wire_name: bytes) -> str | None:
    try:
        name = names.topic_of(wire_name.decode())
    except RefusedError:
        return None
    return None if name.startswith(RETRY_PREFIX) else name
