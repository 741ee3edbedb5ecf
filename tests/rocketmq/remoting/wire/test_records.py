import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings

from siltmq._records.batch import NewRecord, build_messages
from siltmq._rocketmq import ids
from siltmq._rocketmq.message import Message
from siltmq._rocketmq.properties import pack_properties, parse_properties
from siltmq._rocketmq.remoting.wire.records import (
    MAX_BODY_BYTES,
    Source,
    encode_batches,
    encode_message,
)
from tests.support import programs
from tests.support.apache_rocketmq import client_command
from tests.support.awkward_records import records
from tests.support.rocketmq_records import Pulled, decode_records

SOURCE = Source("t", 3, ids.pack_host("127.0.0.1", 9876), 17, "0123456789ABCDEF")


def pulled(record, source=SOURCE):
    (only,) = decode_records(encode_batches(source, build_messages([record]), 0, 1, 1).data)
    return only


def test_every_field_is_in_its_place():
    message = Message(
        b"v", "ID", "paid", "a", "k", -7, 2, 5, "10.0.0.1:80", {"n": "é"}, stored_ms=6
    )
    properties = {"n": "é", "TAGS": "paid", "KEYS": "a", "UNIQ_KEY": "ID", "__SHARDINGKEY": "k"}
    hosts_and_times = 5, ("10.0.0.1", 80), 6, ("127.0.0.1", 9876)
    assert decode_records(encode_message(SOURCE, 9, message)) == [
        Pulled(3, -7, 9, 17 << 50 | 9, 0, *hosts_and_times, 2, b"v", "t", properties)
    ]


@pytest.mark.parametrize(
    ("host", "address", "named"),
    [("[::1]:80", ("::1", 80), None), ("shop-7", ("0.0.0.0", 0), "shop-7")],
)
def test_a_born_host_is_an_address_or_else_a_property(host, address, named):
    found = pulled(NewRecord(0, None, b"v", [(b"silt-born", b"5 " + host.encode())]))
    assert (found.born_host, found.properties.get("__BORNHOST")) == (address, named)


def test_a_long_topic_name_is_cut_and_told_in_a_property():
    found = pulled(NewRecord(0, None, b"v"), SOURCE._replace(wire_topic="t" * 128))
    assert (found.topic, found.properties["silt-topic"]) == ("t" * 127, "t" * 128)


def test_the_largest_properties_give_way_to_the_rest():
    headers = [(b"huge", b"x" * 30_000), (b"large", b"x" * 20_000), (b"silt-tag", b"paid")]
    properties = pulled(NewRecord(0, None, b"v", headers)).properties
    assert properties.keys() == {"large", "TAGS", "UNIQ_KEY", "silt-omitted-properties"}
    assert properties["silt-omitted-properties"] == "1"


def test_rocketmqs_own_properties_outlast_a_crowd_of_smaller_ones():
    headers = [(b"%d" % number, b"v") for number in range(8000)]
    assert "UNIQ_KEY" in pulled(NewRecord(0, None, b"v", headers)).properties


@pytest.mark.parametrize("end", ["", "\2"])
def test_the_longest_properties_that_a_client_can_send_come_back_whole(end):
    properties = parse_properties("n\1".ljust(32_767 - len(end), "x") + end)
    packed = pack_properties(properties)
    assert (len(packed), parse_properties(packed.decode())) == (32_767, properties)


def test_a_body_that_no_client_could_receive_is_left_out_and_told():
    assert len(pulled(NewRecord(0, None, bytes(MAX_BODY_BYTES))).body) == MAX_BODY_BYTES
    found = pulled(NewRecord(0, None, bytes(MAX_BODY_BYTES + 1)))
    assert (found.body, found.properties["silt-omitted-body"]) == (b"", str(MAX_BODY_BYTES + 1))


def test_the_java_client_of_4_9_reads_any_record_as_the_tests_do(tmp_path):
    sent = [
        NewRecord(0, None, None),
        NewRecord(0, None, b"", [(b"%d" % n, b"v") for n in range(8000)]),
    ]

    @settings(max_examples=60)
    @given(records)
    def gather(record):
        sent.append(record)

    gather()
    long = SOURCE._replace(wire_topic="t" * 249, store_host=ids.pack_host("::1", 1))
    batches = [build_messages([record]) for record in sent]
    data = b"".join(
        encode_batches(s, each, 0, 1, 1).data for each in batches for s in (SOURCE, long)
    )
    sources = Path(__file__).parent / "decoder"
    classpath = programs.require(
        lambda: programs.compiled_classpath(sources, programs.ROCKETMQ_4_CLIENT)
    )
    command = [*client_command(classpath, tmp_path, "127.0.0.1:1"), "Decode"]
    lines = subprocess.run(command, input=data, stdout=subprocess.PIPE, check=True).stdout.decode()
    expected = decode_records(data)
    assert len(expected) == 2 * len(sent)
    for line, each in zip(lines.splitlines(), expected, strict=True):
        words = line.split(" ")
        numbers = each.offset, each.physical_offset, each.flag, each.reconsume_times
        fields = *numbers, each.born_ms, each.stored_ms, each.topic, each.body.hex()
        assert words[:8] == [str(field) for field in fields]
        properties = dict(bytes.fromhex(word).decode().split("\1") for word in words[8:])
        assert properties.pop("MSG_REGION", None) == each.region
        assert properties == each.properties
