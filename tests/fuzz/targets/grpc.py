"""RocketMQ's gRPC protocol. HTTP/2 and protobuf are read by libraries, between steps of ours."""

import asyncio
import gzip
from contextlib import suppress
from functools import partial

from google.protobuf.message import DecodeError
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.exceptions import FrameTooLargeError

from siltmq._rocketmq.grpc.dispatch import METHODS, Dispatcher
from siltmq._rocketmq.grpc.messages import parts, service
from siltmq._rocketmq.grpc.peer import Commons
from siltmq._rocketmq.grpc.signatures import CallSignature
from siltmq._rocketmq.grpc.transport.connection import Connection
from siltmq._rocketmq.grpc.transport.frames import Frames
from siltmq._rocketmq.grpc.transport.room import Room
from tests.fuzz.inputs import CUT, RAW, SEALED, choose, choosing, parts_of, sealing, sized
from tests.fuzz.listening import Site
from tests.fuzz.mutations import odd_number, odd_text
from tests.fuzz.target import target
from tests.support.simulation import EPOCH_MS

_NAMES = list(METHODS)
_FRAME_BYTES = 16 << 10
_DATE = b"20270115T080000Z"
_SIGNATURE = b"MQv2-HMAC-SHA1 Credential=ann/a/b, SignedHeaders=x-mq-date-time, Signature=0a1B"


def _call(name, payload):
    """A client that has made this call, and has yet to send anything."""
    client = H2Connection(H2Configuration(header_encoding=None))
    client.initiate_connection()
    where = {":method": "POST", ":scheme": "http", ":authority": "broker"}
    where[":path"] = f"/apache.rocketmq.v2.MessagingService/{name}"
    how = {"content-type": "application/grpc", "grpc-timeout": "3S", "x-mq-client-id": "c"}
    client.send_headers(1, [*where.items(), *how.items()])
    for at in range(0, len(payload), _FRAME_BYTES):
        client.send_data(1, payload[at : at + _FRAME_BYTES])
    client.end_stream(1)
    return client


def _message(body=b"v", **system):
    system = {"message_id": "7F00", "tag": "a", "keys": ["k"], "born_host": "h", **system}
    fields = {"topic": {"name": "t"}, "user_properties": {"silt-raw.0.a": "null", "é": "1"}}
    return parts.Message(**fields, system_properties=system, body=body).SerializeToString()


def _requests():
    topic, group, second = {"topic": {"name": "t"}}, {"group": {"name": "g"}}, {"seconds": 1}
    endpoints = {"endpoints": {"scheme": 1, "addresses": [{"host": "127.0.0.1", "port": 9}]}}
    receipt = {"receipt_handle": "AQAAAAAAAAAAAAAAAwAAAAAAAAAA"}
    packed = _message(gzip.compress(b"v", mtime=0), body_encoding=2, message_group="s")
    later = {"seconds": EPOCH_MS // 1000 + 5, "nanos": 7}
    half = _message(message_type=4, orphaned_transaction_recovery_duration=second)
    wanted = {"message_queue": topic, "filter_expression": {"type": 2, "expression": "é = 1"}}
    times = {"invisible_duration": {"seconds": 20}, "long_polling_timeout": {"nanos": 1}}
    for name, fields in [
        ("QueryRoute", topic | endpoints),
        ("QueryAssignment", topic | group | endpoints),
        ("Heartbeat", {"client_type": 2}),
        ("NotifyClientTermination", group),
        ("SendMessage", {"messages": [_message(body_digest={"type": 1, "checksum": "6B643B84"})]}),
        ("SendMessage", {"messages": [packed, packed]}),
        ("SendMessage", {"messages": [_message(delivery_timestamp=later)]}),
        ("SendMessage", {"messages": [half]}),
        ("RecallMessage", topic | {"recall_handle": "1-3-7F00"}),
        ("EndTransaction", topic | {"transaction_id": "1-4", "resolution": 1}),
        ("ReceiveMessage", group | wanted | times | {"batch_size": 2, "attempt_id": "a"}),
        ("AckMessage", group | {"entries": [receipt]}),
        ("ChangeInvisibleDuration", group | receipt | {"invisible_duration": second}),
        ("ForwardMessageToDeadLetterQueue", group | receipt),
    ]:
        yield name, METHODS[name].request(**fields).SerializeToString()
    for settings in (
        {"client_type": 1, "publishing": {"topics": [{"name": "t"}]}},
        {"client_type": 2, "subscription": group | {"long_polling_timeout": second}},
    ):
        yield "Telemetry", service.TelemetryCommand(settings=settings).SerializeToString()


def _streams():
    for name, message in _requests():
        yield _call(name, b"\0" + sized(message)).data_to_send()
    client = _call("Heartbeat", bytes(5))
    client.ping(bytes(8))
    client.reset_stream(1, 8)
    client.close_connection()
    yield client.data_to_send()


def _taken(reads):
    frames, data, cancelled = Frames(), b"", []
    for each in reads:
        frames.add(each)
        is_last = False
        while not is_last:
            more, more_cancelled, is_last = frames.take()
            data, cancelled = data + more, cancelled + more_cancelled
    return data, cancelled


@target(_streams)
def grpc_frames(data):
    """How the bytes are cut into reads changes nothing."""
    try:
        whole = _taken([data])
    except FrameTooLargeError:
        return False
    assert _taken(data[at : at + 7] for at in range(0, len(data), 7)) == whole
    return bool(whole[0])


@target(lambda: [_SIGNATURE + CUT + date for date in (_DATE, b"2027-01-15T09:00:00.5+01:00")])
def grpc_signature(data):
    headers = dict(zip((b"authorization", b"x-mq-date-time"), parts_of(data, 2), strict=True))
    return CallSignature.of(headers).is_dated_near(EPOCH_MS, 10**9)


async def _listen(broker):
    commons, room = Commons(broker), Room(1 << 28, broker.priorities.scheduler)
    connect = partial(Connection, room, partial(Dispatcher, commons))
    await asyncio.get_running_loop().create_server(connect)
    return commons.checks.close


_SITE = Site(_listen, lambda site: site.run(site.broker.topics.create("t", 1, None, {})))


def _listener_seeds():
    for name, message in _requests():
        yield SEALED + choosing(_NAMES, name) + message
    yield from (RAW + each for each in list(_streams())[::4])


def _change_one(rng, message):
    field = rng.choice(message.DESCRIPTOR.fields)
    old = getattr(message, field.name)
    if field.name == "messages" and old:
        old[0] = _changed(rng, parts.Message, old[0])
    elif field.name == "user_properties":
        old[odd_text(rng, "silt-tag")] = odd_text(rng, "")
    elif field.message_type:
        _change_one(rng, (old[0] if old else old.add()) if field.is_repeated else old)
    else:
        number = odd_number(rng, 64 if field.type == field.TYPE_INT64 else 32)
        text = odd_text(rng, str(old))
        kinds = {field.TYPE_STRING: text, field.TYPE_BYTES: text.encode(), field.TYPE_BOOL: True}
        if field.is_repeated:
            old.append(kinds.get(field.type, number))
        else:
            setattr(message, field.name, kinds.get(field.type, number))


def _changed(rng, kind, data):
    _change_one(rng, message := kind.FromString(data))
    return message.SerializeToString()


def _change_field(rng, data):
    name, message = choose(_NAMES, data[1:])
    with suppress(DecodeError):
        kind = METHODS[name].request or service.TelemetryCommand
        return SEALED + choosing(_NAMES, name) + _changed(rng, kind, message)


@target(_listener_seeds, _SITE.close, _change_field)
def grpc_listener(data):
    """Sealed, it is a call's method and messages. Taken, if the client got as far as a status."""
    seals, data = sealing(data)
    if not seals:
        return bool(_SITE.converse(data.split(CUT)))
    name, data = choose(_NAMES, data)
    client = _call(name, b"".join(b"\0" + sized(each) for each in data.split(CUT)))
    events = client.receive_data(_SITE.converse([client.data_to_send(), b""]))
    return any(dict(getattr(each, "headers", ())).get(b"grpc-status") == b"0" for each in events)
