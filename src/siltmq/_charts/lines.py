"""Values over time. The plot stretches to any width, and its text keeps its size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from itertools import groupby

from siltmq._charts import axes
from siltmq._charts.style import COLOURS
from siltmq._figures import spell

_SCALE = 1000
_MOST_READOUTS = 60


@dataclass(frozen=True)
class Line:
    label: str
    values: Sequence[float | None]
    """One for each time. None is a gap."""


def line_chart(title: str, times_ms: Sequence[float], lines: Sequence[Line], unit: str = "") -> str:
    """Times rise, and count from 1970 or from the start of a run. `figures.spell` has the units."""
    if any(len(line.values) != len(times_ms) for line in lines):
        raise ValueError("each line needs one value for each time")
    lines = [Line(line.label, list(map(_finite, line.values))) for line in lines]
    known = [value for line in lines for value in line.values if value is not None]
    legend = "".join(
        f'<span class="chart-key chart-c{index % COLOURS}">{escape(line.label)} '
        f"<b>{escape(spell(_latest(line), unit))}</b></span>"
        for index, line in enumerate(lines)
    )
    plot = '<p class="chart-empty">Nothing measured in this time</p>'
    if known:
        plot = _plot(title, times_ms, lines, unit, max(known))
    return (
        f'<figure class="chart"><figcaption><span class="chart-title">{escape(title)}</span>'
        f'<span class="chart-legend">{legend}</span></figcaption>{plot}</figure>'
    )


def _plot(
    title: str, times_ms: Sequence[float], lines: Sequence[Line], unit: str, highest: float
) -> str:
    marks = axes.value_marks(highest, unit)
    first_ms, span_ms = times_ms[0], times_ms[-1] - times_ms[0]
    places = [(time_ms - first_ms) / span_ms if span_ms else 0.5 for time_ms in times_ms]
    moments = "".join(
        f'<text x="{100 * (time_ms - first_ms) / span_ms if span_ms else 50:.2f}%" y="100%"'
        f' dy="17" text-anchor="middle">{label}</text>'
        for time_ms, label in axes.time_marks(first_ms, times_ms[-1])
    )
    curves = [
        f'<g class="chart-c{index % COLOURS}">{_curve(places, line.values, marks[-1])}</g>'
        for index, line in enumerate(lines)
    ]
    summary = escape(f"{title}: at most {spell(highest, unit)}")
    return (
        f'<svg class="chart-plot" role="img" aria-label="{summary}">'
        f"{axes.value_lines(marks, unit)}{moments}"
        f'<svg viewBox="0 0 {_SCALE} {_SCALE}" preserveAspectRatio="none" aria-hidden="true">'
        f"{''.join(reversed(curves))}{_readouts(times_ms, places, lines, unit)}</svg></svg>"
    )


def _curve(places: Sequence[float], values: Sequence[float | None], top: float) -> str:
    points = [
        None
        if value is None
        else (round(place * _SCALE), round((1 - max(value, 0) / top) * _SCALE))
        for place, value in zip(places, values, strict=True)
    ]
    stroke, area = [], []
    for is_known, group in groupby(points, bool):
        if is_known:
            run = list(filter(None, group))
            path = "L".join(f"{x} {y}" for x, y in run)
            stroke.append(f"M{path}h0")  # a lone point becomes a dot
            area.append(f"M{path}V{_SCALE}H{run[0][0]}Z")
    return (
        f'<path class="chart-area" d="{"".join(area)}"/>'
        f'<path class="chart-line" d="{"".join(stroke)}"/>'
    )


def _readouts(
    times_ms: Sequence[float], places: Sequence[float], lines: Sequence[Line], unit: str
) -> str:
    """Strips with a tooltip. One that covers several times gives the highest value of each line."""
    stride, strips = math.ceil(len(places) / _MOST_READOUTS), []
    zone = "" if axes.is_elapsed(times_ms[0]) else " UTC"
    for start in range(0, len(places), stride):
        end = min(start + stride, len(places))
        left = (places[start - 1] + places[start]) / 2 if start else 0
        right = (places[end - 1] + places[end]) / 2 if end < len(places) else 1
        rows = [axes.spell_moment(times_ms[start]) + zone]
        for line in lines:
            known = [value for value in line.values[start:end] if value is not None]
            bound = "up to " if len(set(known)) > 1 else ""
            rows.append(f"{line.label}: {bound}{spell(max(known, default=None), unit)}")
        text = escape("\n".join(rows))
        strips.append(
            f'<rect class="chart-readout" x="{left * _SCALE:.0f}" height="{_SCALE}"'
            f' width="{(right - left) * _SCALE:.0f}"><title>{text}</title></rect>'
        )
    return "".join(strips)


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


def _latest(line: Line) -> float | None:
    return next((value for value in reversed(line.values) if value is not None), None)
