"""Values side by side: a few as labelled rows, and many as columns."""

import math
from collections.abc import Sequence
from html import escape

from siltmq._charts import axes
from siltmq._figures import spell

_MOST_ROWS = 12
_MOST_COLUMN_LABELS = 8

_Bar = tuple[str, float | None]


def bar_chart(
    title: str, labels: Sequence[str], values: Sequence[float | None], unit: str = ""
) -> str:
    """`figures.spell` has the units. With more than twelve bars, keep the labels short."""
    bars = [
        (label, value if value is not None and math.isfinite(value) else None)
        for label, value in zip(labels, values, strict=True)
    ]
    highest = max((value or 0 for _, value in bars), default=0)
    if not bars:
        plot = '<p class="chart-empty">Nothing to show</p>'
    elif len(bars) <= _MOST_ROWS:
        plot = _rows(bars, unit, highest)
    else:
        plot = _columns(title, bars, unit, highest)
    return (
        '<figure class="chart chart-c0"><figcaption>'
        f'<span class="chart-title">{escape(title)}</span></figcaption>{plot}</figure>'
    )


def _rows(bars: Sequence[_Bar], unit: str, highest: float) -> str:
    rows = "".join(
        f"<dt>{escape(label)}</dt><dd>"
        '<svg aria-hidden="true"><rect class="chart-bar" height="100%" rx="3"'
        f' width="{_percent(value, highest):.2f}%"/></svg></dd>'
        f"<dd>{escape(spell(value, unit))}</dd>"
        for label, value in bars
    )
    return f'<dl class="chart-rows">{rows}</dl>'


def _columns(title: str, bars: Sequence[_Bar], unit: str, highest: float) -> str:
    marks, pitch = axes.value_marks(highest, unit), 100 / len(bars)
    stride, drawn = math.ceil(len(bars) / _MOST_COLUMN_LABELS), []
    for index, (label, value) in enumerate(bars):
        height = _percent(value, marks[-1])
        drawn.append(
            f'<rect class="chart-bar" x="{(index + 0.1) * pitch:.3f}%" y="{100 - height:.2f}%"'
            f' width="{0.8 * pitch:.3f}%" height="{height:.2f}%">'
            f"<title>{escape(f'{label}: {spell(value, unit)}')}</title></rect>"
        )
        if index % stride == 0:
            drawn.append(
                f'<text x="{(index + 0.5) * pitch:.2f}%" y="100%" dy="17" text-anchor="middle">'
                f"{escape(label)}</text>"
            )
    summary = escape(f"{title}: {len(bars):,} values, at most {spell(highest, unit)}")
    return (
        f'<svg class="chart-plot" role="img" aria-label="{summary}">'
        f"{axes.value_lines(marks, unit)}{''.join(drawn)}</svg>"
    )


def _percent(value: float | None, whole: float) -> float:
    return 100 * value / whole if value is not None and value > 0 else 0
