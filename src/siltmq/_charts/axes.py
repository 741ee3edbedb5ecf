"""Where the marks on an axis go, and what they say."""

import math
from datetime import UTC, datetime

from siltmq._figures import spell

_STEPS_S = 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200
_DAY_MS = 86_400_000
_MOST_TIME_MARKS = 5
_MOST_MARKS_WITH_SECONDS = 3
"""Those labels are wider, and more of them would run together in a small chart."""
_MOST_VALUE_STEPS = 4
_LONGEST_ELAPSED_MS = 365 * _DAY_MS
"""An axis that begins before this counts from the start of a run, and not from 1970."""


def value_marks(highest: float, unit: str) -> list[float]:
    """Round values from zero to `highest`, or just past it."""
    if highest <= 0:
        return [0, 0.001 if unit == "s" else 1]
    magnitude = 10.0 ** math.floor(math.log10(highest / _MOST_VALUE_STEPS))
    steps = (factor * magnitude for factor in (1, 2, 2.5, 5, 10, 20))
    step = next(step for step in steps if step * _MOST_VALUE_STEPS >= highest)
    if unit in ("", "bytes"):
        step = math.ceil(step)
    return [step * index for index in range(max(1, math.ceil(highest / step - 1e-9)) + 1)]


def value_lines(marks: list[float], unit: str) -> str:
    """The grid, with its labels to the left of the plot."""
    drawn = []
    for mark in marks:
        y = f"{100 - 100 * mark / marks[-1]:.2f}%"
        label = spell(mark, unit if unit in ("bytes", "bytes/s", "s", "ms", "share") else "")
        drawn.append(
            f'<line class="chart-grid" x2="100%" y1="{y}" y2="{y}"/>'
            f'<text x="-8" y="{y}" dy="4" text-anchor="end">{label if mark else 0}</text>'
        )
    return "".join(drawn)


def time_marks(first_ms: float, last_ms: float) -> list[tuple[int, str]]:
    span_ms = last_ms - first_ms
    least_ms = span_ms / _MOST_TIME_MARKS
    if not is_elapsed(first_ms):
        least_ms = max(least_ms, min(span_ms / _MOST_MARKS_WITH_SECONDS, 60_000))
    days_ms = math.ceil(least_ms / _DAY_MS) * _DAY_MS
    step_ms = next((step * 1000 for step in _STEPS_S if step * 1000 >= least_ms), days_ms)
    moments = range(math.ceil(first_ms / step_ms) * step_ms, int(last_ms) + 1, step_ms)
    return [(moment, spell_moment(moment, step_ms)) for moment in moments]


def is_elapsed(time_ms: float) -> bool:
    return time_ms < _LONGEST_ELAPSED_MS


def spell_moment(time_ms: float, step_ms: int = 0) -> str:
    if is_elapsed(time_ms):
        minutes, seconds = divmod(int(time_ms) // 1000, 60)
        return f"{minutes}:{seconds:02}"
    pattern = "%H:%M:%S" if step_ms < 60_000 else "%H:%M" if step_ms < _DAY_MS else "%b %d"
    return datetime.fromtimestamp(time_ms / 1000, UTC).strftime(pattern)
