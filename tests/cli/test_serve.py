import pytest

from tests.support.probes import metadata, produce, taken_port
from tests.support.process import BrokerProcess

SERVE = ("serve", "--listen", "127.0.0.1:0", "--http", "off")


def test_flags_variables_and_the_file_all_reach_the_broker(tmp_path):
    file = tmp_path / "siltmq.toml"
    file.write_text('node.id = 1\nbroker.rack = "file"\nnum.partitions = 3\n')
    arguments = ["--config", file, "--data-dir", tmp_path / "b", "--advertise", "mq.invalid:1"]
    arguments += ["--node-id", "4", "--set", "node.id=3"]
    variables = {"SILTMQ_NODE_ID": "2", "SILTMQ_BROKER_RACK": "variable"}
    with BrokerProcess(tmp_path / "a", arguments=arguments, environment=variables) as broker:
        produce(broker, "orders", b"one")
        reply = metadata(broker.bootstrap_servers)
    (node,) = reply.brokers
    assert (node.node_id, node.rack, node.host) == (4, "variable", "mq.invalid")
    assert len(reply.topics[0].partitions) == 3
    assert f"data in {tmp_path / 'a'}, {tmp_path / 'b'}" in broker.log


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--set", "num.partition=3"], "--set: unknown setting 'num.partition'; did you mean"),
        (["--set", "num.partitions"], "KEY=VALUE"),
        (["--set", "flush.mode=\x1b[2J\n"], r"not '\x1b[2J\n'"),
        (["--advertise", "9092"], "--advertise: advertise: '9092' is not an address"),
        (["--config", "none.toml"], "cannot read none.toml"),
        (["--etcd", "http://127.0.0.1:0"], "etcd takes URLs such as http://host:2379"),
        (["--rocketmq", "9876"], "--rocketmq: rocketmq: '9876' is not an address"),
        (["--rocketmq-grpc", "8081"], "--rocketmq-grpc: rocketmq.grpc: '8081' is not an address"),
        (["--rocketmq", "127.0.0.1:1", "--rocketmq-grpc", "127.0.0.1:1"], "needs its own port"),
    ],
)
def test_a_wrong_setting_gives_one_line_and_makes_no_file(refusal, tmp_path, arguments, words):
    assert words in refusal(*SERVE, *arguments)
    assert list(tmp_path.iterdir()) == []


def test_a_taken_port_gives_one_line(refusal):
    with taken_port() as address:
        assert f"{address}: the port is in use" in refusal(*SERVE, "--listen", address)


def test_a_directory_in_use_gives_one_line(refusal, siltmq_broker):
    assert str(siltmq_broker.data_dir) in refusal(*SERVE, "--data-dir", siltmq_broker.data_dir)


@pytest.mark.parametrize("directory", ["file", "file/data"])
def test_a_directory_that_cannot_be_made_gives_one_line(refusal, tmp_path, directory):
    (tmp_path / "file").touch()
    assert "file" in refusal(*SERVE, "--data-dir", directory)
