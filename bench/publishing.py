"""Puts results into results.json and the docs, in place of the same comparisons' older rows."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import Any

from bench import report
from bench.plan import SIDES, Plan, WireProtocol
from bench.workloads import WORKLOADS, Comparison

RESULTS_FILE = Path(__file__).with_name("results.json")
DOCS_PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"

_BEGIN, _END = "<!-- results: begin -->", "<!-- results: end -->"
_COMPARISONS = [each for workload in WORKLOADS for each in workload.comparisons]
_ORDER = [(each.name, each.peer) for each in _COMPARISONS]

_Key = tuple[str, str]  # a comparison's name and peer


def publish(
    results: Sequence[report.Result],
    plan: Plan,
    results_file: Path = RESULTS_FILE,
    page: Path = DOCS_PAGE,
) -> None:
    before, _, rest = page.read_text().partition(_BEGIN)
    section, _, after = rest.partition(_END)
    medians = _published_medians(results_file.read_text())
    rows, conditions = _published_rows(section), _published_conditions(section)
    for result in results:
        key = (result.comparison.name, result.comparison.peer)
        medians[key], rows[key] = _medians(result), report.rows_of(result)
        conditions[_label(result.comparison)] = report.conditions(plan, result.comparison.protocol)

    listed = [each for key in _ORDER for each in medians[key]]
    results_file.write_text(json.dumps(listed, indent=2) + "\n")
    table = report.aligned([row for key in _ORDER for row in rows[key]])
    page.write_text(f"{before}{_BEGIN}\n{table}\n\n{_listed(conditions)}{_END}{after}")


def _medians(result: report.Result) -> list[dict[str, Any]]:
    return [
        {
            "workload": result.comparison.name,
            "metric": metric,
            "peer": result.comparison.peer,
            **{side: round(median(result.values(side, metric)), 3) for side in SIDES},
        }
        for metric in result.comparison.metrics
    ]


def _published_medians(text: str) -> dict[_Key, list[dict[str, Any]]]:
    medians = defaultdict(list)
    for each in json.loads(text):
        medians[each["workload"], each["peer"]].append(each)
    return medians


def _published_rows(section: str) -> dict[_Key, list[list[str]]]:
    rows = defaultdict(list)
    for line in re.findall(r"^\|(.*)\|$", section, re.MULTILINE)[2:]:
        cells = [cell.strip() for cell in line.split("|")]
        if cells[0]:  # only a comparison's first row names it
            key = (cells[0].strip("`"), cells[1].strip("`"))
        rows[key].append(cells)
    return rows


def _published_conditions(section: str) -> dict[str, str]:
    runs = re.findall(r"^- (`.*`): (.*(?:\n  .*)*)", section, re.MULTILINE)
    return {label: text for labels, text in runs for label in labels.split(", ")}


def _label(comparison: Comparison) -> str:
    """What was run, in the list of conditions."""
    beside = "" if comparison.protocol is WireProtocol.KAFKA else f" beside `{comparison.peer}`"
    return f"`{comparison.name}`{beside}"


def _listed(conditions: dict[str, str]) -> str:
    labels_by_text = defaultdict(list)
    for label in dict.fromkeys(map(_label, _COMPARISONS)):
        if label in conditions:
            labels_by_text[conditions[label]].append(label)
    return "".join(f"- {', '.join(labels)}: {text}\n" for text, labels in labels_by_text.items())
