"""What a browser sends for another site's page, for the broker's own, and for a person."""

import pytest

from siltmq import Broker
from siltmq._config import Settings
from siltmq._errors import StartupError
from tests.support.rest import Api

READ, CHANGE = ("GET", "groups/g/settings", None), ("PATCH", "groups/g/settings", {})
OWN = {"Host": "localhost:1"}


@pytest.fixture(scope="module")
def api():
    with Broker(settings={"http.allowed.hosts": "MQ.example.com, *.brokers.example."}) as broker:
        yield Api(broker)


@pytest.mark.parametrize("asked", [READ, CHANGE, ("GET", "/healthz"), ("GET", "/metrics")])
def test_only_the_brokers_own_names_are_answered(api, asked):
    own = "localhost", "10.1.2.3:80", "[::1]:1", "mq.example.com.:1", "a.b.Brokers.example"
    foreign = "page.example", "mq.example.com.page.example", "xbrokers.example", "example.com"
    statuses = {host: api.exchange(*asked, headers={"Host": host})[0] for host in own + foreign}
    assert statuses == dict.fromkeys(own, 200) | dict.fromkeys(foreign, 403)


@pytest.mark.parametrize("asked", [READ, CHANGE])
@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "http://localhost:1", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Origin": "http://localhost:1"}, 200),
        ({"Origin": "https://localhost:1", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Origin": "https://localhost:1", "Sec-Fetch-Site": "cross-site"}, 403),
        ({"Origin": "http://localhost:2"}, 403),
        ({"Origin": "http://localhost:1.page.example"}, 403),
        ({"Origin": "null", "Sec-Fetch-Site": "same-origin"}, 403),
        ({"Origin": "http://page.example:1", "Host": "page.example:1"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 403),
    ],
)
def test_only_the_brokers_own_pages_may_use_the_api(api, asked, headers, status):
    assert api.exchange(*asked, OWN | headers)[0] == status


def test_a_person_may_type_an_address_or_follow_a_link_to_a_page(api):
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert api.exchange(*READ, {"Sec-Fetch-Site": "none"})[0] == 200
    assert api.exchange(*READ, {"Sec-Fetch-Site": "same-origin"})[0] == 200
    assert api.exchange("GET", "/healthz", headers=link)[0] == 200
    assert api.exchange("GET", "/healthz", headers=link | {"Sec-Fetch-Dest": "iframe"})[0] == 403


@pytest.mark.parametrize("path", ["/healthz", "/nowhere", "topics/none/messages"])
def test_no_reply_may_be_framed_cached_or_taken_for_another_type(api, path):
    headers = api.exchange("GET", path)[1]
    assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]
    assert (headers["Cache-Control"], headers["X-Content-Type-Options"]) == ("no-store", "nosniff")


def test_a_probe_of_http_1_0_needs_no_host(api):
    with api.connect() as client:
        client.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
        assert client.recv(100).startswith(b"HTTP/1.1 200")


@pytest.mark.parametrize("name", ["http://mq", "mq:9080", "*mq.example", "a.*.example"])
def test_a_further_name_that_could_never_match_is_refused(name):
    with pytest.raises(StartupError, match="not a host's name"):
        Settings.from_mapping({"http.allowed.hosts": name})
