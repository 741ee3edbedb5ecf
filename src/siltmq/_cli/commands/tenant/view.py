"""Lays tenants' limits and usage out for people."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from siltmq._cli.terminal.figures import spell_count, spell_size
from siltmq._cli.terminal.tables import Row, plain_console, print_table
from siltmq._cli.terminal.text import printable
from siltmq._figures import counted

Fields = Mapping[str, Any]
_BELONGINGS: Mapping[str, Callable[[int], str]] = {
    "stored_bytes": spell_size,
    "queues": spell_count,
    "connections": spell_count,
    "pending_timers": spell_count,
    "groups": spell_count,
    "transactional_ids": spell_count,
}
_COLUMNS = "TENANT", "PRIORITY", "PRODUCE", "FETCH", "STORED", "QUEUES", "CONNECTIONS", "TIMERS"


def print_tenants(tenants: Sequence[Fields]) -> None:
    print_table(plain_console(), _COLUMNS, map(_summary, tenants))
    _warn_if_incomplete(tenants)


def print_tenant(tenant: Fields) -> None:
    console = plain_console()
    console.print(printable(f"Tenant {tenant['name']}, with {tenant['priority']} priority.") + "\n")
    print_table(console, ("WHAT", "USED", "LIMIT", "HELD UP"), _details(tenant))
    _warn_if_incomplete([tenant])


def _summary(tenant: Fields) -> Row:
    cells = [tenant["name"], tenant["priority"], _rate(tenant, "produce"), _rate(tenant, "fetch")]
    for what, spell in list(_BELONGINGS.items())[:4]:
        used, limit = spell(tenant["usage"][what]), tenant[f"max_{what}"]
        cells.append(used if limit is None else f"{used} of {spell(limit)}")
    return cells, "yellow" if any(_is_full(tenant, what) for what in _BELONGINGS) else None


def _details(tenant: Fields) -> Iterator[Row]:
    usage = tenant["usage"]
    for what, way in ("produce", "in"), ("fetch", "out"):
        messages = counted(usage[f"messages_{way}"], "message")
        used = f"{spell_size(usage[f'bytes_{way}'])}, {messages}"
        waited_s = usage[f"{what}_throttled_ms"] / 1000
        yield (what, used, _rate(tenant, what), f"{waited_s:,.1f} s" if waited_s else None), None
    for what, spell in _BELONGINGS.items():
        limit, refusals = tenant[f"max_{what}"], usage["refusals"][what]
        cells = what.replace("_", " "), spell(usage[what]), None if limit is None else spell(limit)
        refused = counted(refusals, "refusal") if refusals else None
        yield (*cells, refused), "yellow" if _is_full(tenant, what) else None
    share = tenant["cache_share"]
    yield ("cache", spell_size(usage["cache_bytes"]), share and f"{100 * share:g}%", None), None


def _rate(tenant: Fields, what: str) -> str | None:
    rate = tenant[f"{what}_bytes_per_s"]
    return None if rate is None else f"{spell_size(rate)}/s"


def _is_full(tenant: Fields, what: str) -> bool:
    limit = tenant[f"max_{what}"]
    return limit is not None and tenant["usage"][what] >= limit


def _warn_if_incomplete(tenants: Sequence[Fields]) -> None:
    if not all(tenant["is_complete"] for tenant in tenants):
        print("A node didn't answer, so its part of the usage is missing.", file=sys.stderr)
