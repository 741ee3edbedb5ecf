import random
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kio.index import load_response_from_request
from kio.serial import entity_reader

from siltmq._errors import ErrorCode, MalformedError
from siltmq._kafka.apis.messages.produce import API
from siltmq._kernels.produce_wire import Requests
from siltmq._kernels.wire import MAX_ELEMENTS
from tests.kernels.garbage import mangle
from tests.kernels.small_shard import SmallShard
from tests.support.batches import build_batch
from tests.support.wire import deserialize, frame, request, serialize

LIMIT = 100 << 20
BATCH = build_batch([b"a", bytes(200)])
every_version = pytest.mark.parametrize("version", range(API.min_version, API.max_version + 1))
partitions = st.tuples(st.sampled_from([0, 1, -1]), st.sampled_from([BATCH, BATCH[:-1], b"", None]))
topics = st.tuples(st.sampled_from(["t", "t", "", "é" * 100]), st.lists(partitions, max_size=4))


def produce(version, topics, **fields):
    topic_data = [
        {"name": name, "partition_data": [{"index": n, "records": data} for n, data in batches]}
        for name, batches in topics
    ]
    return request("produce", version, topic_data=topic_data, **fields)


def with_body(message, body):
    """The message's header, in front of another body."""
    header = frame(message)[4 : -len(serialize(message))]
    return struct.pack(">i", len(header) + len(body)) + header + body


def responses(message, data):
    """Each response to requests like `message`, by correlation id."""
    cls, found = load_response_from_request(message), {}
    while data:
        end = 4 + int.from_bytes(data[:4])
        header, header_bytes = entity_reader(cls.__header_schema__)(data[4:end], 0)
        found[header.correlation_id] = deserialize(cls, data[4 + header_bytes : end]).responses
        data = data[end:]
    return found


def answer(shard, message, time_ms=0):
    requests = Requests(frame(message, 9), LIMIT)
    assert requests.acks == message.acks
    shard.store(requests.writes, time_ms)
    requests.writes.release()
    return responses(message, requests.write_responses())[9]


@every_version
@settings(max_examples=25)
@given(topics=st.lists(topics, max_size=4), acks=st.integers(-2, 2), owner=st.none() | st.text())
def test_the_reply_mirrors_the_request_with_each_outcome(version, topics, acks, owner):
    ends = [0, 0]

    def outcome(name, index, data):
        if name != "t" or index < 0:
            return index, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, -1
        if data != BATCH:
            return index, ErrorCode.INVALID_RECORD, -1
        ends[index] += 2
        return index, ErrorCode.NONE, ends[index] - 2

    replies = answer(SmallShard(), produce(version, topics, acks=acks, transactional_id=owner))
    assert [
        (reply.name, [(p.index, p.error_code, p.base_offset) for p in reply.partition_responses])
        for reply in replies
    ] == [(name, [outcome(name, *batch) for batch in batches]) for name, batches in topics]


@every_version
def test_the_reply_has_the_append_time_log_start_and_reason_where_the_version_does(version):
    shard = SmallShard()
    shard.routes["t"].stamps_append_time = True
    shard.append((0, BATCH))
    shard.trim(0, 1)
    (topic,) = answer(shard, produce(version, [("t", [(0, BATCH), (0, BATCH[:-1])])]), 5000)
    stored, refused = topic.partition_responses
    assert (stored.log_append_time.timestamp(), refused.log_append_time) == (5, None)
    if version >= 5:
        assert (stored.log_start_offset, refused.log_start_offset) == (1, -1)
    if version >= 8:
        assert stored.error_message is None
        assert "whole record batch" in refused.error_message


@every_version
def test_zstd_needs_version_7(version):
    message = produce(version, [("t", [(0, build_batch([b"v"], codec="zstd"))])])
    expected = ErrorCode.NONE if version >= 7 else ErrorCode.UNSUPPORTED_COMPRESSION_TYPE
    assert answer(SmallShard(), message)[0].partition_responses[0].error_code == expected


@every_version
def test_every_truncation_is_malformed(version):
    message = produce(version, [("t", [(0, BATCH), (1, None)]), ("u", [])])
    body = serialize(message)
    for size in range(len(body)):
        with pytest.raises(MalformedError):
            # What follows in the buffer must not be taken for the rest.
            Requests(with_body(message, body[:size]) + body[size:], LIMIT)


@every_version
def test_garbage_is_malformed_or_gets_a_well_formed_reply(version):
    rng, answered = random.Random(version), 0
    message = produce(version, [("t", [(0, build_batch([b"v"])), (1, None)]), ("u", [(0, b"")])])
    body = serialize(message)
    for _ in range(500):
        try:
            requests = Requests(with_body(message, mangle(rng, body)), LIMIT)
        except MalformedError:
            continue
        SmallShard().store(requests.writes)
        assert len(responses(message, requests.write_responses())) == 1
        answered += 1
    assert 0 < answered < 500


@pytest.mark.parametrize("count", [-1, -2, 2**31 - 1, MAX_ELEMENTS + 1])
def test_an_impossible_number_of_topics_is_malformed(count):
    body = struct.pack(">hhii", -1, 1, 0, count) + bytes(6 * (MAX_ELEMENTS + 1))
    with pytest.raises(MalformedError):
        Requests(with_body(produce(3, []), body), LIMIT)


@every_version
def test_requests_that_arrive_together_each_get_their_own_response(version):
    shapes = [[("t", [(0, BATCH)])], [], [("t", [(1, BATCH), (0, BATCH)]), ("u", [(0, BATCH)])]]
    data = b"".join(frame(produce(version, shape), n) for n, shape in enumerate(shapes))
    requests = Requests(data, LIMIT)
    SmallShard().store(requests.writes)
    found = responses(produce(version, []), requests.write_responses())
    assert (len(requests), requests.size) == (3, len(data))
    assert {
        number: [[p.base_offset for p in topic.partition_responses] for topic in topics]
        for number, topics in found.items()
    } == {0: [[0]], 1: [], 2: [[0, 2], [-1]]}


ONE_BATCH = [("t", [(0, BATCH)])]
NOT_ALIKE = {
    "other acks": frame(produce(9, ONE_BATCH, acks=1)),
    "other version": frame(produce(8, ONE_BATCH)),
    "other API": frame(request("metadata", 9, topics=[])),
    "unfinished": frame(produce(9, ONE_BATCH))[:-1],
    "too large": frame(produce(9, ONE_BATCH * 5)),
    "malformed": with_body(produce(9, []), serialize(produce(9, ONE_BATCH * 2))[:-9]),
}


@pytest.mark.parametrize("kind", NOT_ALIKE)
def test_a_request_that_is_not_like_the_first_is_left_whole(kind):
    first = frame(produce(9, ONE_BATCH))
    requests = Requests(first + NOT_ALIKE[kind], 1000)
    shard = SmallShard()
    shard.store(requests.writes)
    assert (len(requests), requests.size, shard.ledger.records_admitted) == (1, len(first), 2)
