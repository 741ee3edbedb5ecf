import math
from itertools import combinations
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from siltmq._charts import Line, bar_chart, line_chart
from siltmq._charts.axes import time_marks, value_marks
from siltmq._charts.treemap import tile
from siltmq._figures import spell

NOON_MS = 1_798_804_800_000
HOSTILE = "</title><script>alert('x')</script>\"&"
seeded = settings(derandomize=True, max_examples=40, deadline=None)


def of_class(markup, name):
    return ElementTree.fromstring(markup).findall(f".//*[@class='{name}']")


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (6_912_000_000_000, "bytes", "6.91 TB"),
        (999_600, "bytes/s", "1 MB/s"),
        (0, "bytes", "0 B"),
        (-1500, "bytes", "-1.5 KB"),
        (20_000, "/s", "20k/s"),
        (1e-9, "/s", "<0.001/s"),
        (3, "files", "3 files"),
        (0.000_25, "s", "250 µs"),
        (90_000, "ms", "1.5 min"),
        (3650 * 86400, "s", "3,650 d"),
        (0.999_99, "share", "99.9%"),
        (1, "share", "100%"),
        (0.000_01, "share", "<0.1%"),
        (None, "s", "\N{EN DASH}"),
    ],
)
def test_a_figure_has_about_three_digits_and_its_unit(value, unit, text):
    assert spell(value, unit) == text


def test_a_line_goes_through_its_values_and_breaks_where_none_is_known():
    times_ms = [NOON_MS + 5000 * step for step in range(5)]
    chart = line_chart("Lag", times_ms, [Line("all", [0, 20, None, 40, math.nan])])
    (line,) = of_class(chart, "chart-line")
    assert line.get("d") == "M0 1000L250 500h0M750 0h0"
    assert "<b>40</b>" in chart
    assert of_class(chart, "chart-readout")[1][0].text == "12:00:05 UTC\nall: 20"


def test_a_tooltip_over_many_points_keeps_their_peak():
    values = [1] * 600
    values[123] = 9
    strips = of_class(line_chart("", range(0, 600_000, 1000), [Line("a", values)]), "chart-readout")
    assert [each[0].text for each in strips if "up to" in each[0].text] == ["2:00\na: up to 9"]


def test_a_chart_without_values_says_so_and_one_value_is_drawn():
    for chart in (
        line_chart("", [], []),
        line_chart("", [0], [Line("", [None])]),
        bar_chart("", [], []),
    ):
        assert of_class(chart, "chart-empty")
    assert of_class(line_chart("", [NOON_MS], [Line("", [0])]), "chart-line")[0].get("d")


def test_bars_are_in_proportion():
    rows = of_class(bar_chart("", "abc", [10, 40, None]), "chart-bar")
    assert [bar.get("width") for bar in rows] == ["25.00%", "100.00%", "0.00%"]
    columns = of_class(bar_chart("", ["n"] * 21, range(21)), "chart-bar")
    assert [bar.get("height") for bar in columns[::10]] == ["0.00%", "50.00%", "100.00%"]


def test_titles_labels_and_units_stay_text():
    for chart in (
        line_chart(HOSTILE, [0, 1000], [Line(HOSTILE, [1, 2])], HOSTILE),
        bar_chart(HOSTILE, [HOSTILE], [1], HOSTILE),
        bar_chart(HOSTILE, [HOSTILE] * 20, [1] * 20, HOSTILE),
    ):
        assert "<script" not in chart
        assert of_class(chart, "chart-title")[0].text == HOSTILE


@seeded
@given(st.floats(1e-9, 1e18), st.sampled_from(["", "s", "bytes"]))
def test_a_few_marks_reach_the_highest_value(highest, unit):
    marks = value_marks(highest, unit)
    assert 2 <= len(marks) <= 5
    assert marks[-2] < highest <= marks[-1] * (1 + 1e-6)


def test_times_are_marked_at_round_moments():
    marks = time_marks(NOON_MS + 1, NOON_MS + 3_600_000)
    assert [label for _, label in marks] == ["12:15", "12:30", "12:45", "13:00"]


@seeded
@given(st.lists(st.integers(1, 10**13), min_size=1, max_size=20), st.floats(0.01, 100))
def test_tiles_have_their_share_of_the_area_and_never_overlap(sizes, aspect):
    boxes = tile(sizes, aspect)
    for box, size in zip(boxes, sizes, strict=True):
        assert box.width * box.height == pytest.approx(10_000 * size / sum(sizes))
        assert max(box.x + box.width, box.y + box.height) < 100.5
    for a, b in combinations(boxes, 2):
        across = min(a.x + a.width, b.x + b.width) - max(a.x, b.x)
        down = min(a.y + a.height, b.y + b.height) - max(a.y, b.y)
        assert min(across, down) < 1e-6


def test_equal_sizes_become_squares():
    assert {(round(box.width), round(box.height)) for box in tile([1] * 4, 1)} == {(50, 50)}


def test_labels_with_seconds_are_a_third_of_the_axis_apart():
    for span_ms in range(5000, 900_000, 5000):
        (first, label), (second, _), *_ = time_marks(NOON_MS, NOON_MS + span_ms)
        assert label == "12:00" or second - first >= span_ms / 3
