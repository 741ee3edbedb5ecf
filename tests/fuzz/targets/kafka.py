"""Kafka's requests, logins, and the blobs that consumers pass through the broker."""

import random
from collections import deque
from contextlib import suppress
from functools import partial
from struct import error as struct_error
from uuid import UUID

from kio.index import load_response_schema

from siltmq._broker.access.model import Mechanism
from siltmq._broker.access.scram import ScramExchange
from siltmq._broker.access.verifiers import verifier_of
from siltmq._broker.groups.classic.consumer_format import assigned_partitions, topic_names
from siltmq._errors import ErrorCode, MalformedError, RefusedError
from siltmq._kafka.codec import MAX_ELEMENTS, decode, encode, shapes
from siltmq._kafka.dispatch import APIS
from siltmq._kafka.listener import KafkaListener
from siltmq._kernels import commit_wire, fetch_wire, produce_wire
from siltmq._kernels.offsets import OffsetTable
from siltmq._kernels.position_wire import PositionWriter
from siltmq._kernels.reads import Reads
from siltmq._kernels.wire import read_client_id
from tests.fuzz.inputs import (
    CUT,
    RAW,
    SEALED,
    choose,
    choosing,
    exact,
    parts_of,
    sealing,
    sized,
    with_sealed_batches,
)
from tests.fuzz.listening import Site, frames_in
from tests.fuzz.mutations import mutate, odd_number, odd_text
from tests.fuzz.target import target
from tests.kafka.rights import scenes
from tests.kafka.rights.table import BEFORE_LOGIN, ROWS
from tests.kernels.small_shard import SmallShard, route_of
from tests.support.batches import CODECS, build_batch
from tests.support.data_requests import fetch_request, produce_request
from tests.support.group_requests import subscription
from tests.support.wire import WireClient, deserialize, frame, request, serialize

_BY_NAME = {api.name.lower(): api for api in APIS.values()}
_PRODUCE, _FETCH, _COMMIT = (_BY_NAME[name] for name in ("produce", "fetch", "offsetcommit"))
_ROWS = [(row, _BY_NAME[row.api.replace("_", "")]) for row in (*ROWS, *BEFORE_LOGIN)]


def _versions(api):
    return range(api.min_version, api.max_version + 1)


def _is_flexible(api, version):
    return api.flexible_from is not None and version >= api.flexible_from


def _scene(number):
    kinds = "orders", "fresh", "dlq", "billing", "payments", "clerk", "member"
    return scenes.Scene(*(f"{kind}{number}" for kind in kinds), UUID(int=1))


def _requests(scene_of):
    for row, api in _ROWS:
        for version in {api.max_version, *row.older}:
            yield api, request(row.api, version, **row.fields(scene_of(row)))


def _codec_seeds():
    for api, message in _requests(lambda row: _scene(0)):
        if api.request:
            yield frame(message)[4:]


def _decoded(data):
    """Its header, its message, its version and whether that is flexible."""
    api, version = APIS.get(int.from_bytes(data[:2])), int.from_bytes(data[2:4])
    if not (api and api.request and version in _versions(api)):
        return None
    flexible = _is_flexible(api, version)
    try:
        _, start = read_client_id(exact(data), flexible)
        message = decode(api.request, exact(data[start:]), version, flexible)
    except MalformedError:
        return None
    return data[:start], message, version, flexible


@target(_codec_seeds)
def kafka_codec(data):
    if not (read := _decoded(data)):
        return False
    _, message, version, flexible = read
    written = encode(message, version, flexible)
    # By their text, in which NaN equals itself.
    assert repr(decode(type(message), memoryview(written), version, flexible)) == repr(message)
    return True


def _produce_seeds():
    for version, codec in zip(_versions(_PRODUCE), 2 * CODECS, strict=False):
        batches = {0: build_batch([b"a", b"b"], codec=codec), 1: build_batch([b"c"])}
        message = frame(produce_request(batches, "t", version=version))
        yield SEALED + message[4:] + CUT + message[4:]
        yield RAW + message


@target(_produce_seeds)
def kafka_produce(data):
    seals, data = sealing(data)
    if seals:
        data = with_sealed_batches(b"".join(map(sized, data.split(CUT))))
    try:
        requests = produce_wire.Requests(exact(data), 1 << 20)
    except MalformedError:
        return False
    SmallShard().store(requests.writes)
    assert len(frames_in(requests.write_responses())) == len(requests)
    assert len(frames_in(data[: requests.size])) == len(requests)
    return True


class _Routes(dict):
    def with_id(self, topic_id):
        return self["t"] if topic_id[-1] else None


def _fetch_seeds():
    for version in _versions(_FETCH):
        topic = {"topic": "t", "topic_id": UUID(int=1)}
        partitions = [
            {"partition": n, "fetch_offset": n, "partition_max_bytes": 99} for n in (0, 1)
        ]
        topics, forgotten = [topic | {"partitions": partitions}], [topic | {"partitions": [1]}]
        message = fetch_request({}, version=version, topics=topics, forgotten_topics_data=forgotten)
        yield choosing(_versions(_FETCH), version) + serialize(message)


@target(_fetch_seeds)
def kafka_fetch(data):
    (version, body), reads = choose(_versions(_FETCH), data), Reads()
    try:
        fetch_wire.Request(exact(body), version).apply_to(reads)
    except MalformedError:
        return False
    shard, batch = SmallShard(), build_batch([b"a", b"b"])
    shard.routes = _Routes(shard.routes)
    shard.append((0, batch), (1, batch), (0, batch))
    reply = b"".join(fetch_wire.write_response(shard.fetch(reads), version, 0))
    topics = deserialize(load_response_schema(_FETCH.key, version), reply).responses
    assert sum(len(each.partitions) for each in topics) <= len(reads)
    return True


def _commit_seeds():
    offsets = [
        {"partition_index": n, "committed_offset": 7, "committed_metadata": "é"} for n in (0, 9)
    ]
    for version in _versions(_COMMIT):
        topics = [{"name": name, "partitions": offsets} for name in "tu"]
        message = request("offset_commit", version, group_id="g", member_id="m", topics=topics)
        yield choosing(_versions(_COMMIT), version) + serialize(message)


@target(_commit_seeds)
def kafka_offsets(data):
    """From a commit to its journal record, and on to the answer to a fetch."""
    (version, body), route, table = choose(_versions(_COMMIT), data), route_of(4), OffsetTable()
    try:
        asked = commit_wire.Request(exact(body), version, MAX_ELEMENTS)
    except MalformedError:
        return False
    accepted = asked.commits.route({"t": route}.get, 100)
    reply = deserialize(load_response_schema(_COMMIT.key, version), asked.write_response())
    answers = [each for topic in reply.topics for each in topic.partitions]
    stored = [each.partition_index for each in answers if not each.error_code]
    assert len(stored) == accepted
    table.apply(exact(asked.commits.records(asked.group_id, 0, -1).to_batch(0)))
    writer = PositionWriter(table, asked.group_id, version, ())
    writer.asked("t", route, [each.partition_index for each in answers])
    assert writer.stored("t", route) == (
        writer.asked("t", route, sorted({*stored})) if stored else None
    )
    return True


class _Client(WireClient):
    def __init__(self, site):
        self.client_id, self._correlation_id, self._awaited = "wire", 0, deque()
        self._site, self._pipe = site, site.run(site.connect())

    def send_bytes(self, data):
        self._site.run(self._pipe.say(data))

    def _receive_exactly(self, size_bytes):
        data = bytes(self._pipe.received[:size_bytes])
        del self._pipe.received[:size_bytes]
        return data


async def _listen(broker):
    listener = KafkaListener(broker, "broker", 9092)
    await listener.start(None)
    return listener.close


def _stage(site):
    """A scene for each way in which the table of rights prepares one."""
    staged, client = {}, _Client(site)
    for number, stage in enumerate(dict.fromkeys(row.stage for row, _ in _ROWS)):
        staged[stage] = _scene(number)
        for step in filter(None, (scenes.with_topic, stage)):
            step(client, staged[stage])
    return staged


_SITE = Site(_listen, _stage)


def _listener_seeds():
    staged = _SITE.open()
    for _, message in _requests(lambda row: staged[row.stage]):
        yield SEALED + frame(message)[4:]
    yield RAW + 2 * frame(request("metadata", 12))
    for mechanism, token in ("PLAIN", b"\0ann\0secret"), ("SCRAM-SHA-256", b"n,,n=ann,r=nonce"):
        greeting = partial(request, "sasl_handshake", mechanism=mechanism)
        wrapped = frame(request("sasl_authenticate", 2, auth_bytes=token))
        yield SEALED + frame(greeting(0))[4:] + CUT + token
        yield SEALED + frame(greeting(1))[4:] + CUT + wrapped[4:]


def _places_in(record, shape):
    """Each field at any depth, as its record, its name and its shape."""
    for name, field in shape.fields.items():
        yield record, name, field
        if isinstance(getattr(field, "element", None), shapes.Record):
            for element in getattr(record, name) or ():
                yield from _places_in(element, field.element)


def _odd_value(rng, shape, old):
    if getattr(shape, "nullable", False) and rng.random() < 0.3:
        return None
    match shape:
        case shapes.Number(layout):
            return odd_number(rng, 8 * layout.size) if layout.format != ">H" else 0xFFFF
        case shapes.Text():
            return odd_text(rng, old or "")
        case shapes.Array(shapes.Record()):
            return rng.choice([[], 2 * (old or [])])
        case shapes.Array(element):
            return [*(old or []), _odd_value(rng, element, None)][rng.randrange(2) :]
        case shapes.Id():
            return UUID(int=rng.randrange(2))
        case shapes.Blob():
            return rng.choice([b"", mutate(rng, old or b"")])
    return old


def _change_field(rng, data):
    if not (read := _decoded(data[1:])):
        return None
    head, message, version, flexible = read
    if not (places := list(_places_in(message, shapes.record_shape(type(message), version)))):
        return None
    record, name, shape = rng.choice(places)
    object.__setattr__(record, name, _odd_value(rng, shape, getattr(record, name)))
    return SEALED + head + encode(message, version, flexible)


@target(_listener_seeds, _SITE.close, _change_field)
def kafka_listener(data):
    seals, data = sealing(data)
    reads = [sized(with_sealed_batches(each)) if seals else each for each in data.split(CUT)]
    return bool(frames_in(_SITE.converse(reads)))


_NONCE = b"$"


def _scram_seeds():
    for first in b"n,,n=ann,r=abc", b"n,,n=a=2Cb=3D,r=abc,tokenauth=true":
        yield first + CUT + b"c=biws,r=" + _NONCE + b",p=" + 43 * b"A" + b"="


@target(_scram_seeds)
def scram(data):
    """Taken, if its proof is looked at. None may hold, since the password is not known."""
    mechanism, judged = Mechanism.SCRAM_SHA_256, []
    verifier = verifier_of(mechanism, 4096, b"salt", random.Random(0).randbytes(32))

    async def judge(name, given, is_proven):
        assert not is_proven
        judged.append(given)
        raise RefusedError(ErrorCode.SASL_AUTHENTICATION_FAILED)

    def step(message):
        try:
            exchange.step(message).send(None)
        except StopIteration as end:
            return end.value

    exchange, (first, final) = (
        ScramExchange(mechanism, lambda _: verifier, judge),
        parts_of(data, 2),
    )
    with suppress(RefusedError):
        nonce = step(first).split(b",")[0].removeprefix(b"r=")
        step(final.replace(_NONCE, nonce))
    assert len(judged) == 1
    return judged[0] is not None


def _blob_seeds():
    yield subscription("orders", "é")
    yield subscription("orders")[:14] + b"".join(n.to_bytes(4) for n in (2, 0, 1, 0))


@target(_blob_seeds)
def consumer_blobs(data):
    """Subscriptions and assignments begin alike."""
    list(assigned_partitions(data))
    try:
        names = list(topic_names(data))
    except (struct_error, ValueError):
        return False
    assert data[2:].startswith(subscription(*names)[2:-4])
    return True
