"""RocketMQ's classic protocol."""

import json
import zlib
from contextlib import suppress

from siltmq._broker.work.receipts import Receipt
from siltmq._errors import MalformedError, RefusedError
from siltmq._records.batch import NewRecord, build_messages
from siltmq._rocketmq import escapes, ids
from siltmq._rocketmq.message import from_record, to_record
from siltmq._rocketmq.remoting.dispatch import HANDLERS
from siltmq._rocketmq.remoting.listener import RemotingListener
from siltmq._rocketmq.remoting.node.services import Services
from siltmq._rocketmq.remoting.wire import fastjson, frames
from siltmq._rocketmq.remoting.wire.codes import RemotingError
from siltmq._rocketmq.remoting.wire.codes import RequestCode as Code
from siltmq._rocketmq.remoting.wire.recall_handles import RecallHandle
from siltmq._rocketmq.remoting.wire.records import encode_batches
from siltmq._rocketmq.remoting.wire.send_request import SendRequest
from siltmq._serving.budget import Budget
from tests.fuzz.inputs import CUT, RAW, SEALED, exact, parts_of, sealed_batch, sealing
from tests.fuzz.listening import Site, frames_in
from tests.fuzz.target import target
from tests.kernels import test_pull_records as pulls
from tests.kernels import test_pull_wire as pull_requests
from tests.kernels import test_send_wire as sends
from tests.support import classic_consumers as consumers
from tests.support.batches import compress
from tests.support.remoting import batch_body, frame, framed, parse, send_fields

_PROPERTIES = {"UNIQ_KEY": "7F00", "TAGS": "a", "KEYS": "k", "__SHARDINGKEY": "s", "größe": '"7"'}


def _cut(whole):
    end = 8 + int.from_bytes(whole[5:8])
    return whole[8:end] + CUT + whole[end:]


def _frames_of(data):
    """Sealed, its parts are headers and bodies in turn."""
    seals, data = sealing(data)
    parts = data.split(CUT)
    if not seals:
        return parts
    pairs = zip(parts[::2], [*parts[1::2], b""], strict=False)
    return [framed(header, body, not header.startswith(b"{")) for header, body in pairs]


def _send(topic="a", more=None, **letters):
    return send_fields(topic, 0, _PROPERTIES | (more or {}), g=sends.NOW_MS, **letters)


def _plain_sends():
    words = {sends.WORDS[ord(letter) - ord("a")]: value for letter, value in _send().items()}
    for binary in False, True:
        yield frame(10, words, b"v", binary=binary)
        yield frame(310, _send(h=-3, j=2), b"v", binary=binary)
        yield frame(310, _send(), b"v", binary=binary, key=sends.KEY)
        yield frame(320, _send(m=True), batch_body(*[(b"v", _PROPERTIES, 3)] * 2), binary=binary)
    for flag, packed in (1, zlib.compress(b"v")), (0x101, compress("lz4", b"v")):
        yield frame(310, _send(f=flag), packed)


def _plain_seeds():
    for whole in _plain_sends():
        yield SEALED + _cut(whole) + CUT + _cut(whole)
    yield RAW + whole


@target(_plain_seeds)
def remoting_send_kernel(data):
    """Whatever it takes, it stores and answers as the Python path would."""
    data = b"".join(_frames_of(data))
    if taken := sends.read(exact(data)):
        sends.assert_as_model(data, taken)
    return bool(taken)


def _like_pull_seeds():
    for binary, key in (False, None), (True, None), (True, sends.KEY):
        both = (frame(11, consumers.pull_fields("t", n), binary=binary, key=key) for n in (0, 32))
        yield SEALED + CUT.join(map(_cut, both))


@target(_like_pull_seeds)
def remoting_like_pulls(data):
    """Pulls with equal terms differ, for Python, only in their queues and offsets."""
    seen = {}
    for whole in _frames_of(data):
        if found := pull_requests.read(exact(whole)):
            rest = pull_requests.rest_by_model(whole, found)
            assert seen.setdefault(found[1], rest) == rest
    return bool(seen)


def _frame_seeds():
    yield from _plain_seeds()
    for more in (
        {"DELAY": "3"},
        {"TIMER_DELIVER_MS": sends.NOW_MS + 9},
        {"TRAN_MSG": "true", "PGROUP": "p", "CHECK_IMMUNITY_TIME_IN_SECONDS": "5"},
        {"silt-raw.0.a": "base64:/w==", "silt-raw.1.a": "null", "silt-raw.key": "text:k"},
    ):
        yield SEALED + _cut(frame(310, _send(more=more), b"v"))


@target(_frame_seeds)
def remoting_frame(data):
    """With the properties, the batch and the compressed body of a send."""
    data = exact(_frames_of(data)[0])
    try:
        frames.check_prefix(data, sends.MAX_BYTES)
        if len(data) < max(frames.PREFIX_BYTES, 4 + int.from_bytes(data[:4])):
            return False
        command, _ = frames.decode(data)
    except MalformedError:
        return False
    head = command.encoding, command.code, command.opaque, command.flag
    with suppress(UnicodeEncodeError):
        again = parse(b"".join(frames.encode(*head, command.fields, command.body))[4:])
        assert (again.code, again.fields, again.body) == (
            command.code,
            command.fields,
            command.body,
        )
    with suppress(RefusedError, RemotingError):
        sent = SendRequest(command, sends.PEER).read(sends.SETTINGS, sends.NOW_MS, sends.MAX_BYTES)
        records = [to_record(message, sends.NOW_MS, hold) for message, hold in sent]
        build_messages(records)
        for record in records:
            from_record(record, "id", is_classic=True)
    return True


def _pull_seeds():
    own = b"silt-tag a silt-id 7F00 silt-keys k silt-flag -3 silt-rmq-DELAY 3".split()
    held = b"silt-origin-offset 7 silt-deliver-at 9 silt-sent-at 8 silt-retries 2".split()
    odd = [b"silt-born", b"5 10.0.0.1:80", b"\xff", b"\x01", b"\xff", b"", b"TAGS", "é".encode()]
    for headers in own, held, odd, [b"silt-user-silt-tag", b"a"]:
        yield SEALED + CUT.join([b"k", b"v", *headers])
    yield RAW + build_messages([NewRecord(5, b"k", b"v", [(b"silt-tag", b"a")])] * 2)


@target(_pull_seeds)
def remoting_pull_kernel(data):
    """Sealed, it is a key, a value and headers, which the kernel writes as Python would."""
    seals, data = sealing(data)
    if seals:
        key, value, rest = parts_of(data, 3)
        fields = [None if each == b"-" else each for each in rest.split(CUT)]
        headers = [
            (name or b"", text) for name, text in zip(fields[::2], fields[1::2], strict=False)
        ]
        pulls.assert_as_in_python([NewRecord(5, key or None, value or None, headers)])
        return True
    try:
        encode_batches(pulls.SOURCE, exact(sealed_batch(data)), 0, 99, 1 << 20)
    except ValueError:
        return False
    return True


def _json_seeds():
    queue = fastjson.ObjectKey(topic="t", queueId=0)
    yield fastjson.dumps({"offsetTable": {queue: 7, 1: [None, True, 0.5, "é"]}})
    yield fastjson.dumps(consumers.lock_body("g", "c", "t", [0]))


@target(_json_seeds)
def fastjson_body(data):
    try:
        value = fastjson.loads(data)
    except ValueError:
        return False
    with suppress(ValueError, RecursionError):  # as from NaN, which is read and never written
        assert fastjson.dumps(fastjson.loads(written := fastjson.dumps(value))) == written
        assert json.loads(data) == value
    return True


def _id_seeds():
    yield ids.offset_message_id(sends.STORE_HOST, ids.physical_offset(9000, 7)).encode()
    yield RecallHandle("t", "siltmq", 5, "7F00", 1 << 50, 2).write().encode()
    yield str(Receipt(1, 2, 3)).encode()
    yield escapes.escape_name(b"\xff a", 2).encode()
    yield escapes.escape_value(b"\xff\x01").encode()


@target(_id_seeds)
def rocketmq_ids(data):
    """And the other texts that clients hand back. Each that is read can be written again."""
    text, found = data.decode(errors="replace"), []
    if (physical := ids.physical_offset_in(text)) is not None and (at := ids.address_of(physical)):
        found.append((ids.physical_offset(at.queue, at.offset), physical))
    with suppress(RemotingError):
        found.append((handle := RecallHandle.read(text), RecallHandle.read(handle.write())))
    with suppress(RefusedError):
        found.append((str(Receipt.parse(text)), text))
    with suppress(ValueError):
        name = escapes.unescape_name(text)
        found.append((escapes.unescape_name(escapes.escape_name(*name)), name))
    with suppress(ValueError):
        value = escapes.unescape_value(text)
        found.append((escapes.unescape_value(escapes.escape_value(value)), value))
    assert all(one == other for one, other in found)
    return bool(found)


async def _listen(broker):
    listener = RemotingListener(broker, Services(broker), Budget(1 << 28))
    await listener.start(None)
    return listener.close


def _stage(site):
    """The answers to a plain send, a half one and a delayed one."""
    site.run(site.broker.topics.create("t", 2, None, {"index.keys": "true"}))
    site.run(site.broker.topics.create("a", 1, None, {}))
    kinds = {}, {"TRAN_MSG": "true"}, {"TIMER_DELAY_SEC": "3600"}
    asked = [frame(310, _send("t", more), b"v") for more in kinds]
    return [parse(each).fields for each in frames_in(site.converse(asked))]


_SITE = Site(_listen, _stage)


def _requests(plain, half, delayed):
    """A request that is not named here has the fields that most have."""
    physical, half_physical = (int(each["msgId"][-16:], 16) for each in (plain, half))
    queue = {"topic": "t", "queueId": 0, "consumerGroup": "g"}
    member = {"consumerGroup": "g", "clientId": "c", "clientID": "c", "msgId": plain["msgId"]}
    order = {"namespace": "ORDER_TOPIC_CONFIG", "key": "t", "value": "v"}
    topic = {"topic": "u", "readQueueNums": 2, "writeQueueNums": 2, "perm": 6}
    verdict = {"commitLogOffset": half_physical, "tranStateTableOffset": 1, "commitOrRollback": 8}
    times = {"beginTimestamp": 0, "endTimestamp": 1 << 60}
    subscriber = consumers.consumer_data("g", {"t": ("SQL92", "a > 1")})
    locks = {}, consumers.lock_body("g", "c", "t", [0, 1])
    pull = consumers.pull_fields("t", commit=0, wait_ms=100, wanted="a || b")
    special = {
        Code.GET_KV_CONFIG: order,
        Code.PUT_KV_CONFIG: order,
        Code.HEART_BEAT: ({}, consumers.heartbeat_body("c", subscriber, producers=["producers"])),
        Code.UNREGISTER_CLIENT: member,
        Code.CHECK_CLIENT_CONFIG: ({}, {"subscriptionData": subscriber["subscriptionDataSet"][0]}),
        Code.SEND_MESSAGE_V2: (_send("%RETRY%g", {"RETRY_TOPIC": "t"}, l=2), b"v"),
        Code.SEND_BATCH_MESSAGE: (_send("t"), batch_body((b"v", _PROPERTIES, 0))),
        Code.END_TRANSACTION: verdict | {"producerGroup": "producers"},
        Code.RECALL_MESSAGE: queue | {"recallHandle": delayed["recallHandle"]},
        Code.PULL_MESSAGE: pull,
        Code.LITE_PULL_MESSAGE: pull | {"maxMsgBytes": 999},
        Code.UPDATE_CONSUMER_OFFSET: queue | {"commitOffset": 1},
        Code.SEARCH_OFFSET_BY_TIMESTAMP: queue | {"timestamp": 5, "boundaryType": "UPPER"},
        Code.LOCK_BATCH_MQ: locks,
        Code.UNLOCK_BATCH_MQ: locks,
        Code.CONSUMER_SEND_MSG_BACK: {"group": "g", "offset": physical, "delayLevel": 1},
        Code.QUERY_MESSAGE: {"topic": "t", "key": "k", "maxNum": 9} | times,
        Code.VIEW_MESSAGE_BY_ID: {"offset": physical},
        Code.UPDATE_AND_CREATE_TOPIC: topic | {"attributes": "+reserve.time=5"},
        Code.DELETE_TOPIC_IN_BROKER: topic,
        Code.UPDATE_AND_CREATE_SUBSCRIPTIONGROUP: ({}, {"groupName": "g", "retryMaxTimes": 5}),
        Code.DELETE_SUBSCRIPTIONGROUP: {"groupName": "h", "cleanOffset": True},
        Code.GET_SUBSCRIPTIONGROUP_CONFIG: {"group": "g"},
        Code.VIEW_BROKER_STATS_DATA: {"statsName": "GROUP_GET_NUMS", "statsKey": "t@g"},
        Code.INVOKE_BROKER_TO_RESET_OFFSET: queue | {"group": "g", "timestamp": 0, "offset": -1},
        Code.GET_PRODUCER_CONNECTION_LIST: {"producerGroup": "producers"},
        Code.GET_CONSUMER_RUNNING_INFO: member,
        Code.CONSUME_MESSAGE_DIRECTLY: member,
    }
    for code in HANDLERS:
        asked = special.get(code, queue)
        yield frame(int(code), *(asked if isinstance(asked, tuple) else [asked]))


def _listener_seeds():
    for whole in _requests(*_SITE.open()):
        yield SEALED + _cut(whole)
    yield from _frame_seeds()


@target(_listener_seeds, _SITE.close)
def remoting_listener(data):
    return bool([parse(each) for each in frames_in(_SITE.converse(_frames_of(data)))])
