"""Lays a cluster's status out for people."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from rich.console import Console

from siltmq._cli.terminal.figures import spell_size
from siltmq._cli.terminal.tables import Row, plain_console, print_table
from siltmq._cli.terminal.text import printable
from siltmq._figures import counted

_MAX_LISTED_SHARDS = 20
_NODE_COLUMNS = "NODE", "ADDRESS", "RACK", "STATE", "REPLICAS", "LEADERS", "LAG"
_SHARD_COLUMNS = "SHARD", "PARTITIONS", "SIZE", "LEADER", "REPLICAS", "IN SYNC", "LAG", "STATE"

Fields = Mapping[str, Any]


def print_status(status: Fields, *, all_shards: bool) -> None:
    console, shards = plain_console(), status["shards"]
    for line, colour in _summary(status):
        console.print(printable(line), style=colour)
    _print_table(console, _NODE_COLUMNS, map(_node_row, status["nodes"]))
    if problems := [(node["id"], each) for node in status["nodes"] for each in node["problems"]]:
        console.print()
    for node, problem in problems:
        console.print(printable(f"Node {node}: {problem}"), style="red")
    listed = shards if all_shards else sorted(shards, key=_urgency)[:_MAX_LISTED_SHARDS]
    if listed:
        _print_table(console, _SHARD_COLUMNS, map(_shard_row, listed))
    if len(listed) < len(shards):
        console.print(f"and {len(shards) - len(listed):,} more; --shards lists all")


def _summary(status: Fields) -> Iterator[tuple[str, str | None]]:
    totals, nodes = status["totals"], status["nodes"]
    up = sum(node["state"] == "up" for node in nodes)
    sizes = f"{up} of {counted(len(nodes), 'node')} up, {counted(totals['shards'], 'shard')}"
    yield f"Cluster {status['cluster_id']}, as node {status['node']} sees it: {sizes}.", None
    if status["etcd_error"]:
        yield "etcd doesn't answer, so no leader can change, and this may be out of date.", "red"
    for title, kind, colour in (
        ("Offline", "offline", "red"),
        ("Under-replicated", "under_replicated", "yellow"),
    ):
        if shards := totals[f"{kind}_shards"]:
            partitions = counted(totals[f"{kind}_partitions"], "partition")
            yield f"{title}: {counted(shards, 'shard')} with {partitions}.", colour
    if not (totals["offline_shards"] or totals["under_replicated_shards"] or status["etcd_error"]):
        yield "Every shard has a leader, and all of its replicas in sync.", "green"
    if moving := totals["moving_shards"]:
        left, throttle = (
            spell_size(totals["move_bytes_left"]),
            spell_size(status["throttle_bytes_per_s"]),
        )
        rate = f"at up to {throttle}/s from each node"
        yield f"Moving: {counted(moving, 'shard')}, with {left} to copy {rate}.", None


def _node_row(node: Fields) -> Row:
    state = node["state"]
    if node["is_draining"]:
        state += ", draining" if node["replicas"] else ", drained"
    counts = f"{node['replicas']:,d}", f"{node['leaders']:,d}"
    cells = node["id"], node["address"], node["rack"], state, *counts, _size(node["lag_bytes"])
    return cells, None if node["state"] == "up" else "red"


def _shard_row(shard: Fields) -> Row:
    states = ["offline"] * shard["is_offline"] + ["under-replicated"] * shard["is_under_replicated"]
    if shard["is_moving"]:
        stall = f" (stalled: {shard['obstacle']})" if shard["obstacle"] else ""
        states.append(f"moving to {_listed(shard['target'])}{stall}")
    cells = (
        shard["name"],
        f"{shard['partitions']:,d}",
        _size(shard["size_bytes"]),
        shard["leader"],
        _listed(shard["replicas"]),
        _listed(shard["in_sync"]),
        _size(max(shard["lag_bytes"].values(), default=0)),
        ", ".join(states) or "ok",
    )
    is_worrying = shard["is_under_replicated"] or shard["obstacle"]
    return cells, "red" if shard["is_offline"] else "yellow" if is_worrying else None


def _urgency(shard: Fields) -> tuple[bool, ...]:
    return not shard["is_offline"], not shard["is_under_replicated"], not shard["obstacle"]


def _size(size_bytes: int | None) -> str | None:
    return spell_size(size_bytes) if size_bytes else None


def _listed(nodes: Iterable[int]) -> str | None:
    return ",".join(map(str, sorted(nodes))) or None


def _print_table(console: Console, titles: Sequence[str], rows: Iterable[Row]) -> None:
    console.print()
    print_table(console, titles, rows)
