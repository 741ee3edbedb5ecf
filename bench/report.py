"""Turns samples into a table, and describes the conditions of the run."""

import os
import platform
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from importlib.metadata import version
from pathlib import Path
from statistics import median

from bench.plan import SIDES, Plan, Side, WireProtocol
from bench.stopwatch import Sample
from bench.workloads import Comparison
from tests.support import programs

SHARES = ("broker_busy", "client_busy", "compiling")

_HEADINGS = (
    "workload",
    "peer",
    "metric",
    "siltmq",
    "peer's",
    "ratio",
    "broker busy",
    "client busy",
    "JIT busy",
)


@dataclass(frozen=True)
class Result:
    comparison: Comparison
    samples: Mapping[Side, Sequence[Sample]]

    def values(self, side: Side, metric: str, beside: str | None = None) -> list[float]:
        """`side` is one of SIDES, whatever the trial calls it. `beside` is another metric that
        a sample must have."""
        samples = self.samples.get(getattr(self.comparison, side), ())
        return [sample[metric] for sample in samples if {metric, beside or metric} <= {*sample}]


def table(results: Sequence[Result]) -> str:
    return aligned([row for result in results for row in rows_of(result)])


def rows_of(result: Result) -> list[list[str]]:
    return [_row(result, metric) for metric in result.comparison.metrics]


def aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(_HEADINGS, *rows, strict=True)]
    lines = [_HEADINGS, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, cells, widths))} |" for cells in lines)


def _row(result: Result, metric: str) -> list[str]:
    comparison = result.comparison
    ours, theirs = (result.values(side, metric) for side in SIDES)
    ratio = f"{median(ours) / median(theirs):.2f}" if ours and theirs and median(theirs) else ""
    first = metric == comparison.metrics[0]
    return [
        f"`{comparison.name}`" if first else "",
        f"`{comparison.peer}`" if first else "",
        f"`{metric}`",
        _with_spread(ours),
        _with_spread(theirs),
        ratio,
        *(_shares(result, name) if first else "" for name in SHARES),
    ]


def _with_spread(values: Sequence[float]) -> str:
    if len(values) < 2:
        return "".join(map(figure, values))
    return f"{figure(median(values))} ({figure(min(values))} to {figure(max(values))})"


def _shares(result: Result, name: str) -> str:
    """Of the rounds that gave the comparison's first metric."""
    sides = (result.values(side, name, beside=result.comparison.metrics[0]) for side in SIDES)
    return " / ".join(f"{median(values):.0%}" for values in sides if values)


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def conditions(plan: Plan, protocol: WireProtocol) -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    kernel = platform.release().partition("-")[0]
    if protocol is WireProtocol.ROCKETMQ:
        peer = f"RocketMQ {programs.rocketmq_version()}"
    else:
        peer = f"Kafka {programs.kafka_version()}"
    return (
        f"run on {date.today()}, in {plan.repeats} rounds of up to {plan.seconds:g} s a side,"
        f" after at most {plan.warm_ups} to warm up.\n"
        f"  - Hardware: {models[0] if models else platform.machine()}, {os.cpu_count()} cores,"
        f" {memory_gib:.0f} GiB; Linux {kernel}, {_file_system(plan.directory)}"
        f"{_read_ahead(plan.directory)}.\n"
        f"  - Versions: siltmq {version('siltmq')} on Python {platform.python_version()};"
        f" {peer} and its client on Java {programs.java_version()}."
    )


def _file_system(directory: Path) -> str:
    mounts = map(str.split, Path("/proc/mounts").read_text().splitlines())
    kinds = {Path(mount_point): kind for _, mount_point, kind, *_ in mounts}
    return next(kinds[path] for path in (directory, *directory.parents) if path in kinds)


def _read_ahead(directory: Path) -> str:
    """Cold reads depend on it. Empty where the file system isn't directly on a whole device."""
    device = directory.stat().st_dev
    setting = Path(f"/sys/class/bdi/{os.major(device)}:{os.minor(device)}/read_ahead_kb")
    return f", read-ahead {int(setting.read_text()):,} KiB" if setting.exists() else ""
