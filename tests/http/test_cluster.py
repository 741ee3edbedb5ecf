"""On a single node, where a request that passes every check gets 409."""

import json
import subprocess
import sys
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from siltmq import Broker
from tests.support.probes import http_get

CHANGES = "rebalance", "replicate", "throttle", "nodes/1/drain", "nodes/1/undrain"


@pytest.fixture(scope="module")
def broker():
    with Broker() as broker:
        yield broker


def ask(broker, route, headers=None, body=b"{}", method="POST"):
    """A header that is None is left out."""
    headers = {"Content-Type": "application/json"} | (headers or {})
    connection = HTTPConnection(urlsplit(broker.http_url).netloc, timeout=30)
    try:
        given = {name: value for name, value in headers.items() if value is not None}
        connection.request(method, f"/api/v1/cluster/{route}", body, given)
        response = connection.getresponse()
        assert not response.getheader("Access-Control-Allow-Origin")
        return response.status, json.load(response)["detail"]
    finally:
        connection.close()


def test_a_single_node_says_that_it_is_no_cluster(broker):
    bodies = {"replicate": b'{"factor": 1}', "throttle": b'{"bytes_per_s": 1}'}
    for route in CHANGES:
        code, detail = ask(broker, route, body=bodies.get(route))
        assert (code, "single node" in detail) == (409, True)
    assert http_get(f"{broker.http_url}/api/v1/cluster")[0] == 409


@pytest.mark.parametrize("route", CHANGES)
@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"Origin": "https://page.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-origin"}, 403),
        ({"Host": "page.example:9080"}, 403),
        ({"Host": "localhost.page.example"}, 403),
        ({"Host": "127.0.0.1.page.example"}, 403),
        ({"Content-Type": None}, 415),
        ({"Content-Type": "text/plain; application/json"}, 415),
        ({"Content-Type": "application/x-www-form-urlencoded"}, 415),
        ({"Content-Type": "multipart/form-data; boundary=x"}, 415),
    ],
)
def test_nothing_that_a_web_page_could_send_reaches_a_route(broker, route, headers, code):
    assert ask(broker, route, headers)[0] == code


def test_a_page_that_asks_first_gets_no_consent(broker):
    headers = {"Origin": "https://page.example", "Access-Control-Request-Method": "POST"}
    assert ask(broker, "rebalance", headers, None, "OPTIONS")[0] == 403


@pytest.mark.parametrize(
    "headers",
    [{"Host": "LocalHost:1"}, {"Host": "[::1]:1"}, {"Content-Type": "Application/JSON; charset=x"}],
)
def test_an_operators_request_passes(broker, headers):
    assert ask(broker, "rebalance", headers)[0] == 409


def test_a_body_of_large_or_unknown_size_is_not_read(broker):
    assert ask(broker, "throttle", {"Content-Length": str(1 << 40)}, None)[0] == 413
    assert ask(broker, "throttle", {"Transfer-Encoding": "chunked"}, None)[0] == 411


@pytest.mark.parametrize(
    ("route", "body", "start"),
    [
        ("replicate", b"", "body: Field required"),
        ("replicate", b"{", "body: JSON decode error"),
        ("replicate", b"[3]", "body: "),
        ("replicate", b"\xff", ""),
        ("replicate", b"[" * 4000, ""),
        ("replicate", b'{"factor": true}', "factor: "),
        ("replicate", b'{"factor": NaN}', "factor: "),
        ("replicate", b'{"factor": 3, "\\ud800": 1}', ""),
        ("replicate", b'{"factor": 3, "rate": 1}', "rate: "),
        ("throttle", b'{"bytes_per_s": 0}', "bytes_per_s: "),
        ("throttle", b'{"bytes_per_s": 1' + b"0" * 400 + b"}", "bytes_per_s: "),
        ("nodes/one/drain", b"", "node: "),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_bad_input_gets_400_and_one_line(broker, route, body, start):
    code, detail = ask(broker, route, body=body)
    assert (code, detail.startswith(start)) == (400, True), detail


def test_a_single_node_serves_every_route_without_the_clusters_libraries():
    script = """
import sys, siltmq
from tests.support.probes import http_get
with siltmq.Broker() as broker:
    for route in "/healthz", "/metrics", "/openapi.json", "/api/v1/cluster":
        print(http_get(broker.http_url + route)[0])
print(*sys.modules)
"""
    words = subprocess.check_output([sys.executable, "-c", script], text=True, timeout=60).split()
    assert words[:4] == ["200", "200", "200", "409"]
    assert not {"httpx", "msgpack"} & set(words)
