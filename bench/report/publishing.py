"""Keeps the published rows in bench/run.json, and writes all that is made from them."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.report import tables
from bench.report.rows import Row, Spread
from bench.targets import RowKey
from bench.workloads import ROW_KEYS

ROOT = Path(__file__).parents[2]
RUN_FILE, RESULTS_FILE = Path("bench/run.json"), Path("bench/results.json")
PAGE, PLOT = Path("docs/benchmarks.md"), Path("docs/benchmarks.svg")


@dataclass(frozen=True)
class _Entry:
    row: Row
    conditions: str
    is_due: bool = False  # a later run set out to replace it, and hasn't yet


class Publication:
    def __init__(self, root: Path = ROOT) -> None:
        self._root = root
        stored = json.loads((root / RUN_FILE).read_text())
        entries = (_entry(each, stored["conditions"]) for each in stored["rows"])
        self._entries = {entry.row.key: entry for entry in entries}

    def is_current(self, key: RowKey) -> bool:
        return key in self._entries and not self._entries[key].is_due

    def begin(self, keys: Iterable[RowKey]) -> None:
        """Note the rows that a run is going to replace, so that another can continue it."""
        for key in self._entries.keys() & keys:
            entry = self._entries[key]
            self._entries[key] = _Entry(entry.row, entry.conditions, is_due=True)
        self._store()

    def add(self, rows: Sequence[Row], conditions: str) -> None:
        self._entries |= {row.key: _Entry(row, conditions) for row in rows}
        self._store()
        self.render()

    def render(self) -> None:
        from bench.report import plot  # matplotlib takes a second to load

        rows = [entry.row for entry in self._in_order()]
        (self._root / RESULTS_FILE).write_text(json.dumps([*map(_medians, rows)], indent=2) + "\n")
        sections = {
            "results": f"{tables.markdown(tables.results(rows))}\n\n{self._conditions()}",
            "cores": tables.markdown(tables.cores(rows)),
        }
        page = (self._root / PAGE).read_text()
        for name, text in sections.items():
            before, _, after = re.split(f"<!-- {name}: (?:begin|end) -->", page)
            page = f"{before}<!-- {name}: begin -->\n{text}\n<!-- {name}: end -->{after}"
        (self._root / PAGE).write_text(page)
        plot.draw(rows, self._root / PLOT)

    def _in_order(self) -> list[_Entry]:
        return [self._entries[key] for key in ROW_KEYS if key in self._entries]

    def _conditions(self) -> str:
        labels: dict[str, dict[str, None]] = defaultdict(dict)
        for entry in self._in_order():
            workload, peer, _ = entry.row.key
            beside = " beside RocketMQ" if peer.startswith("rocketmq") else ""
            labels[entry.conditions][f"`{workload}`{beside}"] = None
        if len(labels) == 1:
            return next(iter(labels))
        return "\n".join(f"- {', '.join(names)}: {text}" for text, names in labels.items())

    def _store(self) -> None:
        """One row to a line."""
        entries = self._in_order()
        conditions = list(dict.fromkeys(entry.conditions for entry in entries))
        rows = ",\n".join(json.dumps(_stored(entry, conditions)) for entry in entries)
        text = f'{{"conditions": {json.dumps(conditions, indent=0)},\n"rows": [\n{rows}\n]}}\n'
        (self._root / RUN_FILE).write_text(text)


def _medians(row: Row) -> dict[str, Any]:
    assert row.ours
    assert row.theirs
    workload, peer, metric = row.key
    medians = {"ours": row.ours.median, "theirs": row.theirs.median}
    return {"workload": workload, "metric": metric, "peer": peer, **medians}


def _stored(entry: _Entry, conditions: list[str]) -> dict[str, Any]:
    return {
        **vars(entry.row),
        "conditions": conditions.index(entry.conditions),
        **({"is_due": True} if entry.is_due else {}),
    }


def _entry(stored: dict[str, Any], conditions: list[str]) -> _Entry:
    sides = (Spread(*stored["ours"]), Spread(*stored["theirs"]))
    row = Row(RowKey(*stored["key"]), *sides, stored["shares"])
    return _Entry(row, conditions[stored["conditions"]], stored.get("is_due", False))
