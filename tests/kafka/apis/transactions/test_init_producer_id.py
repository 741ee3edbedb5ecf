import signal

import pytest

from tests.support.data_requests import new_producer_id
from tests.support.process import BrokerProcess
from tests.support.wire import WireClient, request


@pytest.mark.parametrize("version", range(6))
def test_every_version_gives_a_new_id_at_epoch_zero(client, version):
    replies = [client.ask("init_producer_id", version) for _ in range(2)]
    assert [(reply.error_code, reply.producer_epoch) for reply in replies] == [(0, 0)] * 2
    assert 0 <= replies[0].producer_id < replies[1].producer_id


def test_a_producer_that_starts_over_gets_another_id(client):
    old = new_producer_id(client)
    reply = client.ask("init_producer_id", 4, producer_id=old, producer_epoch=0)
    assert (reply.producer_id > old, reply.producer_epoch) == (True, 0)


@pytest.mark.parametrize("version", range(6))
def test_a_transactional_id_keeps_its_producer_id_in_a_new_epoch(client, version):
    fields = {"transactional_id": "payments", "transaction_timeout": 1000}
    first, second = (client.ask("init_producer_id", version, **fields) for _ in range(2))
    assert (first.error_code, first.producer_epoch, second.producer_epoch) == (0, 0, 1)
    assert first.producer_id == second.producer_id


@pytest.mark.parametrize("half", [{"producer_id": 1}, {"producer_epoch": 0}])
def test_an_id_without_an_epoch_or_the_reverse_is_refused(client, half):
    reply = client.ask("init_producer_id", 4, **half)
    assert (reply.error_code.name, reply.producer_id) == ("invalid_request", -1)


def test_no_id_is_given_twice_to_rivals_or_across_restarts(tmp_path):
    ids = []
    with BrokerProcess(tmp_path) as broker:
        for stop in (signal.SIGKILL, signal.SIGTERM, None):
            address = broker.bootstrap_servers
            with WireClient(address) as one, WireClient(address) as other:
                for client in (one, other):
                    client.send_together([request("init_producer_id", 4)] * 600)
                ids += [client.receive().producer_id for client in (one, other) * 600]
            if stop:
                broker.restart(stop)
    assert min(ids) >= 0
    assert len(set(ids)) == len(ids)
