import random

import pytest

from siltmq._traffic.distribution import Distribution
from siltmq._traffic.errors import TrafficError
from siltmq._traffic.replay.ledger import Lane, Ledger
from siltmq._traffic.replay.replayer import Pacing, schedule
from siltmq._traffic.replay.timeline import MAX_STEPS, Timeline
from siltmq._traffic.reporting.broker_figures import BrokerWatch
from tests.support.traffic import message


def test_a_percentile_is_at_most_one_percent_too_high():
    chance, times = random.Random(3), Distribution()
    values = sorted(chance.lognormvariate(-5, 2) for _ in range(10_000))
    for value in values:
        times.add(value)
    for percent, rank in ((50, 5000), (99, 9900), (99.9, 9990), (100, 10_000)):
        assert values[rank - 1] <= times.percentile(percent) <= values[rank - 1] * 1.0101
    assert Distribution().percentile(50) is None


def test_a_long_timeline_has_few_steps_and_forgets_nothing():
    timeline = Timeline()
    for second in range(0, 86_400, 9):
        timeline.at(second).scheduled += 1
    assert len(timeline.steps) <= MAX_STEPS
    assert timeline.total().scheduled == 9600
    assert all(abs(step.scheduled - timeline.step_s / 9) < 1 for step in timeline.steps[:-1])


@pytest.mark.parametrize(
    ("pacing", "expected_s"),
    [
        (Pacing(), [0, 1, 61]),
        (Pacing(speed=0.1), [0, 10, 610]),
        (Pacing(speed=10, max_gap_ms=5000), [0, 0.1, 0.6]),
        (Pacing(speed=None), [0, 0, 0]),
    ],
)
def test_the_speed_scales_the_schedule(pacing, expected_s):
    due = schedule(map(message, (0, 1000, 61_000)), pacing)
    assert [due_s for due_s, _ in due] == pytest.approx(expected_s)


def test_latency_counts_from_when_a_message_was_due_whichever_answer_comes_first():
    ledger, lane = Ledger(), Lane()
    ledger.send(lane, due_s=1, replayer_delay_s=0, now_s=5)
    ledger.read(lane, offset=7, mark=1, now_s=6)
    ledger.acknowledge(lane, offset=7, mark=1, size_bytes=1, due_s=1, now_s=8)
    total = ledger.timeline.total()
    assert (total.end_to_end.largest, total.produce.largest, ledger.outstanding) == (5, 7, 0)


def test_a_skipped_or_replaced_message_is_missing_and_anothers_is_not_counted():
    ledger, lane = Ledger(), Lane()
    for offset in (0, 1, 3):
        ledger.send(lane, 0, 0, 0)
        ledger.acknowledge(lane, offset, offset, 1, 0, 0)
    for offset, mark in ((1, 99), (2, 2), (3, 3), (4, 4)):
        ledger.read(lane, offset, mark, 0)
    assert (ledger.consumed, ledger.missing, ledger.strangers, ledger.outstanding) == (1, 2, 3, 0)


def metrics(hits=0, misses=0, quick=0, slow=0, started=1):
    return f"""
process_start_time_seconds {started}
siltmq_page_cache_hits_total {hits}
siltmq_cache_pool_misses_total {misses}
siltmq_index_cache_hits_total {misses}
siltmq_index_cache_misses_total {hits}
siltmq_fsync_duration_seconds_bucket{{le="0.001"}} {quick}
siltmq_fsync_duration_seconds_bucket{{le="0.1"}} {quick + slow}
siltmq_fsync_duration_seconds_bucket{{le="+Inf"}} {quick + slow}
siltmq_fsync_duration_seconds_count {quick + slow}
siltmq_fsync_duration_seconds_sum {quick * 0.001 + slow * 0.1}
"""


def node(*readings):
    left = list(readings)

    def scrape():
        if not left:
            raise TrafficError("it is down")
        return left.pop(0)

    return scrape


def test_the_brokers_figures_are_the_differences_of_all_nodes_that_answer():
    watch = BrokerWatch(
        {
            "steady": node(metrics(1000, 1000, 500, 500), metrics(1020, 1010, 509, 500)),
            "restarted": node(metrics(5), metrics(10, slow=1, started=99)),
            "dead": node(metrics(7)),
        }
    )
    watch.begin()
    figures = watch.end()
    assert (figures.nodes, figures.cache_hit_rate, figures.index_hit_rate) == (2, 0.75, 0.25)
    assert (figures.fsync_mean_ms, figures.fsync_p99_ms) == pytest.approx((10.9, 100))
    assert figures.fsync_buckets == [(1, 9), (100, 1), (None, 0)]
    assert "restarted" in watch.warnings[0]
    assert "dead are left out" in watch.warnings[1]
