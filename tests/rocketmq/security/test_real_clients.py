"""Apache's clients log in, send and consume. tests/ecosystem/ has the slower ones."""

import pytest

from tests.rocketmq.grpc.python_stage import Stage, take
from tests.rocketmq.security import real_clients
from tests.support.observation import eventually

pytestmark = pytest.mark.timeout(400)  # The first run builds them.


def test_gos_classic_client(site, tmp_path):
    assert real_clients.run_go(site, tmp_path) == ["consumed one-way sync", "refused"]


def test_pythons_5x_client(site):
    topic, *key = real_clients.application(site)
    with Stage(site.broker.rocketmq_grpc_address, topic, key=key) as stage:
        stage.producer().send(stage.message(b"sync"))
        assert [each.body for each in take(stage.simple(), 1)] == [b"sync"]
    forger = Stage(site.broker.rocketmq_grpc_address, topic, key=(key[0], "wrong"))
    with forger, pytest.raises(Exception, match="failed to fetch topic"):
        forger.producer().send(forger.message(b"forged"))
    eventually(lambda: site.audited(user=key[0], why="wrong signature"))
