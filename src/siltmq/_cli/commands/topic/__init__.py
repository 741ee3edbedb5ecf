"""`siltmq topic`."""

import json
from enum import StrEnum
from http import HTTPStatus
from typing import Annotated, Any

from typer import Argument, Option

from siltmq._cli.client.listing import gather, show
from siltmq._cli.client.names import TopicName, topic_path
from siltmq._cli.client.options import AsJson, Limit, Search, Target, Yes, command_group, targeted
from siltmq._cli.client.remote import RefusalError, Remote, asking
from siltmq._cli.client.settings import (
    Assignments,
    Removals,
    check_removals,
    print_settings,
    read_changes,
)
from siltmq._cli.status import CommandError
from siltmq._cli.terminal.figures import read_count, spell_size
from siltmq._cli.terminal.prompts import confirm
from siltmq._cli.terminal.text import printable
from siltmq._figures import counted

topic = command_group("List, show, create, alter and delete topics.")


class TopicOrder(StrEnum):
    NAME = "name"
    BUSIEST = "busiest"
    LARGEST = "largest"


class PartitionOrder(StrEnum):
    INDEX = "index"
    BUSIEST = "busiest"
    LARGEST = "largest"


@topic.command("list")
@targeted
def list_topics(
    search: Search = None,
    *,
    order: TopicOrder = TopicOrder.NAME,
    limit: Limit = "1000",
    as_json: AsJson = False,
    target: Target,
) -> None:
    """Show topics, with their sizes and rates.

    Example: siltmq topic list --order busiest --limit 10
    """
    from siltmq._cli.commands.topic.view import print_topics

    with asking(target, "topics") as remote:
        reply = gather(remote, "topics", "topics", limit, {"search": search, "order": order})
        show(reply, as_json, print_topics)


@topic.command("describe", hidden=True)
@topic.command("show")
@targeted
def show_topic(
    name: TopicName,
    *,
    order: PartitionOrder = PartitionOrder.INDEX,
    limit: Limit = "50",
    as_json: AsJson = False,
    target: Target,
) -> None:
    """Show a topic's partitions and their skew, its own settings, and the groups that read it.

    Example: siltmq topic show orders --order largest
    """
    from siltmq._cli.commands.topic.view import print_topic

    path = topic_path(name)
    with asking(target, "a topic") as remote:
        reply = gather(remote, f"{path}/partitions", "partitions", limit, {"order": order})
        groups = gather(remote, f"{path}/groups", "groups", limit, {"order": "lag"})
        more = {
            "settings": _if_allowed(remote, path).get("settings"),
            "groups": groups["groups"],
            "has_more_groups": bool(groups["next"]),
            "is_complete": reply["is_complete"] and groups["is_complete"],
        }
        show({"name": name} | reply | more, as_json, print_topic)


@topic.command()
@targeted
def settings(name: TopicName, *, as_json: AsJson = False, target: Target) -> None:
    """Show all of a topic's settings.

    Example: siltmq topic settings orders
    """

    with asking(target, "a topic") as remote:
        show(remote.get(topic_path(name)), as_json, print_settings)


@topic.command()
@targeted
def create(
    name: Annotated[str, Argument(metavar="TOPIC")],
    *,
    partitions: Annotated[str | None, Option(metavar="N", help="Else num.partitions.")] = None,
    replicas: Annotated[
        str | None,
        Option(
            "--replicas", "--replication-factor", metavar="N", help="Else the broker's default."
        ),
    ] = None,
    assignments: Assignments = None,
    if_not_exists: Annotated[
        bool, Option("--if-not-exists", help="Leave one of that name as it is, and succeed.")
    ] = False,
    as_json: AsJson = False,
    target: Target,
) -> None:
    """Create a topic, or with view.source a view.

    Example: siltmq topic create orders --partitions 6 --set retention.ms=3d

    Example: siltmq topic create paid --set view.source=orders --set view.filter=paid
    """

    path = topic_path(name)
    fields = {
        "name": name,
        "partitions": None if partitions is None else read_count("--partitions", partitions),
        "replication_factor": None if replicas is None else read_count("--replicas", replicas),
        "settings": read_changes(assignments),
    }
    with asking(target, "a topic") as remote:
        try:
            reply, verb = remote.post("topics", fields), "Created topic {} with"
        except RefusalError as refusal:
            if not (if_not_exists and refusal.http_status == HTTPStatus.CONFLICT):
                raise
            try:
                reply, verb = remote.get(path), "Topic {} exists, with"
            except RefusalError:
                raise refusal from None  # the conflict was another, such as a tenant's limit
        told = f"{verb.format(printable(name))} {counted(reply['partitions'], 'partition')}."
        print(json.dumps(reply) if as_json else told)


@topic.command()
@targeted
def alter(
    name: TopicName,
    *,
    partitions: Annotated[str | None, Option(metavar="N", help="Grow to so many in all.")] = None,
    assignments: Assignments = None,
    removals: Removals = None,
    yes: Yes = False,
    as_json: AsJson = False,
    target: Target,
) -> None:
    """Change a topic's settings, or add partitions. It asks before a change that removes messages.

    Example: siltmq topic alter orders --set retention.ms=30d --unset max.message.bytes

    Example: siltmq topic alter orders --partitions 12
    """
    from siltmq._cli.commands.topic.losses import losing_changes

    path, changes = topic_path(name), read_changes(assignments, removals)
    count = None if partitions is None else read_count("--partitions", partitions)
    if not (changes or count):
        raise CommandError("name a change: --set, --unset or --partitions")
    with asking(target, "a topic") as remote:
        reply = _if_allowed(remote, path)
        if reply:
            check_removals(removals, reply)
        if count and count < reply.get("partitions", 0):
            raise CommandError(f"--partitions: it has {reply['partitions']:,d}, and can only grow")
        if losing := losing_changes(reply, changes):
            what = " and ".join(losing)
            confirm(printable(f"Changing {what} may remove messages of {name}. Go on?"), yes)
        told = []
        if changes:
            reply = remote.patch(f"{path}/settings", changes)
            told.append(f"Changed {', '.join(changes)} of {name}.")
        if count and count == reply.get("partitions"):
            told.append(f"{name} has {counted(count, 'partition')} already.")
        elif count:
            try:
                reply |= remote.post(f"{path}/partitions", {"count": count})
            except CommandError as error:
                note = "; the settings were changed" if changes else ""
                raise CommandError(f"{error}{note}", error.status) from None
            told.append(f"{name} has {count:,d} partitions now, so keys may go to other ones.")
        print(json.dumps(reply) if as_json else "\n".join(map(printable, told)))


@topic.command()
@targeted
def delete(name: TopicName, *, yes: Yes = False, as_json: AsJson = False, target: Target) -> None:
    """Delete a topic with its messages, or a view.

    Example: siltmq topic delete orders --yes
    """

    path = topic_path(name)
    with asking(target, "a topic") as remote:
        if not yes:
            confirm(printable(_question(remote, name)), yes)
        reply = remote.delete(path)
        print(json.dumps(reply) if as_json else f"Deleted topic {printable(reply['deleted'])}.")


def _question(remote: Remote, name: str) -> str:
    if source := _if_allowed(remote, topic_path(name)).get("settings", {}).get("view.source"):
        return f"Delete the view {name}? The messages stay in {source}."
    page = remote.get(f"{topic_path(name)}/partitions", {"limit": 1})
    count, size_bytes = page["summary"]["messages"], page["summary"]["size_bytes"]
    held = f"{counted(count, 'message')} ({spell_size(size_bytes)})"
    return f"Delete topic {name} with {'its' if page['is_complete'] else 'more than'} {held}?"


def _if_allowed(remote: Remote, path: str) -> dict[str, Any]:
    """A topic's description, which needs a right of its own."""

    try:
        return remote.get(path)
    except RefusalError as refusal:
        if refusal.http_status != HTTPStatus.FORBIDDEN:
            raise
        return {}
