"""A report in words, the same for the terminal and the page."""

from dataclasses import astuple
from typing import NamedTuple

from siltmq._figures import spell, spell_seconds, spell_share
from siltmq._traffic.reporting.broker_figures import BrokerFigures
from siltmq._traffic.reporting.report import Report

PERCENTILES = "p50", "p90", "p99", "p99.9", "max"


class Figure(NamedTuple):
    name: str
    value: str
    detail: str


def headline(report: Report) -> str:
    what = f"the shape in {report.capture}" if report.is_shape else report.capture
    speed = "full speed" if report.speed is None else f"{report.speed:g}x"
    return f"Replayed {what} on {report.target} at {speed}, in {spell_seconds(report.duration_s)}."


def tally(report: Report) -> str:
    return (
        f"Sent {report.sent:,} of {report.messages:,} messages: {report.acknowledged:,}"
        f" acknowledged, {report.consumed:,} read back, {report.failed:,} failed,"
        f" {report.lost:,} lost."
    )


def figures(report: Report) -> list[Figure]:
    found = [
        Figure("Throughput", _per_s(report.messages_per_s), spell(report.bytes_per_s, "bytes/s"))
    ]
    if report.reread_per_s is not None:
        found.append(Figure("Second reading", _per_s(report.reread_per_s), "from the start"))
    return found + (_broker_figures(report.broker) if report.broker else [])


def latencies(report: Report) -> list[list[str]]:
    """Each row is a name, and the PERCENTILES."""
    rows = {"Acknowledged": report.produce, "End to end": report.end_to_end}
    if report.speed is not None:
        rows["Replayer's delay"] = report.replayer_delay
    return [[name, *(spell(ms, "ms") for ms in astuple(times))] for name, times in rows.items()]


def latency_basis(report: Report) -> str:
    if report.speed is None:
        return "At full speed, latency counts from the send, and is mostly time in a queue."
    return "Latency counts from the time when a message was due."


def _broker_figures(broker: BrokerFigures) -> list[Figure]:
    bound = broker.fsync_p99_ms
    p99 = "p99 beyond the last bucket" if bound is None else f"p99 up to {spell(bound, 'ms')}"
    reads = f"of {broker.cache_reads:,} reads, with {broker.cold_reads:,} cold reads"
    blocks = f"of {broker.index_reads:,} blocks"
    return [
        Figure("Cache hit rate", *_rate(broker.cache_hit_rate, reads, "nothing was read")),
        Figure("Index hit rate", *_rate(broker.index_hit_rate, blocks, "no block was needed")),
        Figure(
            "Fsync time",
            spell(broker.fsync_mean_ms, "ms"),
            f"mean of {broker.fsyncs:,}, {p99}" if broker.fsyncs else "there was none",
        ),
    ]


def _rate(share: float | None, detail: str, otherwise: str) -> tuple[str, str]:
    return (spell(None, ""), otherwise) if share is None else (spell_share(share), detail)


def _per_s(rate: float) -> str:
    return f"{rate:,.0f}/s" if rate >= 100 else f"{rate:.3g}/s"
