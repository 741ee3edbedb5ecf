"""`siltmq tenant`."""

import json
from enum import StrEnum
from typing import Annotated, Any

from typer import Argument, Context, Option

from siltmq._cli.client.options import AsJson, Target, Yes, command_group, targeted
from siltmq._cli.client.remote import asking, segment
from siltmq._cli.status import CommandError
from siltmq._cli.terminal.prompts import confirm
from siltmq._cli.terminal.text import printable

tenant = command_group("Create tenants, set their limits and see what they use.")


class Priority(StrEnum):
    HIGH = "high"
    NORMAL = "normal"
    LOW = "low"


def _limit(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel="Limits; `none` lifts one")


Name = Annotated[str, Argument(metavar="TENANT")]
Rank = Annotated[Priority | None, Option(help="Who waits when the broker is saturated.")]
Produce = Annotated[str | None, _limit("RATE", "Such as 10MB/s.")]
Fetch = Annotated[str | None, _limit("RATE", "Such as 30MB/s.")]
Stored = Annotated[str | None, _limit("SIZE", "On all tiers, such as 500GB.")]
Queues = Annotated[str | None, _limit("N", "Partitions of all of its topics.")]
Connections = Annotated[str | None, _limit("N", "Of all protocols.")]
Timers = Annotated[str | None, _limit("N", "Delayed and half messages.")]
Groups = Annotated[str | None, _limit("N", "Of all kinds.")]
Ids = Annotated[str | None, _limit("N", "Of Kafka's producers.")]
Share = Annotated[str | None, _limit("SHARE", "Of each node's cache pool, such as 25%.")]

_FIELDS = {
    "priority": "priority",
    "produce_rate": "produce_bytes_per_s",
    "fetch_rate": "fetch_bytes_per_s",
    "stored_bytes": "max_stored_bytes",
    "queues": "max_queues",
    "connections": "max_connections",
    "timers": "max_pending_timers",
    "groups": "max_groups",
    "transactional_ids": "max_transactional_ids",
    "cache_share": "cache_share",
}
"""What the API calls each option."""


@tenant.command(
    "create",
    help="Create a tenant.\n\n"
    "Example: siltmq tenant create acme --produce-rate 10MB/s --stored-bytes 500GB",
)
@tenant.command(
    "set",
    help="Change the limits that are named, at once, and keep the rest.\n\n"
    "Example: siltmq tenant set acme --priority high --produce-rate none",
)
@targeted
def create_or_set(
    context: Context,
    name: Name,
    *,
    priority: Rank = None,
    produce_rate: Produce = None,
    fetch_rate: Fetch = None,
    stored_bytes: Stored = None,
    queues: Queues = None,
    connections: Connections = None,
    timers: Timers = None,
    groups: Groups = None,
    transactional_ids: Ids = None,
    cache_share: Share = None,
    as_json: AsJson = False,
    target: Target,
) -> None:
    values = [priority, produce_rate, fetch_rate, stored_bytes, queues, connections, timers]
    values += [groups, transactional_ids, cache_share]
    given = zip(_FIELDS.values(), values, strict=True)
    limits = {field: value for field, value in given if value is not None}
    is_new = context.info_name == "create"
    if not (is_new or limits):
        raise CommandError("name a limit to change, such as --produce-rate 10MB/s")
    with asking(target._replace(tenant=None), "a tenant") as remote:
        try:
            if is_new:
                reply = remote.post("tenants", {"name": name, **limits})
            else:
                reply = remote.patch(_path(name), limits)
        except CommandError as error:
            raise _with_option_named(error) from None
        told = f"{'Created' if is_new else 'Changed'} tenant {printable(reply['name'])}."
        print(json.dumps(reply) if as_json else told)


@tenant.command("list")
@targeted
def list_tenants(*, as_json: AsJson = False, target: Target) -> None:
    """Show every tenant, with what it has and may have.

    Example: siltmq tenant list
    """
    from siltmq._cli.commands.tenant.view import print_tenants

    with asking(target, "tenants") as remote:
        reply = remote.get("tenants")
        if as_json:
            print(json.dumps(reply))
        else:
            print_tenants(reply["tenants"])


@tenant.command()
@targeted
def show(
    name: Annotated[str | None, Argument(metavar="TENANT", help="By default, yours.")] = None,
    *,
    as_json: AsJson = False,
    target: Target,
) -> None:
    """Show a tenant's limits and usage.

    Example: siltmq tenant show acme
    """
    from siltmq._cli.commands.tenant.view import print_tenant

    with asking(target, "a tenant") as remote:
        reply = remote.get(_path(remote.get("me")["tenant"] if name is None else name))
        if as_json:
            print(json.dumps(reply))
        else:
            print_tenant(reply)


@tenant.command()
@targeted
def delete(name: Name, *, yes: Yes = False, as_json: AsJson = False, target: Target) -> None:
    """Delete a tenant that has no users or topics, with its rules, quotas and groups.

    Example: siltmq tenant delete acme --yes
    """

    with asking(target._replace(tenant=None), "a tenant") as remote:
        confirm(f"Delete tenant {printable(name)} with its rules, quotas and groups?", yes)
        reply = remote.delete(_path(name))
        print(json.dumps(reply) if as_json else f"Deleted tenant {printable(reply['deleted'])}.")


def _path(name: str) -> str:
    return "tenants/" + segment(name, "a tenant's name")


def _with_option_named(error: CommandError) -> CommandError:
    field, _, why = str(error).partition(": ")
    option = next((each for each, known in _FIELDS.items() if known == field), None)
    return CommandError(f"--{option.replace('_', '-')}: {why}") if option else error
