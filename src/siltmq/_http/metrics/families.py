"""Makes Prometheus's metric families, each under the prefix `siltmq_`."""

from collections.abc import Mapping, Sequence
from itertools import accumulate

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

from siltmq._histogram import BOUNDS_S, Durations, Histogram


def counter(name: str, doc: str, value: float) -> Metric:
    return CounterMetricFamily(f"siltmq_{name}", doc, value)


def counters(name: str, doc: str, label: str, series: Mapping[str, float]) -> Metric:
    family = CounterMetricFamily(f"siltmq_{name}", doc, labels=[label])
    for label_value, value in series.items():
        family.add_metric([label_value], value)
    return family


def gauge(name: str, doc: str, value: int) -> Metric:
    return GaugeMetricFamily(f"siltmq_{name}", doc, value)


def gauges(
    name: str, doc: str, labels: list[str], series: Mapping[tuple[str, ...], float]
) -> Metric:
    family = GaugeMetricFamily(f"siltmq_{name}", doc, labels=labels)
    for label_values, value in series.items():
        family.add_metric(label_values, value)
    return family


def histograms(
    name: str,
    doc: str,
    labels: list[str],
    series: Mapping[tuple[str, ...], Histogram | Durations],
    bounds_s: Sequence[float] = BOUNDS_S,
) -> Metric:
    """`bounds_s` may be some of the usual ones."""
    family = HistogramMetricFamily(f"siltmq_{name}", doc, labels=labels)
    shown = {BOUNDS_S.index(bound): str(bound) for bound in bounds_s} | {len(BOUNDS_S): "+Inf"}
    for label_values, histogram in series.items():
        counts = list(accumulate(histogram.counts))
        buckets = [(bound, counts[index]) for index, bound in shown.items()]
        family.add_metric(label_values, buckets, histogram.total_s)
    return family
