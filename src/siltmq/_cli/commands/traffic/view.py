"""Lays captures and replays out for people."""

import json
import time
from collections.abc import Iterable
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

from rich.progress import TaskProgressColumn, TimeElapsedColumn

from siltmq._cli.terminal.moments import spell_moment
from siltmq._cli.terminal.progress import new_bar
from siltmq._cli.terminal.tables import Row, plain_console, print_table
from siltmq._cli.terminal.text import printable
from siltmq._figures import counted, spell, spell_bytes, spell_seconds
from siltmq._traffic.capture.reader import Capture
from siltmq._traffic.capture.summary import Summary, TopicSummary, summarize
from siltmq._traffic.reporting import wording
from siltmq._traffic.reporting.report import Report

_LINE_EVERY_S = 10
_REDRAW_EVERY_S = 0.2
_MAX_LISTED_TOPICS = 50
_TOPIC_COLUMNS = "TOPIC PARTITIONS MESSAGES SIZE MEDIAN P99 LARGEST KEYS SKEW"


class Meter:
    """A bar on a terminal, and elsewhere a line now and then. No thread disturbs a replay."""

    def __init__(self) -> None:
        self._bar = new_bar(TaskProgressColumn(), TimeElapsedColumn(), auto_refresh=False)
        self._console = self._bar.console
        self._task = self._bar.add_task("", total=None)
        self._shown_s = time.monotonic()

    def show(self, text: str, share: float | None) -> None:
        is_drawn = self._console.is_interactive
        if time.monotonic() - self._shown_s < (_REDRAW_EVERY_S if is_drawn else _LINE_EVERY_S):
            return
        self._shown_s = time.monotonic()
        if is_drawn:
            total = None if share is None else 1
            self._bar.update(self._task, description=text, completed=share, total=total)
            self._bar.start()
            self._bar.refresh()
        else:
            self._console.print(text if share is None else f"{text} ({share:.0%})")

    def close(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()


def open_capture(path: Path) -> Capture:
    with closing(Meter()) as meter:
        return Capture(path, lambda done, total: meter.show("Verifying", done / total))


def show_capture(path: Path, *, as_json: bool) -> None:
    capture = open_capture(path)
    with closing(Meter()) as meter:
        summary = summarize(capture, lambda done: meter.show("Reading", done / capture.messages))
    if as_json:
        print(json.dumps(asdict(summary)))
    else:
        _print_summary(summary)


def print_report(report: Report) -> None:
    console = plain_console()
    console.print(printable(wording.headline(report)))
    console.print(wording.tally(report), style="red" if report.problems else "green")
    console.print()
    print_table(
        console, ("FIGURE", "VALUE", ""), ((each, None) for each in wording.figures(report))
    )
    console.print()
    titles = "LATENCY", *map(str.upper, wording.PERCENTILES)
    print_table(console, titles, ((row, None) for row in wording.latencies(report)))
    console.print(wording.latency_basis(report))
    if report.problems or report.warnings:
        console.print()
    for problem in report.problems:
        console.print(printable(problem), style="red")
    print_warnings(report.warnings)


def print_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        plain_console().print(printable(warning), style="yellow")


def _print_summary(summary: Summary) -> None:
    console = plain_console()
    kind = "Only the shape" if summary.is_shape else "Whole messages"
    origin = f"cluster {summary.cluster_id}" if summary.cluster_id else "a cluster without an id"
    console.print(printable(f"{kind}, from {origin} at {spell_moment(summary.recorded_at_ms)}."))
    amount = f"{counted(summary.messages, 'message')} ({spell_bytes(summary.size_bytes)})"
    if summary.first_message_ms is not None:
        amount += (
            f" over {spell_seconds(summary.span_ms / 1000)} from"
            f" {spell_moment(summary.first_message_ms)}, at up to {summary.peak_messages_per_s:,}/s"
        )
    console.print(f"{amount}.\n")
    listed = summary.topics[:_MAX_LISTED_TOPICS]
    print_table(console, _TOPIC_COLUMNS.split(), map(_topic_row, listed))
    if len(listed) < len(summary.topics):
        console.print(f"and {len(summary.topics) - len(listed):,} more; --json lists all")
    print_warnings(summary.warnings)


def _topic_row(topic: TopicSummary) -> Row:
    sizes = topic.size_bytes, topic.median_bytes, topic.p99_bytes, topic.largest_bytes
    counts = f"{topic.partitions:,}", f"{topic.messages:,}"
    spread = f"{topic.keys:,}", None if topic.skew is None else f"{topic.skew:.2f}"
    return (topic.name, *counts, *(spell(each, "bytes") for each in sizes), *spread), None
