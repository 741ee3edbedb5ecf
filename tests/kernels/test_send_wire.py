"""The kernel against the Python path: whatever it takes, it must take as that would."""

import random
import struct
import zlib
from contextlib import suppress
from functools import partial

import pytest

from siltmq._config import Address, Settings
from siltmq._errors import ErrorCode, RefusedError
from siltmq._records.batch import split_batches
from siltmq._records.compression import scratch_buffer
from siltmq._rocketmq import ids, system_properties
from siltmq._rocketmq.callers import Signer
from siltmq._rocketmq.message import to_record
from siltmq._rocketmq.remoting.plain_sends import send_reader
from siltmq._rocketmq.remoting.wire import frames
from siltmq._rocketmq.remoting.wire.bodies import inflate_body
from siltmq._rocketmq.remoting.wire.command import IS_RESPONSE
from siltmq._rocketmq.remoting.wire.send_request import SendRequest
from siltmq._rocketmq.remoting.wire.signatures import RequestSignature, is_signed
from tests.kernels.garbage import mangle
from tests.kernels.small_shard import SmallShard, route_of
from tests.support.remoting import (
    batch_body,
    frame,
    framed,
    properties_text,
    send_fields,
    signature_of,
)

NOW_MS, MAX_BYTES = 1_700_000_000_000, 1 << 20
PEER, STORE_HOST = Address("10.0.0.7", 4000), ids.pack_host("::1", 9876)
SETTINGS = Settings.from_mapping({})
FIRST_QUEUES = {"a": 1022, "bb": 8190, "ccc": (1 << 28) - 2}
WORDS = ["producerGroup", "topic", "defaultTopic", "defaultTopicQueueNums", "queueId", "sysFlag"]
WORDS += ["bornTimestamp", "flag", "properties", "reconsumeTimes", "unitMode", "max", "batch"]
KEY = "ann", "secret é"
SIGNER = Signer(KEY[1].encode())
TEXTS = ["v", "", "é€😀", 'a"b\\c/\n\t', "x\x01y", "long " * 40]


def make_route(name, max_batch_bytes=MAX_BYTES):
    route = route_of(4).copy_as(name, bytes(16), FIRST_QUEUES[name])
    route.max_batch_bytes = max_batch_bytes
    return route


ROUTES = {name: make_route(name) for name in FIRST_QUEUES}


def read(data, routes=ROUTES, partition_of=None):
    def admit(access_key):
        return partial(is_signed, SIGNER) if access_key else True

    def locate(topic, broker_name):
        route = routes.get(topic.decode())
        return route and (route, partition_of)

    def inflate(packed, system_flag):
        with suppress(RefusedError):
            return inflate_body(packed, system_flag, MAX_BYTES, scratch_buffer)

    return send_reader(str(PEER), STORE_HOST, MAX_BYTES).read(data, NOW_MS, admit, locate, inflate)


def store(sends, routes=ROUTES):
    """The stored batches, by queue."""
    shard, stored = SmallShard(), {}
    shard.routes = routes
    shard.store(sends.writes)
    payload, count, *_ = shard.frames[0]
    labels = struct.iter_unpack("<I4x", payload[-8 * count :])
    for (queue,), batch in zip(labels, split_batches(payload[: -8 * count]), strict=True):
        stored.setdefault(queue, []).append(batch)
    return stored


def records_in(batches):
    return [
        (each.timestamp, each.key, each.value, each.headers)
        for batch in batches
        for each in batch.records()
    ]


def model(data):
    """The records by queue, and the replies."""
    unread, stored, replies = memoryview(data), {}, []
    while unread:
        frames.check_prefix(unread, MAX_BYTES)
        request, size = frames.decode(unread)
        unread, send = unread[size:], SendRequest(request, PEER)
        assert not request.is_response
        assert not request.fields.get("AccessKey") or RequestSignature(request).is_by(SIGNER)
        records = stored.setdefault(queue := ROUTES[send.topic].place(send.queue_id)[1], [])
        first = len(records)
        for message, hold in send.read(SETTINGS, NOW_MS, MAX_BYTES):
            *fields, headers = to_record(message, NOW_MS, hold)
            records.append((*fields, [(n.decode(errors="replace"), v) for n, v in headers]))
        places = [ids.physical_offset(queue, offset) for offset in range(first, len(records))]
        fields = {"msgId": ",".join(ids.offset_message_id(STORE_HOST, each) for each in places)}
        fields |= {"queueId": send.queue_id, "queueOffset": first, "TRACE_ON": True}
        if not request.is_one_way:
            replies += frames.encode(request.encoding, 0, request.opaque, IS_RESPONSE, fields)
    return stored, b"".join(replies)


def assert_as_model(data, sends):
    stored = {queue: records_in(batches) for queue, batches in store(sends).items()}
    replies, refused = sends.answer()
    assert (stored, replies) == model(data[: sends.size])
    assert not refused


def random_properties(rng):
    names = ["UNIQ_KEY", "TAGS", "KEYS", "__SHARDINGKEY", "WAIT", "color", "größe", ""]
    names += "SHARDING_KEY", "INSTANCE_ID"
    return {name: rng.choice(TEXTS) for name in rng.sample(names, rng.randrange(len(names)))}


def random_send(rng, code, key=None):
    numbers = [0, 0, 3, -1, (1 << 31) - 1, -(1 << 31)]
    fields = send_fields(rng.choice(list(ROUTES)), rng.randrange(4), g=rng.randrange(1 << 41))
    fields |= {"h": rng.choice(numbers), "j": rng.choice([*numbers, None])}
    fields["i"] = properties_text(random_properties(rng))[: rng.choice([None, -1])]
    body = rng.randbytes(rng.choice([0, 1, 63, 64, 200, 9000]))
    if code == 320 or rng.random() < 0.2:
        inner = [(body[:70], random_properties(rng), rng.choice(numbers)) for _ in range(70)]
        body, fields["m"] = batch_body(*inner[: rng.choice([1, 2, 3, 70])]), True
    if rng.random() < 0.1:
        body, fields["f"] = zlib.compress(body), 0x301
    if code == 10:
        fields = {WORDS[ord(letter) - ord("a")]: value for letter, value in fields.items()}
    options = {"opaque": rng.choice(numbers), "flag": rng.choice([0, 0, 2]), "key": key}
    return frame(code, fields, body, binary=rng.random() < 0.5, **options)


@pytest.mark.parametrize("seed", range(12))
def test_sends_that_arrive_together_are_stored_and_answered_as_in_python(seed):
    rng, code = random.Random(seed), (10, 310, 320)[seed % 3]
    whole = b"".join(random_send(rng, code, KEY if seed % 2 else None) for _ in range(20))
    data = whole + rng.choice([random_send(rng, code)[:-1], frame(34), b"\0"])
    sends = read(data)
    assert (len(sends), sends.size, sends.code) == (20, len(whole), code)
    assert_as_model(data, sends)


@pytest.mark.parametrize("code", [10, 310, 320])
def test_of_mangled_frames_it_takes_only_what_python_takes_in_the_same_way(code):
    rng, taken = random.Random(code), 0
    samples = [each for key in [None, KEY] * 40 if len(each := random_send(rng, code, key)) < 900]
    for _ in range(4000):
        sample = rng.choice(samples)
        at = rng.randrange(len(sample))
        swapped = sample[:at] + rng.choice(b'\0\1\2"\\u,:{}-019\xff ').to_bytes() + sample[at + 1 :]
        if sends := read(data := rng.choice([swapped, swapped, mangle(rng, sample)])):
            assert_as_model(data, sends)
            taken += 1
    assert 100 < taken < 3000


def test_escapes_of_any_character_are_undone():
    text = r"k\u0001\u00e9\u20AC\u003c\/\b\f\u0000\u0002"
    header = '{"code":310,"remark":"","extFields":{"b":"a","e":"1","i":"%s"}}'
    assert_as_model(data := framed((header % text).encode()), read(data))
    for bad in (r"\ud83d\ude00", r"\u12", r"\x", r"\u00g0"):
        assert read(framed((header % bad).encode())) is None


@pytest.mark.parametrize(
    "changes",
    [
        {"f": 1},
        {"e": -1},
        {"e": 4},
        {"e": None},
        {"b": "unknown"},
        {"m": "TRUE"},
        {"g": -5},
        {"h": 1 << 31},
        {"i": "k\x01" + "v" * 32_766},
        {"i": "k\x011\x02k\x012"},
        {"i": properties_text({f"k{n}": "v" for n in range(49)})},
        *({"i": f"{name}\x011"} for name in ("DELAY", "TRAN_MSG", "silt-delay-ms", "MIN_OFFSET")),
    ],
    ids=lambda changes: str(changes)[:20],
)
def test_it_stops_before_a_send_that_needs_more(changes):
    plain = frame(310, send_fields("a"), b"v")
    sends = read(plain + frame(310, send_fields("a") | changes, b"v") + plain)
    assert (len(sends), sends.size) == (1, len(plain))


def test_no_reserved_property_is_stored_otherwise_than_in_python():
    for name in sorted(system_properties.RESERVED):
        for value in ("true", str(NOW_MS + 1)):
            if sends := read(data := frame(310, send_fields("a", 0, {name: value}), b"v")):
                assert_as_model(data, sends)


def test_one_read_inflates_only_so_much():
    assert len(read(frame(310, send_fields("a", f=1), zlib.compress(bytes(100_000))) * 9)) == 3


def test_a_queue_id_goes_to_the_partition_that_it_is_told():
    data = b"".join(frame(310, send_fields("a", queue), b"v") for queue in (0, 1, 2))
    sends = read(data, partition_of=[3, 2, -1].__getitem__)
    assert (len(sends), list(store(sends))) == (2, [1025, 1024])


def test_a_queues_sends_share_a_batch_unless_one_could_have_the_others_refused():
    routes = {"a": make_route("a", max_batch_bytes=2000)}
    keyed = {"__SHARDINGKEY": "k"}
    sent = [(b"1", {}), (b"2", {}), (bytes(2000), {}), (b"3", {}), (b"4", keyed), (b"5", keyed)]
    data = [
        frame(310, send_fields("a", 0, properties), body, opaque=number)
        for number, (body, properties) in enumerate(sent)
    ]
    sends = read(b"".join(data), routes)
    batches = store(sends, routes)[1022]
    values = [[record.value for record in batch.records()] for batch in batches]
    assert values == [[b"1", b"2"], [b"3"], [b"4", b"5"]]
    [(row, *asked)] = sends.answer()[1]
    assert (sends.writes.outcome(row)[0], asked) == (ErrorCode.MESSAGE_TOO_LARGE, [2, False, False])


@pytest.mark.parametrize("key", [None, ("bob", KEY[1]), (KEY[0], "another secret")])
def test_it_stops_before_a_send_that_is_not_signed_like_the_first(key):
    signed = frame(310, send_fields("a"), b"v", key=KEY)
    assert len(read(signed + frame(310, send_fields("a"), b"v", key=key) + signed)) == 1


def test_of_a_field_that_comes_twice_the_last_is_signed():
    """Java 5 writes a signed binary header so."""

    def read_with(pairs):
        parts = (struct.pack(">H", len(n)) + n + struct.pack(">I", len(v)) + v for n, v in pairs)
        joined = b"".join(parts)
        head = struct.pack(">hBhiiII", 310, 0, 0, 1, 0, 0, len(joined))
        return read(framed(head + joined, b"v", 1))

    fields = {name: str(value) for name, value in send_fields("a", m=None).items() if name != "m"}
    fields["AccessKey"] = KEY[0]
    fields["Signature"] = signature_of(fields, b"v", KEY[1])
    pairs = [(name.encode(), value.encode()) for name, value in fields.items()]
    assert len(read_with([(b"b", b"bb"), *pairs, *pairs])) == 1
    assert read_with([*pairs, (b"b", b"bb")]) is None
