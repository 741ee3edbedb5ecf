"""What the broker is doing now, as the planner's inputs."""

from dataclasses import dataclass
from fractions import Fraction
from math import ceil
from typing import TYPE_CHECKING

from siltmq._broker.access.caller import Caller, Operation
from siltmq._broker.history.window import Window
from siltmq._broker.topics.topic import Topic
from siltmq._config.units import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS
from siltmq._planning.footprint import footprint

if TYPE_CHECKING:
    from siltmq._broker.core import BrokerCore

_HOUR_S, _DAY_S = HOUR_MS // SECOND_MS, DAY_MS // SECOND_MS
_WEIGHED_TOPICS = 100
_SPAN_UNITS = {"d": DAY_MS, "h": HOUR_MS, "min": MINUTE_MS, "s": SECOND_MS, "ms": 1}


@dataclass(frozen=True)
class Workload:
    inputs: dict[str, str]
    """As the planner reads them. The size and the rate are missing while there is no traffic."""
    notes: list[str]


async def observe(core: "BrokerCore", caller: Caller) -> Workload:
    """Of the last day, or since the nodes started. Raises RefusedError."""
    caller.require_on_broker(Operation.DESCRIBE)
    found, settings = await core.history.windows(_DAY_S), core.settings
    workload = Workload({"nodes": str(len(found.by_node) + len(found.silent_nodes))}, [])
    workload.notes.extend(
        f"Node {node} didn't answer, so its traffic is missing." for node in found.silent_nodes
    )
    await _add_traffic(workload, core, caller, list(found.by_node.values()))
    await _add_keeping(workload, core, caller)
    if settings.tier_warm_dir:
        workload.inputs["warm_after"] = _spell_span(settings.tier_warm_after_ms)
    if settings.tier_cold_url:
        workload.inputs["cold_after"] = _spell_span(settings.tier_cold_after_ms)
    return workload


async def _add_traffic(
    workload: Workload, core: "BrokerCore", caller: Caller, windows: list[Window]
) -> None:
    if not (messages := sum(each.messages_in for each in windows)):
        workload.notes.append(
            "The broker has had no messages in the last day, or since it started."
        )
        return
    rates: list[float | None] = [sum(each.per_s(each.messages_in) for each in windows)]
    for span_s in _HOUR_S, _DAY_S:
        rates += (await core.history.series(caller, span_s)).series["messages_in_per_s"]
    peak = max(filter(None, rates), default=messages)
    bytes_in = sum(each.bytes_in for each in windows)
    batch = Fraction(max(1, messages // max(1, sum(each.produce.samples for each in windows))))
    # The planner adds the headers of records and batches, which these bytes have already.
    wire = Fraction(bytes_in, messages)
    headers = footprint(wire, batch, Fraction(1), Fraction(0)).wire - wire
    workload.inputs.update(
        size=str(max(1, ceil(wire - headers))),
        rate=str(ceil(peak)) if peak >= 1 else f"{ceil(peak * _DAY_S)}/day",
        batch=str(batch),
        consumers=str(max(1, round(sum(each.bytes_out for each in windows) / bytes_in))),
    )
    seen_s = max(each.duration_s for each in windows)
    seen = f"{seen_s / _HOUR_S:.0f} h" if seen_s >= 2 * _HOUR_S else f"{ceil(seen_s / 60)} min"
    workload.notes.append(f"The rate is the peak of {seen}; the size is the mean, as compressed.")


async def _add_keeping(workload: Workload, core: "BrokerCore", caller: Caller) -> None:
    """The retention is the mean over the busiest topics, by their bytes."""
    weighed: list[tuple[Topic, float]] = []
    busiest = await core.inventory.topics(caller, order="busiest", limit=_WEIGHED_TOPICS)
    weights = {row.name: row.bytes_per_s for row in busiest.topics if row.bytes_per_s}
    if not weights:
        largest = await core.inventory.topics(caller, order="largest", limit=_WEIGHED_TOPICS)
        weights = {row.name: row.size_bytes for row in largest.topics if row.size_bytes}
    for name, weight in weights.items():
        if topic := core.topics.get(caller.qualify(name)):
            weighed.append((topic, weight))

    factors = (core.nodes.factor_of(topic.shard_id(0)) for topic, _ in weighed)
    replicas = max(factors, default=core.nodes.default_factor())
    workload.inputs["replicas"] = str(min(replicas, int(workload.inputs["nodes"])))
    spans = [(topic.settings.retention_ms, weight) for topic, weight in weighed]
    spans = spans or [(core.settings.log_retention_ms, 1)]
    if limited := [(span_ms, Fraction(weight)) for span_ms, weight in spans if span_ms >= 0]:
        mean_ms = sum(ms * weight for ms, weight in limited) / sum(weight for _, weight in limited)
        unit_ms = MINUTE_MS if mean_ms > HOUR_MS else SECOND_MS
        workload.inputs["retention"] = _spell_span(max(1, ceil(mean_ms / unit_ms)) * unit_ms)
    if len(limited) < len(spans):
        workload.notes.append("Some messages are kept forever, so give the retention to plan for.")


def _spell_span(span_ms: int) -> str:
    unit = next(unit for unit, unit_ms in _SPAN_UNITS.items() if not span_ms % unit_ms)
    return f"{span_ms // _SPAN_UNITS[unit]}{unit}"
