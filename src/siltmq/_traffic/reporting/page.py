"""A report as one HTML file, which loads nothing and runs nothing."""

from collections.abc import Iterator
from dataclasses import astuple
from datetime import UTC, datetime
from importlib.resources import files
from operator import attrgetter

from jinja2 import Environment, StrictUndefined

from siltmq._charts import STYLE, Line, bar_chart, line_chart
from siltmq._figures import spell
from siltmq._traffic.reporting import wording
from siltmq._traffic.reporting.report import Report


def render_page(report: Report) -> str:
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    template = environment.from_string(files(__package__).joinpath("report.html").read_text())
    return template.render(
        report=report,
        wording=wording,
        began=datetime.fromtimestamp(report.began_ms / 1000, UTC),
        chart_style=STYLE,
        charts=list(_charts(report)),
    )


def _charts(report: Report) -> Iterator[str]:
    # The replay ended within its last step, whose rates would look like a collapse.
    whole = report.timeline[:-1] or report.timeline

    def over_time(title: str, unit: str, fields: dict[str, str]) -> str:
        points = report.timeline if unit == "ms" else whole
        lines = [Line(label, list(map(attrgetter(f), points))) for label, f in fields.items()]
        return line_chart(title, [1000 * each.time_s for each in points], lines, unit)

    def spread(name: str) -> dict[str, str]:
        return {each: f"{name}.{each}_ms" for each in ("p50", "p99", "max")}

    rates = {"acknowledged": "acknowledged_per_s", "read": "consumed_per_s"}
    yield over_time("Messages", "/s", rates | {"due": "scheduled_per_s"})
    yield over_time("Bytes acknowledged", "bytes/s", {"keys, values and headers": "bytes_per_s"})
    yield over_time("Time to the acknowledgement", "ms", spread("produce"))
    yield over_time("Time from end to end", "ms", spread("end_to_end"))
    if report.speed is not None:
        yield over_time("The replayer's own delay", "ms", spread("replayer_delay"))
    yield bar_chart("End to end, overall", wording.PERCENTILES, astuple(report.end_to_end), "ms")
    if report.broker and report.broker.fsyncs:
        buckets = report.broker.fsync_buckets
        used = [index for index, (_, count) in enumerate(buckets) if count]
        shown = buckets[used[0] : used[-1] + 1]
        labels = ["longer" if ms is None else f"≤ {spell(ms, 'ms')}" for ms, _ in shown]
        yield bar_chart("Fsyncs by their time", labels, [count for _, count in shown])
