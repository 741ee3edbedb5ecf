from siltmq._config.units import DAY_MS, HOUR_MS, MINUTE_MS
from siltmq._rocketmq.remoting.node.meters import SAMPLE_MS, Flow, Meter


def test_a_meter_counts_the_last_minute_hour_and_day_and_forgets_the_rest():
    meter, end_ms = Meter(), 2 * DAY_MS
    for now_ms in range(0, end_ms, 5000):
        meter.add(now_ms, 5)
    spans_ms = MINUTE_MS, HOUR_MS, DAY_MS
    assert [meter.count(end_ms - 1, span_ms) for span_ms in spans_ms] == [60, 3600, 86_400]
    assert [meter.count(end_ms + HOUR_MS - 1, span_ms) for span_ms in spans_ms] == [0, 0, 82_800]


def test_a_flow_gives_rates_over_what_it_has_seen_and_the_totals_at_midnight():
    flow = Flow(100)
    assert flow.per_second(MINUTE_MS) == 0
    for total, is_new_day in (200, True), (600, True), (700, False):
        flow.sample(total, is_new_day)
    assert (flow.per_second(SAMPLE_MS), flow.per_second(MINUTE_MS)) == (10, 20)
    assert (flow.at_midnight_before, flow.at_last_midnight) == (200, 600)
