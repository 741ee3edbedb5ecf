import json

import pytest

from siltmq._cli.client import listing
from siltmq._cli.commands.topic.losses import losing_changes


def test_a_topic_is_created_shown_altered_and_deleted(command, api):
    made = command("topic create t-life --partitions 4 --set retention.ms=3d").out
    assert made == "Created topic t-life with 4 partitions.\n"
    assert "exists" in command("topic create t-life", status=2).err
    assert "exists, with 4 partitions" in command("topic create t-life --if-not-exists").out
    api.post("topics/t-life/messages", messages=[{"value": "v", "partition": 2}] * 3)
    command("group reset t-reader t-life --to start --create-as share")
    rows = command("topic show t-life --order largest").rows
    assert rows[0].startswith("Topic t-life has 3 messages")
    assert rows[1].startswith("Skew: partition 2 has 4.0 times the mean size")
    assert rows[5].startswith("2 1 1 1 0 3 ")
    assert {"Settings: retention.ms=259200000 (3d)", "t-reader share Empty 0 3"} < set(rows)

    assert "can only grow" in command("topic alter t-life --partitions 2", status=2).err
    assert "mean retention.ms?" in command("topic alter t-life --unset retention.m", status=2).err
    assert "Give --yes" in command("topic alter t-life --set retention.ms=1h", status=2).err
    command("topic alter t-life --partitions 6 --set retention.ms=4d")
    assert json.loads(command("topic show t-life --json").out)["summary"]["partitions"] == 6
    assert "retention.ms own 345600000 (4d)" in command("topic settings t-life").rows
    command("topic alter t-life --unset retention.ms --yes")
    assert "retention.ms default 604800000 (7d)" in command("topic settings t-life").rows

    assert "with its 3 messages" in command("topic delete t-life", b"y\n", status=2).err
    assert "nothing was" in command("topic delete t-life", b"\n", status=2, is_terminal=True).err
    assert command("topic delete t-life", b"y\n", is_terminal=True).out == "Deleted topic t-life.\n"
    assert "does not exist" in command("topic delete t-life", status=2).err


def test_a_list_is_searched_gathered_from_pages_and_says_when_it_is_cut(command, api, monkeypatch):
    monkeypatch.setattr(listing, "_PAGE_ROWS", 2)
    names = [f"t-list-{n}" for n in range(5)]
    for name in names:
        api.post("topics", name=name)
    api.post("topics/t-list-3/messages", value="v")
    reply = json.loads(command("topic list T-LIST --json --limit all").out)
    assert [each["name"] for each in reply["topics"]] == names
    cut = command("topic list t-list --limit 3")
    assert [row.split()[0] for row in cut.rows] == ["TOPIC", *names[:3]]
    assert "Raise --limit" in cut.err
    assert command("topic list t-list --order largest").rows[1].startswith("t-list-3 1 1 ")


@pytest.mark.parametrize(
    ("key", "old", "new", "is_losing"),
    [
        ("retention.ms", "86400000", "23h", True),
        ("retention.ms", "86400000", "-1", False),
        ("retention.ms", "86400000", None, True),
        ("retention.bytes", "-1", "1TB", True),
        ("cleanup.policy", "compact", "Compact,Delete", True),
        ("cleanup.policy", "compact,delete", "compact", False),
        ("retention.consumed", "keep", "ignore", True),
        ("retention.consumed", "delete", "ignore", False),
        ("max.message.bytes", "1000", "10", False),
    ],
)
def test_only_a_change_that_may_remove_messages_is_asked_about(key, old, new, is_losing):
    described = {"settings": {key: old}, "defaults": {}}
    assert losing_changes(described, {key: new}) == [key] * is_losing
