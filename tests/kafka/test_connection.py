import random
import socket
from contextlib import ExitStack
from itertools import pairwise

import pytest

from tests.support.admin_requests import create_topic
from tests.support.batches import build_batch
from tests.support.data_requests import (
    FOREVER_MS,
    answers,
    fetch_request,
    outcomes,
    produce_request,
    stored_values,
    values,
    write,
)
from tests.support.observation import eventually, metric
from tests.support.wire import WireClient, frame, request

ENDLESS_POLL = fetch_request({0: 0}, min_bytes=1, max_wait=FOREVER_MS)


@pytest.fixture
def client(client):
    create_topic(client, partitions=4)
    return client


@pytest.fixture
def connect(siltmq_broker):
    with ExitStack() as stack:
        yield lambda: stack.enter_context(WireClient(siltmq_broker.bootstrap_servers))


def test_a_request_may_arrive_byte_by_byte(client, connect):
    slow = connect()
    for byte in slow.expect(produce_request(build_batch([b"a"]))):
        slow.send_bytes(bytes([byte]))
        client.ask("api_versions", 0)  # which also overwrites the buffer that they share
    assert outcomes(slow.receive()) == [0]
    assert stored_values(client) == [b"a"]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.siltmq({"message.max.bytes": 4 << 20})
def test_requests_may_be_cut_anywhere_and_interleaved_with_other_connections(client, connect, seed):
    rng = random.Random(seed)
    # Around the sizes at which an unfinished request changes hands.
    sizes = [1, 300, 49_000, 49_152, 100_000, 196_500, 1_310_600, 1_310_720, 2_700_000]
    senders = [connect() for _ in range(4)]
    sent = [[rng.randbytes(size) for size in rng.sample(sizes, len(sizes))] for _ in senders]
    unsent = {}
    for partition, sender in enumerate(senders):
        batches = [build_batch([value]) for value in sent[partition]]
        frames = [sender.expect(produce_request(each, partition=partition)) for each in batches]
        # One cut in each request is near its start, where the size is.
        stream, cuts, start = b"".join(frames), set(), 0
        for each in frames:
            cuts |= {
                start + rng.randrange(8),
                *(start + rng.randrange(len(each)) for _ in range(6)),
            }
            start += len(each)
        edges = [0, *sorted(cuts), len(stream)]
        unsent[sender] = [stream[a:b] for a, b in pairwise(edges)]
    while unsent:
        sender = rng.choice(list(unsent))
        sender.send_bytes(unsent[sender].pop(0))
        client.ask("api_versions", 0)
        if not unsent[sender]:
            del unsent[sender]
    for partition, sender in enumerate(senders):
        assert [outcomes(sender.receive()) for _ in sizes] == [[n] for n in range(len(sizes))]
        assert stored_values(client, partition=partition) == sent[partition]


def test_a_request_sees_what_those_before_it_did(client):
    asked = []
    for offset in range(50):
        asked += [produce_request(build_batch([b"%d" % offset])), fetch_request({0: offset})]
    client.send_together(asked)
    for offset in range(50):
        assert outcomes(client.receive()) == [offset]
        assert values(answers(client.receive())[0]) == [b"%d" % offset]


@pytest.mark.parametrize("size", [1, 100_000])
def test_a_request_behind_a_poll_waits_for_it(client, connect, size):
    poller = connect()
    poller.send_together([ENDLESS_POLL, produce_request(build_batch([bytes(size)]))])
    assert write(client, [b"first"]) == 0
    assert values(answers(poller.receive())[0]) == [b"first"]
    assert outcomes(poller.receive()) == [1]


def test_large_and_small_replies_reach_a_slow_reader_intact(client, connect):
    rng = random.Random(3)
    sent = [rng.randbytes(rng.choice([10, 9000, 70_000, 900_000])) for _ in range(40)]
    for index, value in enumerate(sent):
        write(client, [value], partition=index % 2)
    reader = connect()
    reader.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 17)
    starts = [0, 19, 3, 20, 0]
    for start in starts:
        reader.send_together([fetch_request({0: start, 1: start}), request("api_versions", 2)])
    for start in starts:
        assert not reader.was_closed()
        assert write(client, [b"others are served"], partition=2) >= 0
        found = answers(reader.receive())
        assert [values(found[0]), values(found[1])] == [sent[0::2][start:], sent[1::2][start:]]
        assert reader.receive().error_code == 0


def test_a_client_may_leave_in_the_middle_of_anything(client, connect, siltmq_broker, caplog):
    for _ in range(20):
        write(client, [bytes(900_000)], partition=1)
    large = frame(produce_request(build_batch([bytes(900_000)])))
    for unfinished in (frame(ENDLESS_POLL), frame(fetch_request({1: 0})), large[:2], large[:-1]):
        leaver = connect()
        leaver.send_bytes(unfinished)
        client.ask("api_versions", 0)
        leaver.close()
    eventually(lambda: metric(siltmq_broker, "connections") == 1)
    assert stored_values(client) == []
    assert not [record for record in caplog.records if record.exc_info]


def test_a_busy_connection_lets_others_take_turns(client, connect):
    # Each is slow to inflate, and all of them fit in one read from the socket.
    costly = produce_request(build_batch([bytes(2_000_000)], codec="zstd"), acks=1)
    busy = connect()
    cheap = client.expect(produce_request(build_batch([b"in between"])))
    busy.send_together([costly] * 1000)
    client.send_bytes(cheap)
    assert outcomes(client.receive())[0] < 1000
    assert all(isinstance(outcomes(busy.receive())[0], int) for _ in range(1000))


@pytest.mark.parametrize("client_id", [None, "", "\N{SNOWMAN}" * 1000])
def test_any_client_id_will_do(client, client_id):
    client.client_id = client_id
    assert write(client, [b"a"]) == 0


def test_stopping_closes_connections_that_wait(client, connect, siltmq_broker):
    poller = connect()
    poller.send_together([ENDLESS_POLL] * 2)
    client.ask("api_versions", 0)
    siltmq_broker.stop()
    assert poller.was_closed()
    assert client.was_closed()
