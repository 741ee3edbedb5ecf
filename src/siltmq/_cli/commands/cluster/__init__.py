"""`siltmq cluster`."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Annotated

from typer import Argument, Option

from siltmq._cli.client.options import AsJson, Target, command_group, targeted
from siltmq._cli.client.remote import Remote, asking
from siltmq._cli.status import CommandError, Status
from siltmq._cli.terminal.figures import read_rate, spell_size
from siltmq._config.units import SECOND_MS, TIME
from siltmq._figures import counted

cluster = command_group("Show a running cluster, and move its shards. Any node can be asked.")

Throttle = Annotated[
    str | None,
    Option(
        metavar="RATE",
        help="The most that each node sends to new replicas, such as 50MB/s. It stays.",
    ),
]
NoWait = Annotated[bool, Option("--no-wait", help="Return once the moves have begun.")]
Timeout = Annotated[
    str | None, Option(metavar="TIME", help="Fail after so long, such as 10m. The moves go on.")
]


@cluster.command()
@targeted
def status(
    all_shards: Annotated[
        bool, Option("--shards", help="List every shard, and not only those that need a look.")
    ] = False,
    as_json: AsJson = False,
    *,
    target: Target,
) -> None:
    """Show the nodes, and the shards that are offline, under-replicated or moving.

    Example: siltmq cluster status --shards
    """
    from siltmq._cli.commands.cluster.view import print_status

    with asking(target, "a cluster") as remote:
        reply = remote.get("cluster", {"shards": "all" if all_shards or as_json else "notable"})
        if as_json:
            print(json.dumps(reply))
        else:
            print_status(reply, all_shards=all_shards)


@cluster.command()
@targeted
def rebalance(
    throttle: Throttle = None,
    no_wait: NoWait = False,
    timeout: Timeout = None,
    as_json: AsJson = False,
    *,
    target: Target,
) -> None:
    """Spread replicas evenly over the racks and the nodes that are up.

    Example, after a node has joined: siltmq cluster rebalance --throttle 50MB/s
    """
    outcome = "The replicas are spread evenly over the nodes that are up."
    _move("rebalance", {}, outcome, throttle, no_wait, timeout, target, as_json)


@cluster.command()
@targeted
def replicate(
    factor: Annotated[int, Argument(metavar="N")],
    throttle: Throttle = None,
    no_wait: NoWait = False,
    timeout: Timeout = None,
    as_json: AsJson = False,
    *,
    target: Target,
) -> None:
    """Give every partition at least N replicas.

    Example, after two nodes have joined one with data: siltmq cluster replicate 3
    """
    outcome = f"Every partition has at least {counted(factor, 'replica')}."
    _move("replicate", {"factor": factor}, outcome, throttle, no_wait, timeout, target, as_json)


@cluster.command()
@targeted
def drain(
    node: Annotated[int, Argument(metavar="NODE", help="Its id.")],
    cancel: Annotated[
        bool, Option("--cancel", help="Let it keep what it still has, and take replicas again.")
    ] = False,
    throttle: Throttle = None,
    no_wait: NoWait = False,
    timeout: Timeout = None,
    as_json: AsJson = False,
    *,
    target: Target,
) -> None:
    """Move every replica off a node, up or down, so that it can leave for good.

    Example: siltmq cluster drain 3 --throttle 50MB/s
    """
    options = throttle, no_wait, timeout, target, as_json
    if cancel:
        outcome = f"Node {node} takes replicas again. A rebalance gives it its share."
        _move(f"nodes/{node}/undrain", {}, outcome, *options)
    else:
        outcome = f"Node {node} holds no replica. Once it is stopped, the cluster forgets it."
        _move(f"nodes/{node}/drain", {}, outcome, *options, drained=node)


@cluster.command("throttle")
@targeted
def set_throttle(
    rate: Annotated[str, Argument(metavar="RATE", help="Such as 50MB/s or 1GiB.")],
    as_json: AsJson = False,
    *,
    target: Target,
) -> None:
    """Limit what each node sends to new replicas, in the moves under way and all later ones.

    Example: siltmq cluster throttle 50MB/s
    """

    with asking(target, "a cluster") as remote:
        reply = remote.post("cluster/throttle", {"bytes_per_s": read_rate("RATE", rate)})
        told = f"Each node sends at most {spell_size(reply['bytes_per_s'])}/s to new replicas."
        print(json.dumps(reply) if as_json else told)


def _move(
    route: str,
    body: Mapping[str, object],
    outcome: str,
    throttle: str | None,
    no_wait: bool,
    timeout: str | None,
    target: Target,
    as_json: bool,
    drained: int | None = None,
) -> None:
    from siltmq._cli.commands.cluster.moves import STILL_MOVING, await_moves

    rate = None if throttle is None else read_rate("--throttle", throttle)
    patience_s = None if timeout is None else _seconds(timeout)
    with asking(target, "a cluster") as remote:
        with _throttled(remote, rate):
            shards = int(remote.post(f"cluster/{route}", body)["shards"])
        try:
            is_finished = await_moves(remote, drained, waits=not no_wait, patience_s=patience_s)
        except KeyboardInterrupt:
            raise CommandError(f"stopped waiting. {STILL_MOVING}", Status.INTERRUPTED) from None
    if as_json:
        print(json.dumps({"shards": shards, "is_finished": is_finished}))
    else:
        print(outcome if is_finished else STILL_MOVING)


@contextmanager
def _throttled(remote: Remote, rate: int | None) -> Iterator[None]:
    """The rate holds from a move's first byte, and a move that is refused changes nothing."""
    if rate is None:
        yield
        return
    before = remote.get("cluster", {"shards": "notable"})["throttle_bytes_per_s"]
    remote.post("cluster/throttle", {"bytes_per_s": rate})
    try:
        yield
    except CommandError:
        with suppress(CommandError):
            remote.post("cluster/throttle", {"bytes_per_s": before})
        raise


def _seconds(text: str) -> float:
    try:
        seconds = float(TIME.read(text, bare_factor=SECOND_MS) / SECOND_MS)
    except ValueError as error:
        raise CommandError(f"--timeout: {error}") from None
    if seconds <= 0:
        raise CommandError(f"--timeout: {text!r} is not above 0")
    return seconds
