"""Prints the doctor's report for people."""

import re
import textwrap
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from rich.console import Console

from siltmq._cli.terminal.tables import plain_console
from siltmq._cli.terminal.text import printable
from siltmq._figures import counted

_COLOURS = {"critical": "bold red", "warning": "bold yellow"}
_MAX_COLUMNS = 100
_COMMAND = re.compile(r"`[^`]*`")
_GLUE = "\0"
"""Stands for the spaces of a command, which must stay on one line to be copied."""


def waiting() -> AbstractContextManager[object]:
    """The broker watches a group that is behind for some seconds."""
    console = plain_console(stderr=True)
    return console.status("Examining") if console.is_terminal else nullcontext()


def print_report(report: Mapping[str, Any]) -> None:
    console, findings = plain_console(), report["findings"]
    for finding in findings:
        severity = printable(finding["severity"])
        console.out(f"{severity.upper()}: {_named([finding['cause']])}", style=_COLOURS[severity])
        _print_folded(console, finding["summary"], "  ")
        for line in finding["evidence"]:
            _print_folded(console, line, "  - ")
        _print_folded(console, f"Remedy: {finding['remedy']}", "  ")
        console.out()
    count = len(findings)
    verdict = f"{counted(count, 'finding')}." if count else "No findings."
    console.out(verdict, style="bold" if count else "bold green")
    if not count and report["checked"]:
        _print_folded(console, f"Checked: {_named(report['checked'])}.")
    for skipped in report["skipped"]:
        causes = "" if skipped["node"] is not None else f" ({_named(skipped['causes'])})"
        _print_folded(console, f"Not checked{causes}: {skipped['reason']}")


def _named(causes: Iterable[str]) -> str:
    return printable(", ".join(causes).replace("_", " "))


def _print_folded(console: Console, text: str, lead: str = "") -> None:
    """Only on a terminal. Elsewhere a sentence stays on its line, for grep."""
    text = printable(text)
    if console.is_terminal:
        lines = textwrap.wrap(
            _COMMAND.sub(lambda command: command[0].replace(" ", _GLUE), text),
            min(console.width, _MAX_COLUMNS),
            initial_indent=lead,
            subsequent_indent=" " * len(lead),
            break_long_words=False,
            break_on_hyphens=False,
        )
        console.out("\n".join(lines).replace(_GLUE, " "))
    else:
        console.out(lead + text)
