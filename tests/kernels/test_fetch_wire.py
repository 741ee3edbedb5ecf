import random
from uuid import UUID

import pytest
from kio.index import load_response_from_request

from siltmq._errors import ErrorCode, MalformedError
from siltmq._kafka.apis.messages.fetch import API
from siltmq._kernels.fetch_wire import Request, write_refusal, write_response
from siltmq._kernels.reads import Reads
from tests.kernels.garbage import mangle
from tests.kernels.small_shard import SmallShard, route_of
from tests.support.batches import build_batch, parse_records
from tests.support.wire import deserialize, request, serialize

BATCH = build_batch([b"v"])
IDS = {name: UUID(int=number) for number, name in enumerate("tué", 1)}
NAMES = {topic_id: name for name, topic_id in IDS.items()}


class Routes(dict):
    def with_id(self, topic_id):
        return self.get(NAMES.get(UUID(bytes=topic_id)))


def naming(topic):
    return {"topic": topic, "topic_id": IDS[topic]}


def versions_from(first):
    return pytest.mark.parametrize("version", range(first, API.max_version + 1))


every_version = versions_from(API.min_version)


def fetch(version, offsets, epoch=-1, **fields):
    """`offsets` maps topics to partitions to offsets."""
    shared = {"partition_max_bytes": 1 << 20, "current_leader_epoch": epoch}
    topics = [
        {
            **naming(name),
            "partitions": [{"partition": n, "fetch_offset": at} | shared for n, at in some.items()],
        }
        for name, some in offsets.items()
    ]
    return request("fetch", version, topics=topics, **fields)


def busy_fetch(version):
    forgotten = [{**naming("t"), "partitions": [7, 8]}]
    offsets = {"t": {0: 0, 1: 1}, "u": {0: 0}}
    return fetch(version, offsets, forgotten_topics_data=forgotten, rack_id="r", cluster_id="c")


def reply_to(shard, message, reads, body=None, **limits):
    version, shard.routes = message.__version__, Routes(shard.routes)
    Request(serialize(message) if body is None else body, version).apply_to(reads)
    pieces = write_response(shard.fetch(reads, **limits), version, 42)
    data = b"".join(shard.log[piece] if isinstance(piece, slice) else piece for piece in pieces)
    return deserialize(load_response_from_request(message), data)


def answers(reply):
    return {
        (
            topic.topic if reply.__version__ < 13 else NAMES[topic.topic_id],
            answer.partition_index,
        ): answer
        for topic in reply.responses
        for answer in topic.partitions
    }


@every_version
def test_the_requests_own_fields_are_read(version):
    fields = {"max_wait": 1, "min_bytes": 2, "max_bytes": 3, "session_id": 4, "session_epoch": 5}
    read = Request(serialize(fetch(version, {}, **fields)), version)
    assert (read.max_wait_ms, read.min_bytes, read.max_bytes) == (1, 2, 3)
    assert (read.session_id, read.session_epoch) == ((4, 5) if version >= 7 else (0, -1))


@every_version
@pytest.mark.parametrize("slice_bytes", [0, 15_000, 1 << 20])
def test_the_reply_has_each_partitions_batches_and_bounds(version, slice_bytes):
    shard, values = SmallShard(), [bytes(size) for size in (1, 2, 20_000, 3, 10_000, 20_000)]
    shard.append(*((0, build_batch([value])) for value in values), (1, BATCH))
    shard.trim(0, 1)
    message = fetch(version, {"t": {0: 1, 1: 2, 2: 0}, "é": {5: 0}})
    reply = reply_to(shard, message, Reads(), slice_bytes=slice_bytes)
    found, unknown = answers(reply), 3 if version < 13 else 100
    assert [
        (key, answer.error_code, answer.high_watermark, answer.last_stable_offset)
        for key, answer in found.items()
    ] == [
        (("t", 0), 0, 6, 6),
        (("t", 1), 1, 1, 1),
        (("t", 2), 0, 0, 0),
        (("é", 5), unknown, -1, -1),
    ]
    assert [record.value for record in parse_records(found["t", 0].records)] == values[1:]
    assert found["t", 2].records == b""
    assert version < 5 or found["t", 0].log_start_offset == 1
    assert version < 7 or (reply.error_code, reply.session_id) == (0, 42)
    assert version < 11 or found["t", 0].preferred_read_replica == -1


@versions_from(11)
@pytest.mark.parametrize(
    ("change", "answer"),
    [(lambda own: own.redirecting(7), (0, 7, 1)), (lambda own: own.refusing(6), (6, -1, -1))],
)
def test_a_reader_is_sent_to_another_node_without_any_batch(version, change, answer):
    shard, reads = SmallShard(), Reads()
    shard.append((0, BATCH))
    shard.change_source = change
    found = answers(reply_to(shard, fetch(version, {"t": {0: 0}}, rack_id="r"), reads))["t", 0]
    assert (found.error_code, found.preferred_read_replica, found.high_watermark) == answer
    assert (found.records, reads.rack) == (b"", "r")


@versions_from(9)
@pytest.mark.parametrize(("epoch", "error"), [(-1, 0), (0, 74), (2, 74), (3, 0), (4, 75)])
def test_a_reader_from_another_epoch_is_told_so(version, epoch, error):
    shard = SmallShard()
    shard.ledger.epoch = 3
    reply = reply_to(shard, fetch(version, {"t": {0: 0}}, epoch), Reads())
    assert answers(reply)["t", 0].error_code == error


@versions_from(7)
def test_kept_reads_hear_only_of_changes(version):
    shard, reads = SmallShard(), Reads()

    def reported(offsets=None, **fields):
        message = fetch(version, {"t": offsets} if offsets else {}, **fields)
        return sorted(partition for _, partition in answers(reply_to(shard, message, reads)))

    assert reported({0: 0, 1: 0, 2: 0}) == [0, 1, 2]
    assert reported() == []
    shard.append((1, BATCH))
    assert reported() == reported() == [1]
    assert reported({1: 1}) == []
    shard.trim(1, 1)
    assert reported() == [1]
    assert reported({0: 9}) == reported() == reported({0: 0}) == [0]
    shard.append((2, BATCH))
    assert reported(forgotten_topics_data=[{**naming("t"), "partitions": [2]}]) == []


@versions_from(7)
def test_a_refusal_has_an_error_and_no_session(version):
    data = write_refusal(version, ErrorCode.FETCH_SESSION_ID_NOT_FOUND)
    reply = deserialize(load_response_from_request(fetch(version, {})), data)
    assert (reply.error_code, reply.session_id, reply.responses) == (70, 0, ())


@every_version
def test_every_truncation_is_malformed(version):
    body = serialize(busy_fetch(version))
    for size in range(len(body)):
        with pytest.raises(MalformedError):
            Request(body[:size], version).apply_to(Reads())


@every_version
def test_garbage_is_malformed_or_gets_a_well_formed_reply(version):
    rng, shard, message, answered = random.Random(version), SmallShard(), busy_fetch(version), 0
    shard.append((0, BATCH), (1, BATCH), (1, BATCH))
    body = serialize(message)
    for _ in range(500):
        try:
            reply_to(shard, message, Reads(), mangle(rng, body))
        except MalformedError:
            continue
        answered += 1
    assert 0 < answered < 500


def test_a_plan_is_not_sent_before_it_is_verified():
    with pytest.raises(ValueError, match="not verified"):
        write_response(SmallShard().plan(Reads()), 12, 0)


@pytest.mark.parametrize("partition", range(4))
@pytest.mark.parametrize(
    ("change", "error"),
    [("grown", 0), ("trimmed", 0), ("ahead", 1), ("behind", 1), ("fenced", 74), ("moved", 56)],
)
def test_one_change_is_heard_among_quiet_partitions(partition, change, error):
    shard, reads, version = SmallShard(), Reads(), 12
    shard.ledger.epoch = 3
    shard.append(*((queue, BATCH) for queue in [0, 1, 2, 3] * 2))
    for queue in range(4):
        shard.trim(queue, 1)

    def reported(offsets, epoch=3):
        reply = reply_to(shard, fetch(version, {"t": offsets}, epoch), reads)
        return {number: answer.error_code for (_, number), answer in answers(reply).items()}

    assert len(reported(dict.fromkeys(range(4), 2))) == 4
    assert reported({}) == {}
    if change == "grown":
        shard.append((partition, BATCH))
    elif change == "trimmed":
        shard.trim(partition, 2)
    elif change == "moved":
        shard.routes["t"] = route_of(4, shards=[int(each == partition) for each in range(4)])
    offsets = {partition: {"ahead": 3, "behind": 0}.get(change, 2)}
    assert reported(offsets, 2 if change == "fenced" else 3) == {partition: error}
