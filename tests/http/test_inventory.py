"""The routes that list and browse, on a real broker with real consumers."""

import re
import subprocess
from pathlib import Path

import pytest
from confluent_kafka import Consumer

from tests.http.locked import until
from tests.support import programs
from tests.support.probes import http_get


def test_a_topic_is_listed_grown_and_browsed(api):
    sent = [{"value": value, "key": "k", "partition": 2} for value in ("é", {"base64": "/wA="})]
    api.post("topics/widened/messages", messages=sent)
    assert api.post("topics/widened/partitions", count=4) == {"name": "widened", "partitions": 4}

    (topic,) = api.get("topics?search=WIDENED&order=busiest")["topics"]
    partitions = api.get("topics/widened/partitions?order=largest&limit=1")
    read = api.get("topics/widened/partitions/2/messages?time=2020-01-01T00:00:00Z")

    assert (topic["partitions"], topic["messages"], topic["view_of"]) == (4, 2, None)
    assert (partitions["partitions"][0]["partition"], partitions["next"]) == (2, "1")
    assert partitions["summary"]["size_skew"] == 4
    assert read["messages"] == api.get("topics/widened/messages?key=k")["messages"][::-1]
    assert (read["start_offset"], read["next_offset"], read["end_offset"]) == (0, 2, 2)


def test_a_poll_waits_for_a_message_in_any_of_thousands_of_partitions(api, server):
    api.post("topics", name="followed", partitions=3000)
    idle = api.post("topics/followed/read", default="end", wait=20)
    assert (idle["messages"], len(idle["positions"]), idle["is_complete"]) == ([], 3000, True)

    poll = api.begin("POST", "topics/followed/read", {"positions": idle["positions"], "wait": "1m"})
    http_get(f"{server.http_url}/healthz")
    api.post("topics/followed/messages", value="at last", partition=2999)
    status, found = api.finish(poll)

    assert (status, [each["value"] for each in found["messages"]]) == (200, ["at last"])
    assert found["positions"] == found["end_offsets"] == idle["positions"] | {"2999": 1}


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_a_member_shows_with_its_partitions_and_its_group_goes_after_it(api, server, protocol):
    name = f"members-{protocol}"
    api.post(f"topics/{name}/messages", value="v", partition=1)
    settings = {"group.id": f"eu/{name}", "group.protocol": protocol, "client.id": "till"}
    settings |= {"bootstrap.servers": server.bootstrap_servers, "auto.offset.reset": "earliest"}
    group, consumer = f"groups/eu%2F{name}", Consumer(settings)
    try:
        consumer.subscribe([name])
        until(lambda: consumer.poll(0.05))
        consumer.commit(asynchronous=False)
        api.post(f"topics/{name}/messages", value="unread", partition=1)

        (member,) = api.get(f"{group}/members")["members"]
        assert (member["client_id"], member["host"]) == ("till", "127.0.0.1")
        assert member["assignment"] == [
            {"topic": name, "partitions": [0, 1, 2], "partition_count": 3}
        ]
        row = {"name": f"eu/{name}", "type": protocol, "state": "Stable", "members": 1, "lag": 1}
        assert api.get(f"topics/{name}/groups")["groups"] == [row]
        assert api.ask("DELETE", group)[0] == 409
    finally:
        consumer.close()
    until(lambda: not api.get(f"{group}/members")["members"])
    assert api.ask("DELETE", group) == (200, {"deleted": f"eu/{name}"})
    assert api.get(f"groups?search={name}")["groups"] == []


def test_every_line_of_the_page_works(server):
    page = (Path(__file__).parents[2] / "docs" / "inventory.md").read_text()
    (lines,) = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
    script = f"""
        set -e
        curl() {{ {programs.require(programs.curl)} -q --noproxy '*' -sS --fail-with-body "$@"; }}
        {lines.replace("http://127.0.0.1:9080", server.http_url)}
    """
    result = subprocess.run(["bash", "-c", script], capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stdout + result.stderr
    assert '"value": "/teapots"' in result.stdout


READ, MESSAGES = "topics/picky/read", "topics/picky/partitions/0/messages"
MISTAKES = [
    ("topics?order=hottest", None, 400, "order: "),
    ("topics?limit=0", None, 400, "limit: "),
    ("topics?order=busiest&after=orders", None, 400, "after must be"),
    ("topics?order=largest&after=2000", None, 400, "after must be"),
    ("topics/absent/partitions", None, 404, "does not exist"),
    ("topics/absent/groups", None, 404, "does not exist"),
    ("topics/picky/partitions?after=-1", None, 400, "after must be"),
    ("topics/picky/partitions", {"count": 3}, 400, "partitions"),
    ("topics/picky/partitions", {"count": "many"}, 400, "count: "),
    ("topics/picky/partitions/3/messages", None, 400, "0 to 2"),
    (f"{MESSAGES}?offset=1&time=1", None, 400, "not both"),
    (f"{MESSAGES}?time=noon", None, 400, "time: "),
    (f"{MESSAGES}?offset={2**63}", None, 400, "offset: "),
    (f"{MESSAGES}?filter=a%20%3D", None, 400, "filter: "),
    (READ, {"positions": {"first": 0}}, 400, "number of a partition"),
    (READ, {"positions": {"0": -1}}, 400, "positions"),
    (READ, {"positions": {"3": 0}}, 400, "0 to 2"),
    (READ, {"default": "middle"}, 400, "start, end"),
    (READ, {"default": True}, 400, "start, end"),
    (READ, {"wait": 60_001}, 400, "wait: "),
    ("groups/absent/members", None, 404, "does not exist"),
    ("storage?node=9", None, 404, "no node 9"),
    ("storage/nodes/1/shards/999", None, 404, "no shard 999"),
]


def test_a_mistake_gets_one_line_that_names_it(api):
    api.post("topics", name="picky")
    for path, body, status, words in MISTAKES:
        told, reply = api.ask("GET" if body is None else "POST", path, body)
        assert (told, words in reply["detail"]) == (status, True), (path, body, reply)
    for odd in ("%00", "%ff", "%F0%9F%98%80", "%ED%A0%80", "@acme:"):
        for path in "topics?after=", "topics?search=", "groups?after=", "groups?search=":
            assert api.get(path + odd)["is_complete"]
