"""The settings of topics and groups, as options and as a table."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from typer import Option

from siltmq._cli.status import CommandError
from siltmq._config.gloss import glossed

Assignments = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="A setting. It may repeat.")
]
Removals = Annotated[
    list[str] | None, Option("--unset", metavar="KEY", help="Put one back to its default.")
]


def read_changes(
    assignments: Sequence[str] | None, removals: Sequence[str] | None = None
) -> dict[str, str | None]:
    pairs: list[tuple[str, str | None]] = [(key.strip(), None) for key in removals or ()]
    for assignment in assignments or ():
        key, separator, value = assignment.partition("=")
        if not (separator and key.strip()):
            raise CommandError(f"--set: {assignment!r} is not of the form KEY=VALUE")
        pairs.append((key.strip(), value.strip()))
    changes: dict[str, str | None] = {}
    for key, wanted in pairs:
        if changes.setdefault(key, wanted) != wanted:
            raise CommandError(f"{key} is given twice")
    return changes


def check_removals(removals: Sequence[str] | None, described: Mapping[str, Any]) -> None:
    """The broker takes the removal of any name, so a misspelt one would seem to have worked."""
    from difflib import get_close_matches

    known = [*described["settings"], *described["defaults"]]
    for key in map(str.strip, removals or ()):
        if key not in known:
            near = "".join(f"; did you mean {each}?" for each in get_close_matches(key, known, 1))
            raise CommandError(f"--unset: there is no setting {key!r}{near}")


def print_settings(described: Mapping[str, Any]) -> None:
    from siltmq._cli.terminal.tables import Row, plain_console, print_table

    rows: list[Row] = [
        ((key, source, value and glossed(key, value)), colour)
        for field, source, colour in (("settings", "own", "cyan"), ("defaults", "default", None))
        for key, value in sorted(described[field].items())
    ]
    print_table(plain_console(), ("SETTING", "SOURCE", "VALUE"), rows)
