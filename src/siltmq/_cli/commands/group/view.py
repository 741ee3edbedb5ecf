"""Lays groups, their members and their dead letters out for people."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from siltmq._cli.terminal.figures import spell_count, spell_ranges
from siltmq._cli.terminal.messages import spell_field
from siltmq._cli.terminal.moments import spell_moment
from siltmq._cli.terminal.tables import Row, plain_console, print_table
from siltmq._cli.terminal.text import printable
from siltmq._figures import counted

Fields = Mapping[str, Any]

_MAX_SHOWN_CHARACTERS = 60


def print_groups(reply: Fields) -> None:
    if reply["groups"]:
        print_group_rows(reply["groups"])
    else:
        print("No groups.", file=sys.stderr)


def print_group_rows(groups: Sequence[Fields]) -> None:
    rows = (
        (
            (each["name"], each["type"], each["state"], each["members"], spell_count(each["lag"])),
            None,
        )
        for each in groups
    )
    print_table(plain_console(), ("GROUP", "TYPE", "STATE", "MEMBERS", "LAG"), rows)


def print_group(reply: Fields) -> None:
    console, partitions = plain_console(), reply["partitions"]
    lag = sum(each["lag"] or 0 for each in partitions)
    head = f"Group {reply['name']} ({reply['type']}, {reply['state']})"
    console.print(
        printable(f"{head} has {counted(reply['members'], 'member')} and a lag of {lag:,d}.")
    )
    fields = ["topic", "partition", "start_offset", "offset", "end_offset", "lag"]
    fields += ["leased", "waiting"] if reply["type"] == "share" else []
    if partitions:
        console.print()
        titles = [field.removesuffix("_offset").upper() for field in fields]
        print_table(console, titles, (([each[k] for k in fields], None) for each in partitions))


def print_members(reply: Fields) -> None:
    if reply["members"]:
        titles = "MEMBER", "CLIENT", "HOST", "INSTANCE", "PARTITIONS"
        print_table(plain_console(), titles, map(_member, reply["members"]))
    else:
        print("No members. Clients that receive over HTTP don't count.", file=sys.stderr)


def print_letters(reply: Fields) -> None:
    if reply["messages"]:
        titles = "ID", "SINCE", "TOPIC", "MESSAGE", "TRIES", "KEY", "VALUE", "REASON"
        print_table(plain_console(), titles, map(_letter, reply["messages"]))
    else:
        print("No dead letters.", file=sys.stderr)


def print_letter_counts(reply: Fields) -> None:
    rows: list[Row] = [
        ((each["group"], each["type"], each["topic"], spell_count(each["count"])), None)
        for each in reply["groups"]
    ]
    if rows:
        print_table(plain_console(), ("GROUP", "TYPE", "TOPIC", "DEAD LETTERS"), rows)
    else:
        print("No dead letters.", file=sys.stderr)


def spell_moves(moves: Sequence[Fields]) -> str:
    rows = [("TOPIC", "PARTITION", "OLD", "NEW", "CHANGE")]
    for move in moves:
        old, new = move["old_offset"], move["new_offset"]
        before, change = ("-", "-") if old is None else (f"{old:d}", f"{new - old:+d}")
        rows.append(
            (printable(move["topic"]), f"{move['partition']:d}", before, f"{new:d}", change)
        )
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join([topic.ljust(first), *map(str.rjust, numbers, others)])
        for topic, *numbers in rows
    )


def spell_resent(reply: Fields) -> str:
    lines = [f"Resent {counted(reply['resent'], 'dead letter')}."]
    if count := reply["republished"]:
        lines.append(f"Appended {count:,d} to their topics again, for every group.")
    if count := reply["missing"]:
        lines.append(f"Left {count:,d} whose originals are gone; --republish appends copies.")
    return "\n".join(lines)


def _member(member: Fields) -> Row:
    held = []
    for each in member["assignment"]:
        unlisted = each["partition_count"] - len(each["partitions"])
        ranges = [*spell_ranges(sorted(each["partitions"])), *[f"+{unlisted:,d}"] * bool(unlisted)]
        held.append(f"{each['topic']}:{','.join(ranges)}" if ranges else each["topic"])
    names = (member[field] or None for field in ("id", "client_id", "host", "instance_id"))
    return (*names, " ".join(held) or None), None


def _letter(letter: Fields) -> Row:
    place = letter["topic"], f"{letter['partition']:d}-{letter['offset']:d}"
    content = (_shortened(spell_field(letter[field])) for field in ("key", "value"))
    since = spell_moment(letter["timestamp"])
    return (letter["id"], since, *place, letter["deliveries"], *content, letter["reason"]), None


def _shortened(text: str) -> str:
    return text if len(text) <= _MAX_SHOWN_CHARACTERS else f"{text[:_MAX_SHOWN_CHARACTERS]}..."
