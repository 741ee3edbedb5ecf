import json
import re

import pytest

from bench import publishing, report
from bench.plan import Plan
from bench.workloads import WORKLOADS
from tests.support import programs

COMPARISONS = {(c.name, c.peer): c for workload in WORKLOADS for c in workload.comparisons}
BULK, NOISY, QUIET = ("bulk", "kafka"), ("noisy", "kafka"), ("noisy", "siltmq-quiet")
BULK_ROCKETMQ = ("bulk", "rocketmq")


class Published:
    def __init__(self, directory):
        self.results_file, self.page = directory / "results.json", directory / "page.md"
        self.results_file.write_text("[]")
        self.page.write_text("before\n<!-- results: begin -->\n<!-- results: end -->\nafter\n")

    def publish(self, keys, *ours, repeats=3):
        results = []
        for comparison in map(COMPARISONS.get, keys):
            samples = {
                comparison.ours: [dict.fromkeys(comparison.metrics, value) for value in ours],
                comparison.theirs: [dict.fromkeys(comparison.metrics, 400)],
            }
            results.append(report.Result(comparison, samples))
        plan = Plan(self.page.parent, repeats=repeats)
        publishing.publish(results, plan, self.results_file, self.page)
        return results

    def medians(self):
        return json.loads(self.results_file.read_text())


@pytest.fixture
def published(tmp_path):
    programs.require(programs.java)  # the page names its version
    return Published(tmp_path)


def test_publishing_writes_the_medians_and_replaces_only_the_pages_results(published):
    published.publish([BULK], 123_456)
    results = published.publish([BULK], 500, 100, 200)

    assert published.medians() == [
        {"workload": "bulk", "metric": metric, "peer": "kafka", "ours": 200, "theirs": 400}
        for metric in ("mb_per_s", "cpu_s_per_gb")
    ]
    text = published.page.read_text()
    assert text.startswith(f"before\n<!-- results: begin -->\n{report.table(results)}\n\n- `bulk`:")
    assert text.endswith(".\n<!-- results: end -->\nafter\n")
    assert "123,456" not in text


def test_other_workloads_keep_their_rows_and_the_conditions_of_their_own_run(published):
    noisy = published.publish([NOISY, QUIET, BULK], 1, 2, 3)[:2]
    bulk = published.publish([BULK], 7, repeats=5)

    assert [(each["workload"], each["peer"], each["ours"]) for each in published.medians()] == [
        *[(*BULK, 7)] * 2,
        *[(*NOISY, 2)] * 3,
        (*QUIET, 2),
    ]
    text = published.page.read_text()
    assert report.table(bulk + noisy) in text
    runs = re.findall(r"^- (.*): run on .* in (\d) rounds.*\n  - Hardware.*\n  - Ver", text, re.M)
    assert runs == [("`bulk`", "5"), ("`noisy`", "3")]


def test_a_run_beside_rocketmq_keeps_the_same_workloads_rows_beside_kafka(published):
    kafka = published.publish([BULK], 1)
    published.publish([BULK_ROCKETMQ], 2)
    rocketmq = published.publish([BULK_ROCKETMQ], 3, repeats=5)

    assert [(each["peer"], each["ours"]) for each in published.medians()] == [
        *[("kafka", 1)] * 2,
        *[("rocketmq", 3)] * 2,
    ]
    text = published.page.read_text()
    assert report.table(kafka + rocketmq) in text
    runs = re.findall(r"^- (.*): run on .* in (\d) rounds.*\n.*\n  - Ver.*; (\w+) \d", text, re.M)
    assert runs == [("`bulk`", "3", "Kafka"), ("`bulk` beside `rocketmq`", "5", "RocketMQ")]


def test_the_real_page_and_results_survive_a_run_that_replaces_nothing(published):
    published.results_file.write_text(publishing.RESULTS_FILE.read_text())
    published.page.write_text(publishing.DOCS_PAGE.read_text())
    published.publish([])
    assert published.results_file.read_text() == publishing.RESULTS_FILE.read_text()
    assert published.page.read_text() == publishing.DOCS_PAGE.read_text()
