"""`siltmq group`."""

import json
import sys
from collections.abc import Mapping
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated

from typer import Argument, Option

from siltmq._cli.client.listing import gather, gather_by_id, read_limit, show
from siltmq._cli.client.names import GroupId, group_path
from siltmq._cli.client.options import AsJson, Limit, Search, Target, Yes, command_group, targeted
from siltmq._cli.client.remote import Remote, asking
from siltmq._cli.client.settings import (
    Assignments,
    Removals,
    check_removals,
    print_settings,
    read_changes,
)
from siltmq._cli.commands.completion import group_names, topic_names
from siltmq._cli.status import CommandError
from siltmq._cli.terminal.moments import read_place
from siltmq._cli.terminal.prompts import confirm
from siltmq._cli.terminal.text import printable
from siltmq._figures import counted

group = command_group("See groups and their lag, move or delete them, and resend dead letters.")

_PAGE_ROWS = 1000
OneTopic = Annotated[
    str | None,
    Argument(
        metavar="TOPIC",
        help="By default, all that the group has read.",
        autocompletion=topic_names,
    ),
]
Partitions = Annotated[
    list[int] | None, Option(metavar="N", help="Only this partition. It may repeat.")
]


class NewKind(StrEnum):
    CONSUMER = "consumer"
    SHARE = "share"


class Order(StrEnum):
    NAME = "name"
    LAG = "lag"


@group.command("list")
@targeted
def list_groups(
    search: Search = None,
    *,
    order: Order = Order.NAME,
    limit: Limit = "1000",
    as_json: AsJson = False,
    target: Target,
) -> None:
    """Show groups of every kind, with their lag.

    Example: siltmq group list --order lag --limit 10
    """
    from siltmq._cli.commands.group.view import print_groups

    with asking(target, "groups") as remote:
        reply = gather(remote, "groups", "groups", limit, {"search": search, "order": order})
        show(reply, as_json, print_groups)


@group.command("describe", hidden=True)
@group.command("show")
@targeted
def show_group(
    group_id: GroupId,
    topic: OneTopic = None,
    *,
    partition: Partitions = None,
    as_json: AsJson = False,
    target: Target,
) -> None:
    """Show a group's offset and lag in each partition.

    Example: siltmq group show billing orders
    """
    from siltmq._cli.commands.group.view import print_group

    with asking(target, "a group") as remote:
        reply = remote.get(group_path(group_id), {"topic": topic, "partition": partition or None})
        show({"name": group_id} | reply, as_json, print_group)


@group.command()
@targeted
def members(
    group_id: GroupId, *, limit: Limit = "1000", as_json: AsJson = False, target: Target
) -> None:
    """Show a group's members, with their hosts and partitions.

    Example: siltmq group members billing
    """
    from siltmq._cli.commands.group.view import print_members

    with asking(target, "members") as remote:
        reply = gather(remote, f"{group_path(group_id)}/members", "members", limit)
        show(reply, as_json, print_members)


@group.command()
@targeted
def settings(group_id: GroupId, *, as_json: AsJson = False, target: Target) -> None:
    """Show all of a group's settings.

    Example: siltmq group settings billing
    """

    with asking(target, "settings") as remote:
        show(remote.get(f"{group_path(group_id)}/settings"), as_json, print_settings)


@group.command()
@targeted
def alter(
    group_id: GroupId,
    *,
    assignments: Assignments = None,
    removals: Removals = None,
    as_json: AsJson = False,
    target: Target,
) -> None:
    """Change a group's settings. It need not exist yet.

    Example: siltmq group alter billing --set share.delivery.count.limit=5
    """

    path = f"{group_path(group_id)}/settings"
    if not (changes := read_changes(assignments, removals)):
        raise CommandError("name a change: --set or --unset")
    with asking(target, "settings") as remote:
        if removals:
            check_removals(removals, remote.get(path))
        reply = remote.patch(path, changes)
        told = printable(f"Changed {', '.join(changes)} of {group_id}.")
        print(json.dumps(reply) if as_json else told)


@group.command()
@targeted
def reset(
    group_id: GroupId,
    topic: OneTopic = None,
    *,
    to: Annotated[
        str | None,
        Option("--to", metavar="WHERE", help="start, end, or a time: 15m, yesterday, 14:30, ms."),
    ] = None,
    to_offset: Annotated[int | None, Option(metavar="N", help="Or the nearest there is.")] = None,
    partition: Partitions = None,
    create_as: Annotated[NewKind | None, Option(help="Create the group if need be.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show what would change.")] = False,
    yes: Yes = False,
    as_json: AsJson = False,
    target: Target,
) -> None:
    """Move a group to a time, an offset, the start or the end. Stop its Kafka clients first.

    It asks before it skips messages that the group has not read.

    Example: siltmq group reset billing orders --to '2 hours ago' --dry-run
    """
    from siltmq._cli.commands.group.view import spell_moves

    path = f"{group_path(group_id)}/reset"
    fields = {"topic": topic, "partitions": partition or None, "create_as": create_as}
    wanted = {**fields, **_destination(to, to_offset)}
    with asking(target, "offsets") as remote:
        if not (dry_run or yes or wanted.get("to") == "start"):
            _confirm_skipping(remote, path, wanted, group_id)
        reply = remote.post(path, {**wanted, "dry_run": dry_run})
        print(json.dumps(reply) if as_json else spell_moves(reply["partitions"]), flush=True)
        if as_json:
            return
        if reply["dry_run"]:
            count = reply["members"]
            stop = f" Stop its {counted(count, 'member')} first." if count else ""
            print(f"Nothing was changed: this is a dry run.{stop}", file=sys.stderr)
        else:
            where = counted(len(reply["partitions"]), "partition")
            print(f"Reset {printable(group_id)} in {where}.", file=sys.stderr)


@group.command()
@targeted
def delete(group_id: GroupId, *, yes: Yes = False, as_json: AsJson = False, target: Target) -> None:
    """Delete a group that has no members, with its offsets.

    Example: siltmq group delete billing --yes
    """

    path = group_path(group_id)
    with asking(target, "a group") as remote:
        if not yes:
            remote.get(f"{path}/members", {"limit": 1})  # nobody is asked about a misspelt name
            confirm(f"Delete group {printable(group_id)} with its offsets?", yes)
        reply = remote.delete(path)
        print(json.dumps(reply) if as_json else f"Deleted group {printable(reply['deleted'])}.")


@group.command()
@targeted
def dead_letters(
    group_id: Annotated[
        str | None,
        Argument(
            metavar="GROUP", help="By default, count every group's.", autocompletion=group_names
        ),
    ] = None,
    *,
    limit: Limit = "100",
    as_json: AsJson = False,
    target: Target,
) -> None:
    """Show a work queue's dead letters that have not been resent.

    Example: siltmq group dead-letters billing
    """
    from siltmq._cli.commands.group.view import print_letter_counts, print_letters

    with asking(target, "dead letters") as remote:
        if group_id is None:
            reply = remote.get("dead-letters", {"limit": min(read_limit(limit), _PAGE_ROWS)})
            show(reply, as_json, print_letter_counts)
        else:
            path = f"{group_path(group_id)}/dead-letters"
            show(gather_by_id(remote, path, "messages", limit), as_json, print_letters)


@group.command()
@targeted
def resend(
    group_id: GroupId,
    ids: Annotated[
        list[str] | None, Argument(metavar="ID", help="By default, all its dead letters.")
    ] = None,
    republish: Annotated[
        bool,
        Option("--republish", help="If an original is gone, append a copy that all groups get."),
    ] = False,
    as_json: AsJson = False,
    *,
    target: Target,
) -> None:
    """Give a work queue's dead letters back to it.

    Example: siltmq group resend billing
    """
    from siltmq._cli.commands.group.view import spell_resent

    fields = {"ids": ids or None, "republish": republish}
    with asking(target, "dead letters") as remote:
        reply = remote.post(f"{group_path(group_id)}/dead-letters/resend", fields)
        print(json.dumps(reply) if as_json else spell_resent(reply), flush=True)
        if not reply["is_complete"]:
            raise CommandError("some dead letters could not be resent yet; run this again later")


def _confirm_skipping(
    remote: Remote, path: str, wanted: Mapping[str, object], group_id: str
) -> None:
    planned = remote.post(path, {**wanted, "dry_run": True})
    moves = (each for each in planned["partitions"] if each["old_offset"] is not None)
    skipped = sum(max(0, each["new_offset"] - each["old_offset"]) for each in moves)
    if skipped and not planned["members"]:
        unread = counted(skipped, "message")
        confirm(f"Skip up to {unread} that {printable(group_id)} has not read?", False)


def _destination(to: str | None, to_offset: int | None) -> dict[str, object]:
    if (to is None) == (to_offset is None):
        raise CommandError("give either --to start|end|TIME or --to-offset N")
    if to is None:
        return {"to_offset": to_offset}
    place = read_place("--to", to, "--to-offset", datetime.now(UTC))
    return {"to" if isinstance(place, str) else "to_time": place}
