import json
import time

import pytest
from confluent_kafka import Consumer, TopicPartition

from siltmq import Broker
from siltmq._cli.commands.group import _destination
from siltmq._cli.status import CommandError
from tests.support.observation import eventually
from tests.support.rest import Api

HOUR_MS = 3_600_000


@pytest.fixture(scope="module")
def broker():
    """Each partition of `orders` has messages from 3, 2 and 1 hours ago."""
    with Broker(settings={"num.partitions": 2}) as broker:
        now_ms = int(time.time() * 1000)
        messages = [
            {"value": f"{hours}h", "partition": partition, "timestamp": now_ms - hours * HOUR_MS}
            for partition in (0, 1)
            for hours in (3, 2, 1)
        ]
        Api(broker).post("topics/orders/messages", messages=messages)
        yield broker


def test_a_kafka_group_is_replayed_from_a_time_once_its_members_have_stopped(
    broker, siltmq, refusal
):
    settings = {"group.id": "eu/billing", "auto.offset.reset": "earliest"}
    settings["bootstrap.servers"] = broker.bootstrap_servers
    command = "group", "reset", "eu/billing", "--to", "150m", "--server", broker.http_url
    consumer = Consumer(settings)
    consumer.subscribe(["orders"])
    assert len(consumer.consume(6, 60)) == 6
    consumer.commit(asynchronous=False)
    planned = siltmq(*command, "--dry-run")
    assert planned.stdout.splitlines() == [
        "TOPIC   PARTITION  OLD  NEW  CHANGE",
        "orders          0    3    1      -2",
        "orders          1    3    1      -2",
    ]
    assert planned.stderr == "Nothing was changed: this is a dry run. Stop its 1 member first.\n"
    assert "'eu/billing' has 1 member," in refusal(*command)
    consumer.close()

    done = json.loads(siltmq(*command, "orders", "--partition", 1, "--json").stdout)
    moved = {"topic": "orders", "partition": 1, "old_offset": 3, "new_offset": 1}
    assert (done["dry_run"], done["partitions"]) == (False, [moved])
    consumer = Consumer(settings)
    committed = consumer.committed([TopicPartition("orders", n) for n in (0, 1)], 60)
    consumer.close()
    assert [each.offset for each in committed] == [3, 1]


def test_a_work_queue_is_made_at_an_offset_and_its_dead_letters_are_resent(broker, siltmq):
    api, server = Api(broker), ("--server", broker.http_url)
    made = siltmq("group", "reset", "w", "orders", "--to-offset", 2, "--create-as=share", *server)
    assert made.stdout.splitlines()[1].split() == ["orders", "0", "-", "2", "-"]
    assert made.stderr == "Reset w in 2 partitions.\n"
    (message,) = api.post("groups/w/receive", topic="orders")["messages"]
    assert message["value"] == "1h"
    api.post("groups/w/reject", receipts=[message["receipt"]])
    eventually(lambda: api.get("groups/w/dead-letters")["messages"])
    result = siltmq("group", "resend", "w", *server)
    assert (result.returncode, result.stdout) == (0, "Resent 1 dead letter.\n")
    assert api.get("groups/w/dead-letters")["messages"] == []


def test_a_target_is_an_end_a_time_or_an_offset_and_never_guessed():
    assert _destination("Earliest", None) == {"to": "start"}
    assert _destination("2026-03-01T14:30:00Z", None) == {"to_time": 1_772_375_400_000}
    assert _destination(None, 0) == {"to_offset": 0}
    for to, offset, part in [
        (None, None, "give either"),
        ("end", 1, "give either"),
        ("1042", None, "give --to-offset 1042"),
        ("soon", None, "is not a time"),
    ]:
        with pytest.raises(CommandError, match=part):
            _destination(to, offset)


def test_a_group_is_listed_shown_and_deleted_and_its_name_stays_text(command, shared_broker, api):
    name, shown = "g/[red]\x1b[2J", r"g/[red]\x1b[2J"
    api.post("topics", name="g-orders", partitions=3)
    api.post("topics/g-orders/messages", messages=[{"value": "v", "partition": 0}] * 3)
    settings = {"group.id": name, "client.id": "till", "enable.auto.commit": False}
    consumer = Consumer(settings | {"bootstrap.servers": shared_broker.bootstrap_servers})
    consumer.commit(offsets=[TopicPartition("g-orders", 0, 1)], asynchronous=False)
    consumer.subscribe(["g-orders"])
    assert consumer.poll(60).offset() == 1
    assert command("group list g/").rows[1:] == [f"{shown} classic Stable 1 2"]
    assert "g-orders 0 0 1 3 2" in command(f"group show '{name}' g-orders --partition 0").rows
    assert command(f"group members '{name}'").rows[1].endswith(" - g-orders:0-2")
    command(f"group delete '{name}' --yes", status=2)
    consumer.close()

    assert "Skip up to 2 messages" in command(f"group reset '{name}' --to end", status=2).err
    assert "g-orders 0 1 3 +2" in command(f"group reset '{name}' --to end --yes").rows
    assert "Give --yes" in command(f"group delete '{name}'", status=2).err
    assert command(f"group delete '{name}' -y").out == f"Deleted group {shown}.\n"
    assert json.loads(command("group list g/ --json").out)["groups"] == []


def test_a_work_queues_settings_and_dead_letters_are_shown(command, api):
    command("group alter g-work --set share.delivery.count.limit=4")
    assert "share.delivery.count.limit own 4" in command("group settings g-work").rows
    api.post("topics/g-jobs/messages", messages=[{"value": "\x1b" + "x" * 500}] * 2)
    leased = api.post("groups/g-work/receive", topic="g-jobs", max_messages=2)["messages"]
    api.post("groups/g-work/reject", receipts=[each["receipt"] for each in leased], reason="no\n")
    eventually(lambda: len(api.get("groups/g-work/dead-letters")["messages"]) == 2)
    first = command("group dead-letters g-work --limit 1")
    assert first.rows[1].endswith(rf"g-jobs 0-0 1 null '\x1b{'x' * 55}... rejected: no\n")
    assert "Raise --limit" in first.err
    assert len(json.loads(command("group dead-letters g-work --json").out)["messages"]) == 2
    counts = command("group dead-letters").rows
    assert any(row.startswith("g-work share ") and row.endswith(" 2") for row in counts)
