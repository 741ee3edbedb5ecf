import logging
import subprocess
import sys
from pathlib import Path

import pytest

from siltmq import Broker, StartupError
from siltmq._config import Address, Settings
from tests.server.test_node import OWN_NETWORK
from tests.support.probes import taken_port
from tests.support.remoting import RemotingClient

ROOT = Path(__file__).parents[2]


def told(address):
    with RemotingClient(address) as client:
        return client.ok(105, {"topic": "TBW102"}).json()["brokerDatas"][0]["brokerAddrs"][0]


def run(code, prefix=()):
    command = [*prefix, sys.executable, "-c", code]
    return subprocess.run(command, capture_output=True, text=True, cwd=ROOT)


@pytest.mark.parametrize(
    ("key", "purpose"), [("rocketmq", "RocketMQ"), ("rocketmq.grpc", "RocketMQ gRPC")]
)
def test_a_taken_port_fails_before_any_file_is_made(tmp_path, key, purpose):
    with taken_port() as address, pytest.raises(StartupError) as caught:
        Broker(tmp_path / "data", {key: address}).start()
    assert str(caught.value) == f"cannot listen for {purpose} on {address}: the port is in use"
    assert list(tmp_path.iterdir()) == []


def test_a_clusters_node_says_which_ports_its_lanes_need(tmp_path):
    with taken_port() as address:
        host, port = Address.parse(address)
        for main, words in (port + 2, f"takes ports {port} to {port + 35}"), (65_530, "65563"):
            settings = {"rocketmq": (host, main), "etcd": f"http://{address}"}
            with pytest.raises(StartupError, match=words):
                Broker(tmp_path / "data", settings).start()
    assert list(tmp_path.iterdir()) == []


def test_the_log_says_where_both_kinds_of_client_connect(caplog):
    caplog.set_level(logging.INFO, "siltmq")
    with Broker(rocketmq=True, rocketmq_grpc=True) as broker:
        classic, grpc = broker.rocketmq_address, broker.rocketmq_grpc_address
        assert f"RocketMQ on {classic}, RocketMQ gRPC on {grpc}, data in" in caplog.text
    assert "WARNING" not in caplog.text


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"rocketmq.advertise": "localhost:19876"}, "localhost:19876"),
        ({"rocketmq.advertise": "127.0.0.7:0"}, "127.0.0.7:{port}"),
        ({"advertise": "127.0.0.8:19092"}, "127.0.0.8:{port}"),
        ({"advertise": "127.0.0.8:19092", "rocketmq": "127.0.0.9:0"}, "127.0.0.9:{port}"),
    ],
)
def test_routes_have_the_advertised_address(settings, expected):
    with Broker(settings=settings, rocketmq=True) as broker:
        port = Address.parse(broker.rocketmq_address).port
        assert told(broker.rocketmq_address) == expected.format(port=port)


def test_a_wildcard_listener_warns_and_tells_each_client_the_address_it_used():
    if subprocess.run(["env", *OWN_NETWORK, "true"], capture_output=True).returncode != 0:
        pytest.skip("a wildcard bind needs a network namespace of its own")
    code = """if True:
        import siltmq
        from tests.server.test_rocketmq import told
        with siltmq.Broker(settings={"rocketmq": ":9876"}):
            print(told("127.0.0.5:9876"))
    """
    result = run(code, OWN_NETWORK)
    assert result.stdout == "127.0.0.5:9876\n"
    assert "NO LOGIN IS NEEDED: anyone who can reach 0.0.0.0:9876" in result.stderr


def test_only_a_listener_that_is_on_is_loaded_and_only_grpc_needs_the_extra():
    code = """if True:
        import sys, siltmq
        sys.modules["h2"] = None
        with siltmq.Broker() as broker:
            print(broker.rocketmq_address, "siltmq._rocketmq" in sys.modules)
        siltmq.Broker(rocketmq=True).start().stop()
        siltmq.Broker(rocketmq_grpc=True).start()
    """
    result = run(code)
    assert result.stdout == "None False\n"
    assert result.stderr.endswith("--rocketmq-grpc needs h2; install siltmq[rocketmq]\n")


@pytest.mark.parametrize("key", ["rocketmq", "rocketmq.grpc"])
def test_either_listener_raises_the_size_limit_unless_the_user_has_set_one(key):
    assert Settings.from_mapping({key: "off"}).message_max_bytes == 1_048_588
    assert Settings.from_mapping({key: "127.0.0.1:0"}).message_max_bytes == 4_325_376
    given = {key: "127.0.0.1:0", "message.max.bytes": 1_048_588}
    assert Settings.from_mapping(given).message_max_bytes == 1_048_588
