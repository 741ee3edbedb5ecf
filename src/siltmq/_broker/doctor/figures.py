"""Numbers and names as the findings spell them."""

import shlex
from collections.abc import Iterable

from siltmq._broker.access import names
from siltmq._figures import spell_bytes as size
from siltmq._figures import spell_seconds as duration
from siltmq._figures import spell_share as percent

__all__ = ["argument", "counted", "duration", "listed", "named", "number", "percent", "size"]

_MAX_LISTED = 3


def number(amount: float) -> str:
    """Two digits at least, and no more after the point than that takes."""
    return f"{amount:,.0f}" if abs(amount) >= 10 else f"{amount:.2g}"


def counted(amount: float, noun: str) -> str:
    return f"{number(amount)} {noun}{'' if amount == 1 else 's'}"


def listed(items: Iterable[object]) -> str:
    texts = list(map(str, items))
    rest = len(texts) - _MAX_LISTED
    return ", ".join(texts[:_MAX_LISTED]) + (f" and {rest:,} more" if rest > 0 else "")


def named(qualified: str) -> str:
    """A topic or group in a sentence."""
    tenant, name = names.split(qualified)
    return f"'{name}'" + (f" (tenant {tenant})" if tenant != names.DEFAULT_TENANT else "")


def argument(*qualified: str) -> str:
    """The same in a command. Clients choose the names of groups, and an operator may paste it."""
    words = " ".join(_quoted(names.strip(each)) for each in qualified)
    tenant = names.tenant_of(qualified[0])
    return words + (f" --tenant {tenant}" if tenant != names.DEFAULT_TENANT else "")


def _quoted(name: str) -> str:
    is_harmless = name.isprintable() and "`" not in name and not name.startswith("-")
    return shlex.quote(name) if is_harmless else "NAME"
