"""Holds the alert rules and the Grafana dashboard to Prometheus's parser, and to a real scrape."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from siltmq import Broker
from tests.support import programs
from tests.support.probes import consume, http_get, produce

ROOT = Path(__file__).parents[2]
ALERTS = ROOT / "deploy/prometheus-alerts.yml"
CASES = Path(__file__).with_name("alert_cases.yml")
DASHBOARD = json.loads((ROOT / "deploy/grafana.json").read_text())
TARGETS = [target for panel in DASHBOARD["panels"] for target in panel.get("targets", [])]
METRIC = re.compile(r"\b(?:siltmq|process)_\w+")
ADDED_BY_PROMETHEUS = {"job", "instance", "le"}


def promtool(*arguments, text=""):
    command = [programs.require(programs.promtool), *arguments]
    done = subprocess.run(command, input=text, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def scrape():
    with Broker(rocketmq=True, rocketmq_grpc=True) as broker:
        produce(broker, "orders", b"one")
        consume(broker, "orders")
        return http_get(f"{broker.http_url}/metrics?topic=orders")[1]


@pytest.fixture(scope="module")
def labels_by_metric(scrape):
    """A series with no sample shows no labels, so those are the docs'. TLS's own tests hold its."""
    row = re.compile(r"^\| `(siltmq_\w+)` \| \w+ \|([^|]*)\|", re.MULTILINE)
    of_tls = dict(row.findall((ROOT / "docs/tls.md").read_text()))
    documented = dict(row.findall((ROOT / "docs/metrics.md").read_text())) | of_tls
    served = re.findall(r"^# TYPE (\w+) (\w+)", scrape, re.MULTILINE)
    return {
        name + suffix: set(re.findall(r"\w+", documented.get(name, "")))
        for name, kind in [*served, *((name, "") for name in of_tls)]
        for suffix in (("_bucket", "_sum", "_count") if kind == "histogram" else ("",))
    }


def check_names(text, labels_by_metric):
    metrics = set(METRIC.findall(text))
    assert metrics <= labels_by_metric.keys()
    grouped = " ".join(re.findall(r"(?:by|without) \((.*?)\)", text))
    shown = re.findall(r"\{\{(?: \$labels\.)?(\w+) ?\}\}", text)
    used = {*re.findall(r"\w+", grouped), *shown, *re.findall(r'(\w+)=~?"', text)}
    assert used <= ADDED_BY_PROMETHEUS.union(*map(labels_by_metric.get, metrics)), text


def test_a_scrape_follows_the_conventions_of_prometheus(scrape):
    assert 'siltmq_partition_end_offset{partition="0",topic="orders"} 1.0' in scrape
    promtool("check", "metrics", text=scrape)


def test_the_rules_are_valid():
    promtool("check", "rules", "--lint-fatal", ALERTS)


def test_every_alert_fires_for_its_trouble_and_not_for_what_resembles_it():
    promtool("test", "rules", CASES)
    names = re.findall(r"- alert: (\w+)", ALERTS.read_text())
    assert re.findall(r"alertname: (\w+)", CASES.read_text()) == names


def test_the_rules_use_only_metrics_and_labels_that_exist(labels_by_metric):
    _, *rules = ALERTS.read_text().split("- alert: ")
    assert rules
    for rule in rules:
        check_names(rule, labels_by_metric)


def test_the_dashboard_uses_only_metrics_and_labels_that_exist(labels_by_metric):
    assert TARGETS
    for target in TARGETS:
        check_names(target["expr"] + " " + target.get("legendFormat", ""), labels_by_metric)
    for variable in DASHBOARD["templating"]["list"]:
        check_names(variable["query"], labels_by_metric)


def test_every_query_of_the_dashboard_parses(tmp_path):
    queries = [target["expr"].replace("$__rate_interval", "1m") for target in TARGETS]
    rules = [{"record": f"query_{n}", "expr": query} for n, query in enumerate(queries)]
    (path := tmp_path / "rules.yml").write_text(
        json.dumps({"groups": [{"name": "dashboard", "rules": rules}]})
    )
    promtool("check", "rules", path)
    variables = {variable["name"] for variable in DASHBOARD["templating"]["list"]}
    assert set(re.findall(r"\$(\w+)", " ".join(queries))) <= variables


def test_the_scrape_configuration_in_the_docs_is_valid(tmp_path):
    page = (ROOT / "docs/monitoring.md").read_text()
    (text,) = re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)
    (tmp_path / "prometheus.yml").write_text(text)
    (tmp_path / "siltmq.token").write_text("token")
    (tmp_path / ALERTS.name).write_text(ALERTS.read_text())
    promtool("check", "config", tmp_path / "prometheus.yml")
