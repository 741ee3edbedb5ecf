import pytest

import siltmq
from tests.support.admin_requests import codes, create_topic
from tests.support.wire import WireClient


@pytest.mark.parametrize("version", [1, 2])
def test_a_partition_stays_in_its_directory(tmp_path, caplog, version):
    paths = [str(tmp_path / "a"), str(tmp_path / "b")]
    with (
        siltmq.Broker(settings={"log.dirs": paths}) as broker,
        WireClient(broker.bootstrap_servers) as client,
    ):

        def move(path, partition=0):
            dirs = [{"path": path, "topics": [{"name": "orders", "partitions": [partition]}]}]
            (result,) = client.ask("alter_replica_log_dirs", version, dirs=dirs).results
            return codes(result.partitions)

        create_topic(client)
        described = client.ask("describe_log_dirs", 4, topics=None).results
        other, own = (each.log_dir for each in sorted(described, key=lambda each: len(each.topics)))
        assert move(own) == ["none"]
        assert move(own, partition=1) == ["unknown_topic_or_partition"]
        assert move(str(tmp_path / "c")) == ["log_dir_not_found"]
        assert "stays where it was made" not in caplog.text
        assert move(other) == ["policy_violation"]
        assert "stays where it was made" in caplog.text
