import logging
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from siltmq import Broker, StartupError
from siltmq._broker.core import BrokerCore
from tests.support.probes import http_get, metadata, taken_port

OWN_NETWORK = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && "$@"', "-"]


def advertised(address):
    (node,) = metadata(address).brokers
    return node.host, node.port


def port_of(broker):
    return int(broker.bootstrap_servers.rpartition(":")[2])


@pytest.mark.parametrize(("key", "purpose"), [("listen", "Kafka"), ("http", "HTTP")])
def test_a_taken_port_fails_before_any_file_is_made(tmp_path, key, purpose):
    with taken_port() as address, pytest.raises(StartupError) as caught:
        Broker(tmp_path / "data", {key: address}).start()
    assert str(caught.value) == f"cannot listen for {purpose} on {address}: the port is in use"
    assert list(tmp_path.iterdir()) == []


def test_a_port_taken_during_recovery_is_reported_and_the_directory_is_released(
    tmp_path, monkeypatch
):
    open_core = BrokerCore.open
    with socket.socket() as rival:
        rival.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        rival.bind(("127.0.0.1", 0))

        async def open_and_lose_the_port(*arguments, **keywords):
            rival.listen()
            return await open_core(*arguments, **keywords)

        with monkeypatch.context() as patch, pytest.raises(StartupError, match="port is in use"):  # noqa: PT012
            patch.setattr(BrokerCore, "open", open_and_lose_the_port)
            Broker(tmp_path, {"listen": rival.getsockname()}).start()
    with Broker(tmp_path) as broker:
        assert metadata(broker.bootstrap_servers).brokers


def test_the_kafka_port_refuses_connections_until_the_broker_can_serve(monkeypatch):
    with taken_port() as address:
        port = int(address.rpartition(":")[2])
    open_core, accepted = BrokerCore.open, []

    async def open_and_knock(*arguments, **keywords):
        core = await open_core(*arguments, **keywords)
        with socket.socket() as client:
            accepted.append(client.connect_ex(("127.0.0.1", port)) == 0)
        return core

    monkeypatch.setattr(BrokerCore, "open", open_and_knock)
    with Broker(settings={"listen": address}):
        assert accepted == [False]
        assert advertised(address) == ("127.0.0.1", port)


def test_clients_are_told_the_host_as_it_was_spelled_and_the_port_that_was_given():
    with Broker(settings={"listen": "localhost:0"}) as broker:
        assert advertised(broker.bootstrap_servers) == ("localhost", port_of(broker))


@pytest.mark.parametrize("port", [19092, 0])
def test_clients_are_told_the_advertised_address(port):
    with Broker(settings={"advertise": f"mq.invalid:{port}"}) as broker:
        assert advertised(broker.bootstrap_servers) == ("mq.invalid", port or port_of(broker))


def test_ipv6_is_served():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    with Broker(settings={"listen": "[::1]:0", "http": "[::1]:0"}) as broker:
        assert broker.bootstrap_servers == f"[::1]:{port_of(broker)}"
        assert advertised(f"::1:{port_of(broker)}") == ("::1", port_of(broker))
        assert http_get(f"{broker.http_url}/healthz")[0] == 200


def test_a_wildcard_listener_warns_and_tells_each_client_the_address_it_used():
    if subprocess.run(["env", *OWN_NETWORK, "true"], capture_output=True).returncode != 0:
        pytest.skip("a wildcard bind needs a network namespace of its own")
    code = """if True:
        import siltmq
        from tests.support.probes import metadata
        with siltmq.Broker(settings={"listen": ":9092"}):
            print(metadata("127.0.0.5:9092").brokers[0].host)
    """
    command = [*OWN_NETWORK, sys.executable, "-c", code]
    result = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert result.stdout == "127.0.0.5\n"
    assert "NO LOGIN IS NEEDED: anyone who can reach 0.0.0.0:9092" in result.stderr


def test_a_single_node_warns_that_it_cannot_meet_the_min_insync_replicas_of_a_cluster(caplog):
    with Broker(settings={"min.insync.replicas": 2}):
        assert "acks=all writes will fail" in caplog.text


def test_the_log_says_where_to_connect_and_which_settings_have_no_effect(caplog):
    caplog.set_level(logging.INFO, "siltmq")
    with Broker(settings={"num.io.threads": 8}) as broker:
        where = f"Kafka on {broker.bootstrap_servers}, HTTP on {broker.http_url}"
        assert f"{where}, data in {broker.data_dir}" in caplog.text
    assert "have no effect: num.io.threads" in caplog.text
    assert "WARNING" not in caplog.text
