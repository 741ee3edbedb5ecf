"""Each tenant's usage of this node, and its limits, as Prometheus metrics."""

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from siltmq._broker.access.tenants import CHANGEABLE
from siltmq._broker.core import BrokerCore
from siltmq._loop.turns import Turns

_COUNTERS = (
    ("in_bytes", "bytes_in", "Bytes that its producers have sent."),
    ("out_bytes", "bytes_out", "Bytes sent to its consumers."),
    ("messages_in", "messages_in", "Messages stored in its topics."),
    ("messages_out", "messages_out", "Messages sent to its consumers."),
)
_GAUGES = (
    ("stored_bytes", "stored_bytes", "Its bytes in the shards that this node leads."),
    ("pending_timers", "pending_timers", "Its delayed and half messages in those shards."),
    ("connections", "connections", "Its open connections, of all protocols."),
    ("cache_bytes", "cache_bytes", "Its bytes in the cache pool."),
    ("queues", "queues", "Partitions of its topics, in the whole cluster."),
    ("groups", "groups", "Its groups, if this node coordinates them."),
    ("transactional_ids", "transactional_ids", "Its transactional ids, likewise."),
)


async def tenant_metrics(core: BrokerCore, tenant: str | None = None) -> list[Metric]:
    """Of one tenant, or of all."""
    plain = {field: _counter(name, doc) for name, field, doc in _COUNTERS}
    plain |= {field: _gauge(name, doc) for name, field, doc in _GAUGES}
    throttled = _counter("throttled_seconds", "Time in which a client was held up.", "direction")
    refusals = _counter("refusals", "Batches and requests that a limit has refused.", "limit")
    limits, turns = _gauge("limit", "The limits that are set.", "limit"), Turns(32)
    for name, usage in (await core.limits.usage.here(tenant)).items():
        for field, family in plain.items():
            family.add_metric([name], getattr(usage, field))
        throttled.add_metric([name, "produce"], usage.produce_throttled_ms / 1000)
        throttled.add_metric([name, "fetch"], usage.fetch_throttled_ms / 1000)
        for limit, count in usage.refusals.items():
            refusals.add_metric([name, limit], count)
        for key in CHANGEABLE:
            value = getattr(core.access.tenants.by_name.get(name), key, None)
            if isinstance(value, int | float):
                limits.add_metric([name, key.removeprefix("max_")], value)
        await turns.step()
    return [*plain.values(), throttled, refusals, limits]


def _counter(name: str, doc: str, *labels: str) -> CounterMetricFamily | GaugeMetricFamily:
    return CounterMetricFamily(f"siltmq_tenant_{name}", doc, labels=["tenant", *labels])


def _gauge(name: str, doc: str, *labels: str) -> CounterMetricFamily | GaugeMetricFamily:
    return GaugeMetricFamily(f"siltmq_tenant_{name}", doc, labels=["tenant", *labels])
