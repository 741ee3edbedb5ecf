"""Lays topics out for people."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from siltmq._cli.commands.group.view import print_group_rows
from siltmq._cli.terminal.figures import spell_count, spell_rate, spell_size
from siltmq._cli.terminal.tables import Row, plain_console, print_table
from siltmq._cli.terminal.text import printable
from siltmq._config.gloss import glossed
from siltmq._figures import counted

Fields = Mapping[str, Any]

_NOTABLE_SKEW = 2
_TOPIC_COLUMNS = "TOPIC", "PARTITIONS", "MESSAGES", "SIZE", "MESSAGES/S", "BYTES/S", "VIEW OF"
_PARTITION_COLUMNS = (
    "PARTITION",
    "LEADER",
    "REPLICAS",
    "IN SYNC",
    "START",
    "END",
    "SIZE",
    "MESSAGES/S",
)


def print_topics(reply: Fields) -> None:
    if reply["topics"]:
        print_table(plain_console(), _TOPIC_COLUMNS, map(_topic, reply["topics"]))
    else:
        print("No topics. `siltmq topic create` or a first message makes one.", file=sys.stderr)


def print_topic(reply: Fields) -> None:
    console, summary = plain_console(), reply["summary"]
    console.print(
        f"Topic {printable(reply['name'])} has {counted(summary['messages'], 'message')}"
        f" ({spell_size(summary['size_bytes'])}) in {counted(summary['partitions'], 'partition')},"
        f" and gets {spell_rate(summary['messages_per_s'])} a second."
    )
    skews = {
        f"partition {summary[f'{word}_partition']:d} has {skew:.1f} times the mean {measure}": skew
        for measure, word in (("size", "largest"), ("rate", "busiest"))
        if (skew := summary[f"{measure}_skew"]) and summary["partitions"] > 1
    }
    if skews:
        is_notable = max(skews.values()) >= _NOTABLE_SKEW
        console.print(f"Skew: {'; '.join(skews)}.", style="yellow" if is_notable else None)
    if own := reply["settings"]:
        pairs = (f"{key}={glossed(key, value)}" for key, value in sorted(own.items()))
        console.print(printable(f"Settings: {', '.join(pairs)}"))
    console.print()
    print_table(console, _PARTITION_COLUMNS, map(_partition, reply["partitions"]))
    if reply["groups"]:
        console.print()
        print_group_rows(reply["groups"])
    if reply["has_more_groups"]:
        console.print("These are the groups with the most lag.")


def _topic(topic: Fields) -> Row:
    counts = map(spell_count, (topic["partitions"], topic["messages"]))
    rates = spell_rate(topic["messages_per_s"]), spell_size(topic["bytes_per_s"])
    return (topic["name"], *counts, spell_size(topic["size_bytes"]), *rates, topic["view_of"]), None


def _partition(row: Fields) -> Row:
    nodes = row["leader"], _nodes(row["replicas"]), _nodes(row["in_sync"])
    figures = spell_size(row["size_bytes"]), spell_rate(row["messages_per_s"])
    is_short = len(row["in_sync"]) < len(row["replicas"])
    colour = "red" if row["leader"] is None else "yellow" if is_short else None
    return (row["partition"], *nodes, row["start_offset"], row["end_offset"], *figures), colour


def _nodes(ids: Sequence[int]) -> str | None:
    return ",".join(map(str, ids)) or None
