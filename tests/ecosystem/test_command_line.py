"""The command line on a cluster: its manual from top to bottom, and a node that dies under it."""

import json
import re
import shlex
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from tests.support.process import SILTMQ, clean_environment
from tests.support.real_cluster import RealCluster
from tests.support.rest import Api

pytestmark = [pytest.mark.long, pytest.mark.timeout(600)]
DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with RealCluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


def start(node, script, directory):
    prelude = f'set -e -o pipefail; siltmq() {{ timeout 200 {shlex.join(SILTMQ)} "$@"; }}\n'
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    variables = clean_environment(SILTMQ_SERVER=node.http_url)
    command = ["bash", "-c", prelude + script]
    return subprocess.Popen(command, cwd=directory, env=variables, text=True, **pipes)


def run(node, script, directory):
    process = start(node, script, directory)
    out, error = process.communicate("", 500)
    assert process.returncode == 0, out + error
    return out


def test_every_line_of_the_manual_works(cluster, tmp_path):
    (tmp_path / "cat.jpg").write_bytes(b"\xff\xd8\xff\n")
    pages = (DOCS / "cli.md").read_text() + (DOCS / "planning.md").read_text()
    out = run(cluster.nodes[2], "".join(re.findall(r"```sh\n(.*?)```", pages, re.DOTALL)), tmp_path)
    assert {"order-1:2 teapots", "Sent 2 messages to orders-copy."} < set(out.splitlines())
    shown = re.search(r"```\n\n(    4 KB.*?)\n\n##", pages, re.DOTALL)[1]
    assert re.sub(r"(?m)^    ", "", shown) in out
    assert "Kept for 30 d with 3 replicas" in out


def test_produce_accounts_for_every_line_while_a_node_dies(cluster, tmp_path):
    node, count = cluster.nodes[1], 20_000
    run(node, "siltmq topic create ledger --partitions 12 --replicas 3", tmp_path)
    (tmp_path / "lines").write_text("".join(f"{n}:{n}\n" for n in range(1, count + 1)))
    producer = start(node, "siltmq produce ledger lines --key-separator : --json", tmp_path)
    cluster.wait_for(lambda: Api(node).get("topics/ledger/partitions")["summary"]["messages"])
    cluster.kill(3)
    out, error = producer.communicate("", 300)
    report = json.loads(out)
    print(error, report["sent"])
    found = Counter(map(int, run(node, "siltmq consume ledger --to-end", tmp_path).split()))
    cluster.start(3)

    stored = {*range(1, report.get("next_line", count + 1)), *report.get("later_lines_stored", ())}
    assert (producer.returncode == 0) == (len(stored) == count)
    assert report["sent"] == len(stored)
    assert stored <= found.keys() <= stored | set(report.get("lines_in_doubt", ()))
    assert set(found.values()) == {1}
