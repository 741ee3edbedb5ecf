"""Apache's Python client for RocketMQ 5, kept to this machine, and calls through its stubs."""

import hmac
import os
import time
import uuid
from unittest import mock

import grpc

os.environ["grpc_proxy"] = ""  # noqa: SIM112 - gRPC's own spelling, for "use none"
# Its import would start a log file in the home directory. This way pytest captures the log.
with mock.patch("logging.config.dictConfig"), mock.patch("os.makedirs"):
    import rocketmq as client
    from rocketmq.grpc_protocol import MessagingServiceStub
    from rocketmq.grpc_protocol import definition_pb2 as parts
    from rocketmq.grpc_protocol import service_pb2 as service
    from rocketmq.v5.util import Misc

# It would connect a socket to a public address, to learn its own.
Misc.get_local_ip = staticmethod(lambda: "127.0.0.1")

__all__ = ["Stubs", "client", "code_of", "message", "parts", "service", "span"]

PATIENCE_S = 60
_UNLIMITED = [("grpc.max_receive_message_length", -1), ("grpc.use_local_subchannel_pool", 1)]


def span(ms):
    """A duration or a timestamp."""
    return {"seconds": ms // 1000, "nanos": ms % 1000 * 1_000_000}


def code_of(response):
    return parts.Code.Name(response.status.code)


def message(topic, body=b"x", properties=None, **system):
    system = {"message_id": uuid.uuid4().hex.upper(), **system}
    return parts.Message(
        topic={"name": topic}, body=body, user_properties=properties, system_properties=system
    )


def signed_headers(key, date=None):
    """`key` is an access key and its secret."""
    date = date or time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    digest = hmac.digest(key[1].encode(), date.encode(), "sha1").hex()
    words = f"Credential={key[0]}, SignedHeaders=x-mq-date-time, Signature={digest}"
    return [("x-mq-date-time", date), ("authorization", f"MQv2-HMAC-SHA1 {words}")]


class Stubs:
    """One connection. `call` gives any response; the methods named for a verb demand OK."""

    def __init__(self, address, client_id="tester", channel=None, key=None, date=None):
        self.channel = channel or grpc.insecure_channel(address, _UNLIMITED)
        self.stub = MessagingServiceStub(self.channel)
        headers = [("x-mq-client-id", client_id), *(signed_headers(key, date) if key else ())]
        self.options = {"metadata": headers, "timeout": PATIENCE_S}

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.channel.close()

    def call(self, method, **fields):
        request = getattr(service, f"{method}Request")(**fields)
        return getattr(self.stub, method)(request, **self.options)

    def ok(self, method, **fields):
        response = self.call(method, **fields)
        assert code_of(response) == "OK", response.status
        return response

    def route(self, topic, **fields):
        return self.ok("QueryRoute", topic={"name": topic}, **fields).message_queues

    def send(self, topic, body=b"x", properties=None, **system):
        return self.ok(
            "SendMessage", messages=[message(topic, body, properties, **system)]
        ).entries[0]

    def poll(self, topic, group, wait_ms=0, lease_ms=60_000, **fields):
        """A receive that is under way."""
        usual = {
            "group": {"name": group},
            "message_queue": {"topic": {"name": topic}},
            "batch_size": 100,
            "invisible_duration": span(lease_ms),
            "long_polling_timeout": span(wait_ms),
        }
        return self.call("ReceiveMessage", **usual | fields)

    def receive(self, topic, group, wait_ms=0, **fields):
        return self.messages_of(self.poll(topic, group, wait_ms, **fields))

    def receive_some(self, topic, group, **fields):
        found = self.receive(topic, group, 30_000, **fields)
        assert found
        return found

    @staticmethod
    def messages_of(poll):
        first, *rest = poll
        assert code_of(first) == "OK", first.status
        return [each.message for each in rest if each.HasField("message")]

    def ack(self, group, *messages):
        """The response."""
        entries = [{"receipt_handle": each.system_properties.receipt_handle} for each in messages]
        return self.call("AckMessage", group={"name": group}, entries=entries)

    def postpone(self, group, received, ms):
        """The response."""
        handle = received.system_properties.receipt_handle
        fields = {"receipt_handle": handle, "invisible_duration": span(ms)}
        return self.call("ChangeInvisibleDuration", group={"name": group}, **fields)
