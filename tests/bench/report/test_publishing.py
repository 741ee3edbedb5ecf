import json
import shutil

import pytest

from bench import running
from bench.errors import BenchError
from bench.plan import Plan
from bench.report import plot
from bench.report.publishing import PAGE, PLOT, RESULTS_FILE, ROOT, RUN_FILE, Publication
from bench.report.rows import rows_of
from bench.trials.rounds import Measurement
from bench.workloads import Comparison, Workload

BULK = Comparison("bulk", "kafka", ("mb_per_s",))
BULK_ROCKETMQ = Comparison("bulk", "rocketmq", ("mb_per_s",))
LARGE = Comparison("large", "kafka", ("mb_per_s",))
SECTIONS = "".join(
    f"<!-- {name}: begin -->\n<!-- {name}: end -->\n" for name in ("results", "cores")
)


@pytest.fixture
def root(tmp_path):
    for directory in ("bench", "docs"):
        (tmp_path / directory).mkdir()
    (tmp_path / RUN_FILE).write_text('{"conditions": [], "rows": []}')
    (tmp_path / PAGE).write_text(f"before\n{SECTIONS}after\n")
    return tmp_path


@pytest.fixture
def no_plot(monkeypatch):
    monkeypatch.setattr(plot, "draw", lambda *_: None)  # it is slow


def publish(root, comparison, rates, conditions="Once."):
    samples = {"ours": [{"mb_per_s": rate} for rate in rates], "theirs": [{"mb_per_s": 400}]}
    Publication(root).add(rows_of(comparison, samples), conditions)


def medians(root):
    rows = json.loads((root / RESULTS_FILE).read_text())
    return [(row["workload"], row["peer"], row["ours"]) for row in rows]


def test_publishing_writes_the_medians_and_replaces_only_the_pages_results(root, no_plot):
    publish(root, BULK, [987])
    publish(root, BULK, [500, 100, 200])

    assert json.loads((root / RESULTS_FILE).read_text()) == [
        {"workload": "bulk", "metric": "mb_per_s", "peer": "kafka", "ours": 200, "theirs": 400}
    ]
    page = (root / PAGE).read_text()
    assert page.startswith("before\n<!-- results: begin -->\n| workload |")
    assert "| 200 (100 to 500) | 400 | 0.5 | ≥ 1 **missed** |\n\nOnce.\n<!-- results: end" in page
    assert page.endswith("<!-- cores: end -->\nafter\n")
    assert "987" not in page


def test_a_figure_of_zero_is_in_the_table_and_not_in_the_plot(root):
    publish(root, BULK, [1])
    publish(root, LARGE, [0])
    assert ["large" in (root / path).read_text() for path in (PAGE, PLOT)] == [True, False]


def test_other_rows_stay_with_the_conditions_of_their_own_run(root, no_plot):
    for comparison in (BULK_ROCKETMQ, LARGE, BULK):
        publish(root, comparison, [1], "Then.")
    publish(root, BULK, [2], "Now.")

    assert medians(root) == [("bulk", "kafka", 2), ("large", "kafka", 1), ("bulk", "rocketmq", 1)]
    assert "- `bulk`: Now.\n- `large`, `bulk` beside RocketMQ: Then.\n" in (root / PAGE).read_text()


class Failing:
    def run(self, plan):
        yield Measurement("ours", {"mb_per_s": 9})
        raise BenchError("a message is missing")


class Steady:
    def run(self, plan):
        return (Measurement(side, {"mb_per_s": 5}) for side in plan.sides)


def test_a_failed_workload_keeps_its_old_rows_and_is_left_to_continue(root, no_plot, monkeypatch):
    monkeypatch.setattr(running, "conditions", lambda _: "Now.")
    publish(root, BULK, [1])
    failing, steady = Workload(Failing(), [BULK]), Workload(Steady(), [LARGE])

    _, failed = running.run_each([failing, steady], Plan(root), Publication(root))

    assert failed == [failing]
    assert medians(root) == [("bulk", "kafka", 1), ("large", "kafka", 5)]
    assert [Publication(root).is_current(*each.keys) for each in (BULK, LARGE)] == [False, True]


def test_the_committed_page_plot_and_results_are_those_of_the_committed_run(root):
    for path in (RUN_FILE, PAGE):
        shutil.copy(ROOT / path, root / path)
    Publication(root).render()
    for path in (PAGE, PLOT, RESULTS_FILE):
        assert (root / path).read_text() == (ROOT / path).read_text(), path
