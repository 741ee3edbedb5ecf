"""`siltmq group`."""

import json
import os
import sys
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated, Any
from urllib.parse import quote

from typer import Argument, Option, Typer

from siltmq.cli.moments import read_moment
from siltmq.cli.options import AsJson, Target, targeted
from siltmq.cli.status import CommandError
from siltmq.cli.text import printable

group = Typer(help="Replay a group's messages, or resend its dead letters.")

GroupId = Annotated[str, Argument(metavar="GROUP")]


class NewKind(StrEnum):
    CONSUMER = "consumer"
    SHARE = "share"


@group.command()
@targeted
def reset(
    group_id: GroupId,
    topic: Annotated[
        str | None, Argument(metavar="[TOPIC]", help="By default, all that the group has read.")
    ] = None,
    to: Annotated[
        str | None,
        Option("--to", metavar="WHERE", help="start, end, or a time: 15m, yesterday, 14:30, ms."),
    ] = None,
    to_offset: Annotated[int | None, Option(metavar="N", help="Or the nearest there is.")] = None,
    partition: Annotated[
        list[int] | None, Option(metavar="N", help="Only this partition. It may repeat.")
    ] = None,
    create_as: Annotated[NewKind | None, Option(help="Create the group if need be.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show what would change.")] = False,
    as_json: AsJson = False,
    *,
    target: Target,
) -> None:
    """Move a group to a time, an offset, the start or the end. Stop its Kafka clients first.

    Example: siltmq group reset billing orders --to '2 hours ago' --dry-run
    """
    from siltmq.cli.remote import Remote

    fields = {"topic": topic, "partitions": partition or None, "create_as": create_as}
    remote = Remote(target)
    reply = remote.post(
        f"{_path(group_id)}/reset", {**fields, **_destination(to, to_offset), "dry_run": dry_run}
    )
    try:
        print(json.dumps(reply) if as_json else _table(reply["partitions"]), flush=True)
        if reply["dry_run"] and not as_json:
            stop = f" Stop its {reply['members']:d} member(s) first." if reply["members"] else ""
            print(f"Nothing was changed: this is a dry run.{stop}", file=sys.stderr)
    except (KeyError, TypeError, ValueError):
        raise remote.stranger("its reply is not a list of offsets") from None


@group.command()
@targeted
def resend(
    group_id: GroupId,
    ids: Annotated[
        list[str] | None, Argument(metavar="[ID]...", help="By default, all its dead letters.")
    ] = None,
    republish: Annotated[
        bool,
        Option("--republish", help="If an original is gone, append a copy that all groups get."),
    ] = False,
    as_json: AsJson = False,
    *,
    target: Target,
) -> None:
    """Give a work queue's dead letters back to it."""
    from siltmq.cli.remote import Remote

    remote = Remote(target)
    fields = {"ids": ids or None, "republish": republish}
    reply = remote.post(f"{_path(group_id)}/dead-letters/resend", fields)
    try:
        print(json.dumps(reply) if as_json else _summary(reply), flush=True)
        if not reply["is_complete"]:
            raise CommandError("some dead letters could not be resent yet; run this again later")
    except (KeyError, TypeError, ValueError):
        raise remote.stranger("its reply is not a count of dead letters") from None


def _summary(reply: dict[str, Any]) -> str:
    lines = [f"Resent {reply['resent']:,d} dead letter(s)."]
    if count := reply["republished"]:
        lines.append(f"Appended {count:,d} to their topics again, for every group.")
    if count := reply["missing"]:
        lines.append(f"Left {count:,d} whose originals are gone; --republish appends copies.")
    return "\n".join(lines)


def _path(group_id: str) -> str:
    if not group_id:
        raise CommandError("the group's id is empty")
    return f"groups/{quote(os.fsencode(group_id), safe='')}"


def _destination(to: str | None, to_offset: int | None) -> dict[str, object]:
    if (to is None) == (to_offset is None):
        raise CommandError("give either --to start|end|TIME or --to-offset N")
    if to is None:
        return {"to_offset": to_offset}
    ends = {"start": "start", "earliest": "start", "end": "end", "latest": "end"}
    if end := ends.get(to.strip().lower()):
        return {"to": end}
    # As a time it would be in January 1970, and replay everything.
    if to.strip().isdigit() and len(to.strip()) < len("1000000000"):
        raise CommandError(f"--to takes a time; for an offset, give --to-offset {to.strip()}")
    try:
        return {"to_time": max(0, read_moment(to, datetime.now(UTC)))}
    except ValueError as error:
        raise CommandError(f"--to: {error}, nor start or end") from None


def _table(moves: list[dict[str, Any]]) -> str:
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
