import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from siltmq import Broker
from siltmq._http import app
from tests.support.probes import http_get, metadata
from tests.support.process import BrokerProcess
from tests.support.rest import Api


def connect(broker):
    url = urlsplit(broker.http_url)
    return socket.create_connection((url.hostname, url.port), timeout=30)


def test_requests_that_arrive_while_the_web_server_loads_are_all_answered(tmp_path):
    with BrokerProcess(tmp_path) as broker, ThreadPoolExecutor(8) as clients:
        replies = clients.map(http_get, [f"{broker.http_url}/healthz"] * 8)
        assert [status for status, _ in replies] == [200] * 8


def test_a_half_sent_request_does_not_keep_the_broker_from_stopping():
    with Broker() as broker:
        client = connect(broker)
        client.sendall(b"GET /healthz HTT")
        assert http_get(f"{broker.http_url}/healthz")[0] == 200
    with client:
        assert client.recv(1) == b""


def test_bytes_that_are_not_http_get_an_error_and_others_are_served(siltmq_broker):
    with connect(siltmq_broker) as client:
        client.sendall(b"\x00\x00\x00\x08garbage\r\n\r\n")
        assert client.recv(100).startswith(b"HTTP/1.1 400")
    assert http_get(f"{siltmq_broker.http_url}/healthz")[0] == 200


def test_a_web_server_that_cannot_start_is_logged_and_kafka_goes_on(monkeypatch, caplog):
    def fail(*arguments):
        raise ImportError("injected")

    monkeypatch.setattr(app, "create_app", fail)
    with Broker() as broker:
        with pytest.raises(OSError, match=r"reset|closed|refused"):
            http_get(f"{broker.http_url}/healthz")
        assert metadata(broker.bootstrap_servers).brokers
    assert "The HTTP server failed" in caplog.text


def test_a_request_that_outlasts_the_stop_gets_no_status_and_leaves_no_traceback(tmp_path):
    head = "POST /api/v1/topics HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    with BrokerProcess(tmp_path) as broker, Api(broker).connect() as connection:
        connection.sendall(f"{head}Content-Length: 9\r\nExpect: 100-continue\r\n\r\n".encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 100")  # so it is being handled
        assert broker.stop() == 0
        assert connection.recv(100) == b""
    assert "Traceback" not in broker.log
