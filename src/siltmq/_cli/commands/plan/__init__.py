"""`siltmq plan`."""

import json
import sys
from dataclasses import asdict
from typing import Annotated, Any

from typer import Context, Option

from siltmq import _planning as planning
from siltmq._cli.client.options import AsJson, Target, targeted
from siltmq._cli.client.remote import asking
from siltmq._cli.status import CommandError
from siltmq._cli.terminal.text import printable


def _input(name: str, metavar: str, default: str | bool = False) -> Any:
    return Option(metavar=metavar, help=planning.FIELDS[name].description, show_default=default)


@targeted
def plan(
    context: Context,
    *,
    size: Annotated[str | None, _input("size", "SIZE")] = None,
    rate: Annotated[str | None, _input("rate", "N")] = None,
    retention: Annotated[str | None, _input("retention", "TIME", "7d")] = None,
    replicas: Annotated[str | None, _input("replicas", "N", "1")] = None,
    nodes: Annotated[str | None, _input("nodes", "N")] = None,
    compression: Annotated[str | None, _input("compression", "RATIO", "1")] = None,
    consumers: Annotated[str | None, _input("consumers", "N", "1")] = None,
    consumer_rate: Annotated[str | None, _input("consumer_rate", "N")] = None,
    warm_after: Annotated[str | None, _input("warm_after", "TIME")] = None,
    cold_after: Annotated[str | None, _input("cold_after", "TIME")] = None,
    keys: Annotated[str | None, _input("keys", "N", "1")] = None,
    batch: Annotated[str | None, _input("batch", "N")] = None,
    percentile: Annotated[str | None, _input("percentile", "WHICH", "worst")] = None,
    headroom: Annotated[str | None, _input("headroom", "FACTOR", "1.5")] = None,
    from_broker: Annotated[
        bool, Option("--from-broker", help="Take what is not given from a running broker.")
    ] = False,
    as_json: AsJson = False,
    target: Target,
) -> None:
    """Work out the disks, network, memory and partitions for a workload. It needs no broker.

    Example: siltmq plan --size 4KB --rate 20000 --retention 3d --replicas 1

    Example: siltmq plan --size p50=1KB,p99=64KB --rate 5k --retention 30d --cold-after 1d

    Example: siltmq plan --from-broker --retention 30d
    """
    from siltmq._cli.commands.plan.view import print_plan

    given = {name: text for name in planning.FIELDS if (text := context.params[name])}
    # SILTMQ_SERVER, which may be set for other commands, must not change a plan.
    source = context.get_parameter_source("target_server")
    asks_broker = from_broker or (source is not None and source.name == "COMMANDLINE")
    seen, notes = _observe(target) if asks_broker else ({}, [])
    if "size" in given:
        # These were measured for the broker's own messages.
        seen = {name: text for name, text in seen.items() if name != "batch"}
    if "replicas" in given and "nodes" in seen:
        seen["nodes"] = _at_least(seen["nodes"], given["replicas"])
    try:
        result = planning.plan(planning.read_inputs(seen | given))
    except planning.InputError as error:
        why = "".join(f". {note.rstrip('.')}" for note in notes)
        raise CommandError(f"{_option(error.field)}: {error.reason}{why}") from None
    if as_json:
        print(json.dumps(asdict(result) | {"inputs": seen | given}))
    else:
        print_plan(result)
    if taken := " ".join(f"{_option(k)} {text}" for k, text in seen.items() if k not in given):
        for line in f"From the broker: {taken}", *notes:
            print(printable(line), file=sys.stderr)


def _observe(target: Target) -> tuple[dict[str, str], list[str]]:
    with asking(target, "a workload") as remote:
        reply = remote.get("plan/inputs")
        seen = {name: str(text) for name, text in dict(reply["inputs"]).items()}
        return seen, list(map(str, reply["notes"]))


def _at_least(nodes: str, replicas: str) -> str:
    return (
        replicas
        if nodes.isdecimal() and replicas.isdecimal() and int(replicas) > int(nodes)
        else nodes
    )


def _option(field: str) -> str:
    return f"--{field.replace('_', '-')}"
