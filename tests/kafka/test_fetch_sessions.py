import pytest

from siltmq._kafka import fetch_sessions
from tests.support.admin_requests import create_topic
from tests.support.data_requests import FOREVER_MS, answers, fetch_request, trim, values, write
from tests.support.wire import WireClient, frame

NOT_FOUND, WRONG_EPOCH = "fetch_session_id_not_found", "invalid_fetch_session_epoch"


@pytest.fixture
def client(client):
    create_topic(client, partitions=5)
    return client


class Session:
    def __init__(self, client, partitions=(0, 1, 2), **options):
        self._client, self._options = client, options
        reply = client.call(fetch_request(dict.fromkeys(partitions, 0), session_epoch=0, **options))
        self.id, self.epoch, self.first = reply.session_id, 0, answers(reply)

    def next_request(self, offsets=None, forget=(), **fields):
        self.epoch += 1
        fields["forgotten_topics_data"] = [{"topic": "orders", "partitions": forget}]
        fields = {"session_id": self.id, "session_epoch": self.epoch} | self._options | fields
        return fetch_request(offsets or {}, **fields)

    def poll(self, offsets=None, **fields):
        reply = self._client.call(self.next_request(offsets, **fields))
        assert (reply.error_code, reply.session_id) == (0, self.id)
        return answers(reply)

    def refusal(self, **fields):
        reply = self._client.call(self.next_request(**fields))
        assert not reply.responses
        return reply.error_code.name


def contents(found):
    return {partition: values(answer) for partition, answer in found.items()}


@pytest.mark.parametrize("version", range(7, 13))
def test_after_a_full_reply_only_changes_are_told(client, version):
    session = Session(client, version=version)
    assert contents(session.first) == {0: [], 1: [], 2: []}
    assert session.poll() == {}
    write(client, [b"a"], partition=1)
    assert contents(session.poll()) == {1: [b"a"]}
    assert session.poll({1: 1}) == {}


def test_batches_are_sent_again_until_the_reader_moves_on(client):
    write(client, [b"a"])
    assert contents(Session(client).poll()) == {0: [b"a"]}


def test_a_moved_start_is_told_once(client):
    write(client, [b"a", b"b"])
    session = Session(client)
    session.poll({0: 2})
    trim(client, 1)
    assert session.poll()[0].log_start_offset == 1
    assert session.poll() == {}


def test_partitions_can_be_added_and_forgotten(client):
    session = Session(client)
    assert contents(session.poll({4: 0}, forget=[0, 3])) == {4: []}
    for partition in range(5):
        write(client, [b"a"], partition=partition)
    assert session.poll().keys() == {1, 2, 4}
    assert session.poll({0: 0}, forget=[1, 2, 4]).keys() == {0}


def test_an_error_is_told_until_it_ends_and_so_is_its_end(client):
    session = Session(client, [0], topic="later")
    assert session.poll()[0].error_code.name == "unknown_topic_or_partition"
    create_topic(client, "later")
    assert contents(session.poll()) == {0: []}
    assert session.poll() == {}


def test_a_poll_that_names_nothing_waits_for_the_sessions_partitions(client, siltmq_broker):
    with WireClient(siltmq_broker.bootstrap_servers) as poller:
        poller.send(Session(client).next_request(min_bytes=1, max_wait=FOREVER_MS))
        write(client, [b"a"], partition=2)
        assert contents(answers(poller.receive())) == {2: [b"a"]}


def test_a_wrong_epoch_or_id_is_refused_and_changes_nothing(client):
    session = Session(client)
    assert session.refusal(session_epoch=2) == WRONG_EPOCH
    assert session.refusal(session_epoch=1, session_id=-session.id) == NOT_FOUND
    assert session.poll(session_epoch=1) == {}
    assert session.refusal(session_epoch=1) == WRONG_EPOCH


@pytest.mark.parametrize("epoch", [0, -1])
def test_a_full_request_ends_the_session_that_it_names(client, epoch):
    session = Session(client)
    reply = client.call(fetch_request({3: 0}, session_id=session.id, session_epoch=epoch))
    assert answers(reply).keys() == {3}
    assert bool(reply.session_id) == (epoch == 0)
    assert session.refusal() == NOT_FOUND


@pytest.mark.siltmq({"max.incremental.fetch.session.cache.slots": 2})
def test_with_every_slot_in_use_a_newcomer_is_served_without_a_session(client):
    write(client, [b"a"])
    first, second, third = Session(client), Session(client), Session(client)
    assert (third.id, contents(third.first)) == (0, {0: [b"a"], 1: [], 2: []})
    assert first.poll().keys() == second.poll().keys() == {0}


@pytest.mark.siltmq({"max.incremental.fetch.session.cache.slots": 2})
def test_the_session_that_was_idle_longest_makes_way(client, monkeypatch):
    monkeypatch.setattr(fetch_sessions, "_EVICTABLE_AFTER_S", 0)
    active, idle = Session(client), Session(client)
    active.poll()
    newcomer = Session(client)
    assert idle.refusal() == NOT_FOUND
    assert active.poll() == newcomer.poll() == {}


@pytest.mark.siltmq({"max.incremental.fetch.session.cache.slots": 0})
def test_sessions_can_be_turned_off(client):
    assert Session(client).id == 0


def test_partitions_take_turns_when_a_reply_has_room_for_one(client):
    session = Session(client, range(5), max_bytes=1)
    for partition in [0, 1, 2, 3, 4] * 3:
        write(client, [b"a"], partition=partition)
    turns, moved = [], {}
    for _ in range(15):
        (partition,) = [index for index, each in session.poll(moved).items() if each.records]
        turns.append(partition)
        moved = {partition: turns.count(partition)}
    assert turns == [0, 1, 2, 3, 4] * 3


def test_a_session_ends_with_its_last_partition(client):
    session = Session(client)
    reply = client.call(session.next_request(forget=[0, 1, 2]))
    assert (reply.error_code, reply.session_id) == (0, 0)
    assert session.refusal() == NOT_FOUND


def test_a_malformed_request_closes_the_connection_though_its_session_is_unknown(client):
    payload = frame(fetch_request({0: 0}, session_id=5, session_epoch=1))[4:-2]
    client.send_bytes(len(payload).to_bytes(4) + payload)
    assert client.was_closed()
