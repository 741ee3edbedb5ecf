import pytest

from bench.report import tables
from bench.report.plot import times_better
from bench.report.rows import rows_of
from bench.workloads import Comparison

BULK = Comparison("bulk", "kafka", ("mb_per_s", "cpu_s_per_gb"))


def samples(*rates):
    shares = {"broker_busy": 0.5, "client_busy": 1.0, "compiling": 0.02, "loop_user": 0.3}
    return [{"mb_per_s": rate, "cpu_s_per_gb": 1000 / rate, **shares} for rate in rates]


def test_a_row_has_medians_spread_ratio_and_target():
    rows = rows_of(BULK, {"ours": samples(500, 100, 200), "theirs": samples(400)})
    assert tables.results(rows)[1:] == [
        ["bulk", "kafka", "mb_per_s", "200 (100 to 500)", "400", "0.5", "≥ 1 **missed**"],
        ["bulk", "kafka", "cpu_s_per_gb", "5 (2 to 10)", "2.5", "2", "≤ 1 **missed**"],
    ]
    assert tables.cores(rows)[1:] == [
        ["bulk", "kafka", "30%", "", "50%", "100%", "50%", "100%", "2%"]
    ]


def test_the_plot_turns_rates_and_costs_the_same_way():
    rows = rows_of(BULK, {"ours": samples(500, 100, 200), "theirs": samples(400, 250, 1000)})
    assert [times_better(row) for row in rows] == [(0.5, 0.1, 2)] * 2


@pytest.mark.parametrize(
    ("name", "peer", "metric", "ours", "verdict"),
    [
        ("bulk", "kafka", "mb_per_s", 100, "≥ 1 met"),
        ("defaults", "kafka", "mb_per_s", 90, "≥ 0.8 met, **loss**"),
        ("wide", "kafka", "msgs_per_s", 199, "≥ 2 **missed**"),
        ("start", "kafka", "seconds", 25, "≤ 0.25 met"),
        ("scale-data", "siltmq-tenth", "cpu_us_per_msg", 119, "≤ 1.2 met"),
        ("scale-data", "siltmq-tenth", "cpu_us_per_msg", 121, "≤ 1.2 **missed**"),
        ("tls", "kafka", "cpu_s_per_gb", 101, "**loss**"),
        ("tls", "kafka", "mb_per_s", 101, ""),
        ("tls", "siltmq-plaintext", "mb_per_s", 50, ""),
    ],
)
def test_every_target_and_every_loss_to_another_broker_is_told(name, peer, metric, ours, verdict):
    sides = {"ours": [{metric: ours}], "theirs": [{metric: 100}]}
    assert tables.results(rows_of(Comparison(name, peer, (metric,)), sides))[1][-1] == verdict


def test_one_side_alone_has_no_ratio():
    assert tables.results(rows_of(BULK, {"ours": samples(200)}))[1][3:] == ["200", "", "", ""]


def test_a_comparison_takes_the_two_sides_that_it_names():
    comparison = Comparison("noisy", "siltmq-quiet", ("mb_per_s",), theirs="quiet")
    sides = {"ours": samples(200), "theirs": samples(400), "quiet": samples(100)}
    assert tables.results(rows_of(comparison, sides))[1][3:6] == ["200", "100", "2"]


def test_shares_come_only_from_the_rounds_of_the_first_metric():
    comparison = Comparison("keys", "siltmq-100k", ("find_ms",))
    assert tables.cores(rows_of(comparison, {"ours": [*samples(200), {"find_ms": 3}]}))[1:] == []


def test_figures_have_three_digits():
    values = (0.13649, 9.996, 1048.2, 9999, 202_675, 999_700, 11_595_546)
    assert [*map(tables.figure, values)] == ["0.136", "10", "1,050", "10k", "203k", "1M", "11.6M"]
