from bench import report
from bench.workloads import Comparison

BULK = Comparison("bulk", "kafka", ("mb_per_s", "cpu_s_per_gb"))


def samples(*rates):
    shares = {"broker_busy": 0.5, "client_busy": 1.0, "compiling": 0.02}
    return [{"mb_per_s": rate, "cpu_s_per_gb": 1000 / rate, **shares} for rate in rates]


def first_row(table):
    return [cell.strip() for cell in table.splitlines()[2].split("|")[1:-1]]


def test_the_table_has_medians_spread_ratio_and_busy_shares():
    result = report.Result(BULK, {"ours": samples(500, 100, 200), "theirs": samples(400)})
    assert first_row(report.table([result])) == [
        *("`bulk`", "`kafka`", "`mb_per_s`"),
        *("200 (100 to 500)", "400", "0.50", "50% / 50%", "100% / 100%", "2% / 2%"),
    ]


def test_one_side_alone_has_no_ratio():
    result = report.Result(BULK, {"ours": samples(200), "theirs": []})
    assert first_row(report.table([result]))[3:6] == ["200", "", ""]


def test_a_comparison_takes_the_two_sides_that_it_names():
    comparison = Comparison("noisy", "siltmq-quiet", ("mb_per_s",), theirs="quiet")
    sides = {"ours": samples(200), "theirs": samples(400), "quiet": samples(100)}
    assert first_row(report.table([report.Result(comparison, sides)]))[3:6] == [
        "200",
        "100",
        "2.00",
    ]


def test_busy_shares_come_only_from_the_rounds_of_the_first_metric():
    comparison = Comparison("replicated", "kafka-3s", ("failover_s",))
    result = report.Result(comparison, {"ours": [*samples(200), {"failover_s": 3}]})
    assert first_row(report.table([result]))[3:] == ["3", "", "", "", "", ""]
