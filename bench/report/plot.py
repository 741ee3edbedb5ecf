"""Draws how many times better siltmq is, in each row that has another broker or a target."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bench.report.rows import Row, Spread
from bench.targets import is_higher_better

_AHEAD, _BEHIND, _TARGET, _FAINT = "#0072b2", "#d55e00", "#000000", "#e8e8e8"
_TARGET_MARK = {"marker": "|", "markersize": 11, "markeredgewidth": 2, "color": _TARGET}
_WIDTH_INCHES, _LINE_INCHES, _MARGIN_INCHES = 8.5, 0.2, 0.75
_TICKS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500)
_STYLE = {"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "siltmq"}  # the same each time


def draw(rows: Sequence[Row], path: Path) -> None:
    shown = sorted(filter(_is_shown, rows), key=_heading)
    with matplotlib.rc_context(_STYLE):
        figure = Figure()
        axes = figure.add_subplot()
        line = 0
        for (_, heading), members in groupby(shown, _heading):
            _label(axes, line + 0.2, heading, fontweight="bold")
            for row in members:
                line += 1
                _draw_row(axes, line, row)
            line += 1
        _frame(figure, axes, line)
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def times_better(row: Row) -> Spread:
    assert row.ours
    assert row.theirs
    higher = is_higher_better(row.key.metric)
    return row.ours.over(row.theirs) if higher else row.theirs.over(row.ours)


def _is_shown(row: Row) -> bool:
    fits_a_log_axis = all(side and side.low > 0 for side in (row.ours, row.theirs))
    return fits_a_log_axis and (row.is_head_to_head or row.target is not None)


def _heading(row: Row) -> tuple[int, str]:
    if not row.is_head_to_head:
        return 2, "beside itself at a tenth of the size"
    return (0, "beside Kafka") if row.key.peer.startswith("kafka") else (1, "beside RocketMQ")


def _draw_row(axes: Axes, line: int, row: Row) -> None:
    lead, (workload, peer, metric) = times_better(row), row.key
    variant = f" ({peer})" if row.is_head_to_head and "-" in peer else ""
    _label(axes, line, f"{workload}{variant}: {metric}")
    color = _AHEAD if row.reaches(row.target or 1) else _BEHIND
    axes.axhline(line, color=_FAINT, linewidth=0.5, zorder=0)
    axes.plot([lead.low, lead.high], [line, line], color=color, linewidth=2, alpha=0.5)
    axes.plot(lead.median, line, "o", color=color, markersize=5, zorder=3)
    if row.target:
        axes.plot(row.target if is_higher_better(metric) else 1 / row.target, line, **_TARGET_MARK)


def _label(axes: Axes, line: float, text: str, **font: str) -> None:
    axes.text(
        -0.01, line, text, transform=axes.get_yaxis_transform(), ha="right", va="center", **font
    )


def _frame(figure: Figure, axes: Axes, lines: int) -> None:
    height_inches = lines * _LINE_INCHES + 2 * _MARGIN_INCHES
    margin = _MARGIN_INCHES / height_inches
    figure.set_size_inches(_WIDTH_INCHES, height_inches)
    figure.subplots_adjust(left=0.35, right=0.98, top=1 - margin, bottom=margin)
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    ticks = [tick for tick in _TICKS if low <= tick <= high]
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.minorticks_off()
    axes.tick_params(top=True, labeltop=True)
    axes.set(yticks=[], ylim=(lines, -0.5), axisbelow=True)
    axes.set_xlabel("how many times better siltmq is (right of 1 is a win)")
    axes.grid(axis="x", color=_FAINT)
    axes.axvline(1, color="grey", linewidth=1, zorder=1)
    legend = {
        "meets its target, or has none and wins": Line2D([], [], marker="o", color=_AHEAD),
        "misses it, or has none and loses": Line2D([], [], marker="o", color=_BEHIND),
        "target": Line2D([], [], linestyle="", **_TARGET_MARK),
    }
    figure.legend(legend.values(), legend, loc="upper center", ncols=3, frameon=False)
