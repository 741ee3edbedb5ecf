"""Runs docs/http.md and docs/shop.py, on a single node and on a node that leads nothing."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import programs
from tests.support.probes import http_get
from tests.support.process import SILTMQ, BrokerProcess, clean_environment
from tests.support.real_cluster import STEADY, RealCluster
from tests.support.rest import Api

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "http.md").read_text()
SHOP_SAYS = """\
order-1: placed
order-2: placed
order-3: placed
order-1: paid
order-2: payment failed, try 1
order-2: payment failed, try 2
order-2: payment failed, try 3
order-2: dead letter: no tries are left; released: card expired
order-2: cancelled
order-3: cancelled
order-2: a large order was lost
"""


@pytest.fixture(scope="module", params=["single", "bystander"])
def node(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("docs")
    if request.param == "single":
        with BrokerProcess(directory) as broker:
            yield broker
        assert "Traceback" not in broker.log
        return
    with RealCluster(directory, 1, STEADY | {"default.replication.factor": 1}) as cluster:
        api = Api(node := cluster.nodes[cluster.add()])
        api.post("cluster/nodes/2/drain")

        def leaders():
            return {shard["leader"] for shard in api.get("cluster")["shards"]}

        cluster.wait_for(lambda: leaders() == {1})
        yield node
        assert leaders() == {1}


def test_every_line_of_the_page_works_and_prints_what_it_shows(node):
    curl, _ = programs.require(programs.curl), programs.require(programs.jq)
    lines = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL))
    script = f"""
        set -e -o pipefail
        curl() {{ {curl} -q --noproxy '*' -sS --fail-with-body -w '\\n' "$@"; }}
        siltmq() {{ {shlex.join(SILTMQ)} "$@" --server {node.http_url}; }}
        {lines.replace("http://127.0.0.1:9080", node.http_url)}
    """
    options = {"capture_output": True, "text": True, "timeout": 120, "env": clean_environment()}
    result = subprocess.run(["bash", "-c", script], **options)
    assert result.returncode == 0, result.stdout + result.stderr
    shown = re.findall(r"^# (.*)", lines, re.MULTILINE)
    assert shown
    assert set(shown) <= set(result.stdout.splitlines())
    replayed = Api(node).post("groups/billing/receive", topic="orders", max_messages=9, wait="30s")
    assert [each["key"] for each in replayed["messages"]] == ["order-1", "order-2", "order-3"]


def test_the_shop_cancels_retries_and_filters(node):
    command = [sys.executable, DOCS / "shop.py", node.bootstrap_servers, node.http_url]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stdout) == (0, SHOP_SAYS), result.stderr
    cancelled, placed = Api(node).get("topics/sales/messages?key=order-3")["messages"]
    assert cancelled["timestamp"] >= placed["timestamp"] + 2000


def test_every_route_is_on_some_page_and_describes_itself(server):
    pages = "".join(page.read_text() for page in DOCS.glob("*.md"))
    for path, methods in json.loads(http_get(f"{server.http_url}/openapi.json")[1])[
        "paths"
    ].items():
        tail = path.removeprefix("/api/v1").removeprefix("/cluster")
        assert re.search(re.sub(r"\{\w+\}", r"[^/\\s]+", tail), pages), path
        assert all(method["description"] for method in methods.values()), path
