import json

import pytest

from siltmq import Broker
from tests.support.rest import Api

WORKLOAD = "--size 4KB --rate 20000 --retention 3d --replicas 1"


def test_the_command_and_the_api_give_the_same_plan(command, api):
    plan = json.loads(command(f"plan {WORKLOAD} --json").out)
    assert (plan["bytes_per_day"], plan["retained_bytes"]) == (6912000000000, 20736000000000)
    assert 1.5 <= plan["recommended_bytes"] / plan["retained_bytes"] <= 2
    assert plan.pop("inputs")["size"] == "4KB"
    assert api.get("plan?size=4+kb&rate=20,000&retention=3+days&nodes=") == plan
    assert api.ask("GET", "plan?size=4KB&rate=x") == (400, {"detail": "rate: 'x' is not a number"})


def test_a_plan_for_people_has_the_tiers_and_a_nodes_needs(command):
    rows = command(f"plan {WORKLOAD} --cold-after 1d").rows
    assert rows[0] == "4 KB at 20,000 a second is 6.912 TB a day."
    assert {"cold 2 d 1 13.82 TB 14 TB 21.01 TB -", "network in 80.48 MB/s 644 Mbit/s"} < set(rows)
    assert command("plan --rate 1", status=2).err.startswith("siltmq: --size: it is needed")
    assert "--cold-after: " in command(f"plan {WORKLOAD} --cold-after soon", status=2).err


def test_a_running_broker_gives_the_inputs_and_options_count_before_them(command, tmp_path):
    with Broker(settings={"tier.warm.dir": tmp_path / "warm"}) as broker:
        api, line = Api(broker), f"plan --server {broker.http_url} --json"
        assert "has had no messages" in command(line, status=2).err
        api.post("topics", name="orders", settings={"retention.ms": "2d"})
        api.post("topics/orders/messages", messages=[{"value": "x" * 2000}] * 50)
        seen = json.loads(command(line).out)
        changed = command(f"{line} --rate 7 --replicas 3")
    assert seen["size_bytes"] == pytest.approx(2000, abs=3)
    assert seen["messages_per_s"] > 0
    expected = {"retention": "2d", "replicas": "1", "batch": "50", "warm_after": "1d"}
    assert expected.items() < seen["inputs"].items()
    plan = json.loads(changed.out)
    assert (plan["messages_per_s"], plan["nodes"], plan["size_bytes"]) == (7, 3, seen["size_bytes"])
    assert "--retention 2d" in changed.err


def test_it_says_what_the_headroom_multiplies(command):
    assert command("plan --size 100B --rate 100 --retention 1000s").rows[1:4] == [
        "Kept for 16 min 40 s with 1 replica, that is 10 MB of messages.",
        "With headers and indexes they take 31.4 MB on disk.",
        "Provide 47.1 MB: 1.5 times those 31.4 MB.",
    ]
