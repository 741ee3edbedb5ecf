"""Also covers the commits kernel, which holds what is read."""

import io
from contextlib import suppress
from random import Random

import pytest
from kio.index import load_response_schema
from kio.serial import entity_reader, entity_writer

from siltmq._errors import ErrorCode, MalformedError
from siltmq._kernels.commit_wire import Request
from siltmq._kernels.route import Route
from siltmq._records.batch import build_batch
from tests.kernels.garbage import mangle
from tests.kernels.offset_model import Stored, record
from tests.support.wire import request

VERSIONS = range(2, 10)
ASKED = [
    ("orders", [(1, 50, "é"), (0, 2**63 - 1, None), (2, 5, "")]),
    ("empty", []),
    ("lost", [(0, 1, "")]),
    ("orders", [(1, 7, "too long"), (-1, 7, "")]),
]


def encoded(version):
    topics = [
        {
            "name": name,
            "partitions": [
                {
                    "partition_index": index,
                    "committed_offset": offset,
                    "committed_leader_epoch": 3,
                    "committed_metadata": metadata,
                }
                for index, offset, metadata in partitions
            ],
        }
        for name, partitions in ASKED
    ]
    message = request(
        "offset_commit",
        version,
        group_id="billing",
        generation_id_or_member_epoch=4,
        member_id="ann",
        group_instance_id="host",
        retention_time=900,
        topics=topics,
    )
    out = io.BytesIO()
    entity_writer(type(message))(out, message)
    return out.getvalue()


def routed(body, version):
    route, asked = Route(), Request(body, version, 100)
    route.extend(10, 2, [2])
    return asked, asked.commits.route({"orders": route}.get, 2)


@pytest.mark.parametrize("version", VERSIONS)
def test_a_request_becomes_the_records_of_its_accepted_offsets(version):
    asked, accepted = routed(encoded(version), version)
    assert (asked.group_id, asked.generation, asked.member_id) == ("billing", 4, "ann")
    assert asked.instance_id == ("host" if version >= 7 else None)
    assert asked.retention_ms == (900 if version <= 4 else -1)
    assert (accepted, asked.commits.queues()) == (2, [11, 10])
    epoch = 3 if version >= 6 else -1
    expected = [
        record("billing", 11, Stored(50, epoch, 8, 9, "é")),
        record("billing", 10, Stored(2**63 - 1, epoch, 8, 9)),
    ]
    assert asked.commits.records("billing", 8, 9).to_batch(8) == build_batch(expected, 8)


@pytest.mark.parametrize("version", VERSIONS)
def test_the_response_answers_each_partition_where_it_was_asked(version):
    asked, _ = routed(encoded(version), version)

    def answers():
        written = asked.write_response()
        response, size = entity_reader(load_response_schema(8, version))(written, 0)
        assert size == len(written)
        return [
            (topic.name, [(each.partition_index, each.error_code) for each in topic.partitions])
            for topic in response.topics
        ]

    assert answers() == [
        ("orders", [(1, 0), (0, 0), (2, 3)]),
        ("empty", []),
        ("lost", [(0, 3)]),
        ("orders", [(1, 12), (-1, 3)]),
    ]
    asked.commits.refuse(ErrorCode.NOT_COORDINATOR)
    assert [code for _, codes in answers() for _, code in codes] == [16, 16, 3, 3, 16, 3]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_request_that_is_cut_short_or_too_wide_is_malformed(version):
    body = encoded(version)
    for size in range(len(body)):
        with pytest.raises(MalformedError):
            Request(body[:size], version, 100)
    assert Request(body, version, 10).group_id == "billing"
    with pytest.raises(MalformedError):
        Request(body, version, 9)


@pytest.mark.parametrize("version", [2, 9])
def test_garbage_is_refused_or_answered(version):
    rng, body, answered = Random(version), encoded(version), 0
    for _ in range(3000):
        with suppress(MalformedError):
            asked, accepted = routed(mangle(rng, body), version)
            assert len(asked.commits.records("billing", 0, -1)) == accepted
            answered += bool(asked.write_response())
    assert 0 < answered < 3000
