import signal

import pytest

from tests.support.admin_requests import codes, create_topic
from tests.support.batches import DEFAULT_TIMESTAMP, Record, parse_batches
from tests.support.data_requests import (
    EARLIEST,
    LATEST,
    epoch_end,
    fetch,
    leader_epoch,
    list_offset,
    write,
)
from tests.support.process import BrokerProcess
from tests.support.wire import WireClient


@pytest.fixture
def client(client):
    create_topic(client)
    write(client, [b"a", b"b"])
    return client


@pytest.mark.parametrize("version", range(2, 5))
def test_the_present_epoch_ends_where_the_log_does(client, version):
    epoch = leader_epoch(client)
    answer = epoch_end(client, epoch, version=version, current=epoch)
    assert (answer.error_code, answer.leader_epoch, answer.end_offset) == (0, epoch, 2)


def test_an_epoch_that_never_was_has_no_end(client):
    for epoch in (-1, leader_epoch(client) + 1):
        answer = epoch_end(client, epoch)
        assert (answer.error_code, answer.leader_epoch, answer.end_offset) == (0, -1, -1)


def test_an_unknown_partition_or_leader_is_refused(client):
    assert codes(
        [
            epoch_end(client, 0, "missing"),
            epoch_end(client, 0, partition=1),
            epoch_end(client, 0, current=leader_epoch(client) + 1),
        ]
    ) == ["unknown_topic_or_partition", "unknown_topic_or_partition", "unknown_leader_epoch"]


def test_only_a_fetch_takes_any_negative_epoch_for_none(client):
    asked = epoch_end(client, 0, current=-2), list_offset(client, LATEST, epoch=-2)
    assert codes(asked) == ["fenced_leader_epoch"] * 2
    assert fetch(client, epoch=-2).error_code == 0


def test_every_api_tells_the_same_history_of_epochs_over_restarts(tmp_path):
    lives = [(2, signal.SIGKILL), (0, signal.SIGKILL), (3, signal.SIGTERM), (1, signal.SIGKILL)]
    written_in, epochs = [], []
    with BrokerProcess(tmp_path) as broker:
        for count, stop in lives:
            with WireClient(broker.bootstrap_servers) as client:
                if not epochs:
                    create_topic(client)
                epochs.append(leader_epoch(client))
                for _ in range(count):
                    write(client, [Record(b"x", timestamp=DEFAULT_TIMESTAMP + len(written_in))])
                    written_in.append(epochs[-1])
            broker.restart(stop)

        with WireClient(broker.bootstrap_servers) as client:
            now = leader_epoch(client)
            assert epochs[0] < epochs[1] < epochs[2] <= epochs[3] < now
            assert [
                each.leader_epoch for each in parse_batches(fetch(client).records)
            ] == written_in
            for offset, epoch in enumerate(written_in):
                assert list_offset(client, DEFAULT_TIMESTAMP + offset).leader_epoch == epoch
            assert list_offset(client, EARLIEST).leader_epoch == epochs[0]
            assert list_offset(client, LATEST).leader_epoch == now
            for epoch in epochs:
                answer = epoch_end(client, epoch, current=now)
                end = sum(each <= epoch for each in written_in)
                assert (answer.leader_epoch, answer.end_offset) == (epoch, end)

            stale = epochs[-1]
            refused = [
                fetch(client, epoch=stale),
                list_offset(client, LATEST, epoch=stale),
                epoch_end(client, stale, current=stale),
            ]
            assert codes(refused) == ["fenced_leader_epoch"] * 3
