"""The result of a replay, as `--json` prints it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from siltmq._figures import spell_seconds
from siltmq._traffic.capture.reader import Capture
from siltmq._traffic.distribution import Distribution
from siltmq._traffic.replay.timeline import Step
from siltmq._traffic.reporting.broker_figures import BrokerFigures

if TYPE_CHECKING:
    from siltmq._traffic.client.connection import Connection
    from siltmq._traffic.replay.replayer import Outcome

_TOLERATED_DELAY_S = 0.02
_SATURATED_SHARE = 0.9
_DELETION_HINT = "If retention or compaction took them, use new topics and --timestamps now."


@dataclass(frozen=True)
class Percentiles:
    p50_ms: float | None
    p90_ms: float | None
    p99_ms: float | None
    p999_ms: float | None
    max_ms: float | None


@dataclass(frozen=True, kw_only=True)
class Point:
    time_s: float
    scheduled_per_s: float
    acknowledged_per_s: float
    consumed_per_s: float
    bytes_per_s: float
    produce: Percentiles
    end_to_end: Percentiles
    replayer_delay: Percentiles


@dataclass(frozen=True, kw_only=True)
class Report:
    capture: str
    is_shape: bool
    is_cut: bool
    target: str
    topics: list[str]
    speed: float | None
    began_ms: int
    duration_s: float
    messages: int
    """In the capture."""
    sent: int
    acknowledged: int
    consumed: int
    failed: int
    lost: int
    """Acknowledged, and not read back."""
    errors: dict[str, int]
    is_interrupted: bool
    problems: list[str]
    """Why the replay failed, if it did."""
    warnings: list[str]
    messages_per_s: float
    bytes_per_s: float
    reread_per_s: float | None
    produce: Percentiles
    end_to_end: Percentiles
    replayer_delay: Percentiles
    replayer_kept_up: bool
    broker: BrokerFigures | None
    timeline: list[Point]


def make_report(
    capture: Capture,
    connection: "Connection",
    topics: list[str],
    speed: float | None,
    outcome: "Outcome",
    broker: BrokerFigures | None,
    warnings: Sequence[str],
) -> Report:
    ledger, timeline = outcome.ledger, outcome.ledger.timeline
    total = timeline.total()
    lost = ledger.acknowledged - ledger.consumed - ledger.untraceable
    shortfall = _replayer_shortfall(outcome, total, speed)
    span_s = ledger.last_acknowledged_s or 1
    return Report(
        capture=capture.path.name,
        is_shape=capture.source.is_shape,
        is_cut=capture.is_cut,
        target=connection.address,
        topics=topics,
        speed=speed,
        began_ms=outcome.began_ms,
        duration_s=outcome.duration_s,
        messages=capture.messages,
        sent=ledger.sent,
        acknowledged=ledger.acknowledged,
        consumed=ledger.consumed,
        failed=ledger.sent - ledger.acknowledged,
        lost=lost,
        errors=dict(ledger.errors.most_common()),
        is_interrupted=outcome.is_interrupted,
        problems=list(_problems(outcome, lost, capture.messages - ledger.sent)),
        warnings=[
            *capture.warnings,
            *filter(None, [shortfall]),
            *_replay_warnings(outcome, speed),
            *_broker_warnings(broker, len(connection.brokers), ledger.acknowledged),
            *warnings,
        ],
        messages_per_s=ledger.acknowledged / span_s,
        bytes_per_s=total.acknowledged_bytes / span_s,
        reread_per_s=None if outcome.reread is None else outcome.reread / outcome.reread_s,
        produce=_percentiles(total.produce),
        end_to_end=_percentiles(total.end_to_end),
        replayer_delay=_percentiles(total.replayer_delay),
        replayer_kept_up=shortfall is None,
        broker=broker,
        timeline=[_point(step, n, timeline.step_s) for n, step in enumerate(timeline.steps)],
    )


def _problems(outcome: "Outcome", lost: int, unsent: int) -> Iterator[str]:
    if outcome.abandoned:
        yield f"It gave up, with {unsent:,} messages unsent: {outcome.abandoned}."
    for why, count in outcome.ledger.errors.most_common():
        yield f"{count:,} failed: {why}."
    if outcome.reread is not None and (gone := outcome.ledger.consumed - outcome.reread) > 0:
        yield f"{gone:,} were gone at the second reading. {_DELETION_HINT}"
    if lost:
        yield f"{lost:,} were acknowledged and not read back. {_DELETION_HINT}"


def _replayer_shortfall(outcome: "Outcome", total: Step, speed: float | None) -> str | None:
    if speed is None:
        if outcome.idle_s >= (1 - _SATURATED_SHARE) * outcome.duration_s:
            return None
        return "The replayer was the limit, so the target may take more than this."
    delay_s = total.replayer_delay.percentile(99) or 0
    if delay_s <= _TOLERATED_DELAY_S:
        return None
    return (
        f"The replayer couldn't keep up: by itself it sent 1% of the messages"
        f" {spell_seconds(delay_s)} late or more, and the latencies include that."
        " Lower --speed, or give it a core of its own."
    )


def _replay_warnings(outcome: "Outcome", speed: float | None) -> Iterator[str]:
    ledger = outcome.ledger
    if outcome.is_interrupted:
        yield f"It was interrupted after {ledger.sent:,} messages."
    if speed and outcome.held_s > _TOLERATED_DELAY_S:
        yield (
            f"The target couldn't keep up: sending waited for it for"
            f" {spell_seconds(outcome.held_s)}, and the latencies include that."
        )
    if ledger.strangers:
        yield f"{ledger.strangers:,} other messages were read: duplicates, or another producer's."
    if ledger.untraceable:
        yield f"{ledger.untraceable:,} were acknowledged without an offset, and not looked for."


def _broker_warnings(broker: BrokerFigures | None, nodes: int, acknowledged: int) -> Iterator[str]:
    if broker is None:
        return
    if broker.nodes < nodes:
        yield (
            f"The broker's figures are of {broker.nodes} of {nodes} nodes."
            " Name all, as in --server URL,URL."
        )
    elif broker.messages_in < acknowledged:
        yield f"--server counted only {broker.messages_in:,} messages. Is it the same cluster?"
    elif broker.messages_in > 1.1 * acknowledged:
        yield f"The broker's figures include other traffic: {broker.messages_in:,} messages in all."


def _point(step: Step, index: int, step_s: float) -> Point:
    return Point(
        time_s=index * step_s,
        scheduled_per_s=step.scheduled / step_s,
        acknowledged_per_s=step.acknowledged / step_s,
        consumed_per_s=step.consumed / step_s,
        bytes_per_s=step.acknowledged_bytes / step_s,
        produce=_percentiles(step.produce),
        end_to_end=_percentiles(step.end_to_end),
        replayer_delay=_percentiles(step.replayer_delay),
    )


def _percentiles(times: Distribution) -> Percentiles:
    seconds = map(times.percentile, (50, 90, 99, 99.9, 100))
    return Percentiles(*(None if each is None else round(each * 1000, 3) for each in seconds))
