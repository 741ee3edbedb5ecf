"""Days of traffic, as the stocks that a node would have taken of them."""

import pytest

from siltmq._broker.history.forecasting import Layout, forecast
from siltmq._broker.history.reading import DiskReading
from siltmq._broker.history.stocktaking import DataKind, Heap, Stock

GB, HOUR_S, DAY_S, STEP_S = 10**9, 3600, 86_400, 900
FOREVER = DataKind(None, False, False, False)
WEEK = FOREVER._replace(retention_s=7 * DAY_S)
SIZED = FOREVER._replace(has_size_limit=True)
COMPACTED = FOREVER._replace(compacts=True)


def steadily(gb_per_day):
    """The gigabytes written until some day."""
    return lambda day: gb_per_day * day


def outlooks(flows, age_days=2, *, others=lambda day: 0, limit_gb=0, warm_gb=0, **layout):
    """Of a disk of 1,000 GB that was empty at the start."""

    def heap(kind, written, day):
        expired_gb = written(max(0, day - kind.retention_s / DAY_S)) if kind.retention_s else 0
        size_bytes = (written(day) - expired_gb) * GB
        size_bytes = min(size_bytes, limit_gb * GB) if kind.has_size_limit else size_bytes
        return Heap(size_bytes, limit_gb * GB, written(day) * GB, size_bytes)

    def stock(day):
        heaps = {("/data", kind): heap(kind, written, day) for kind, written in flows.items()}
        own_bytes = sum(each.size_bytes for each in heaps.values())
        free_bytes = round((1000 - others(day)) * GB - own_bytes)
        disks = [DiskReading("/data", "hot", 1000 * GB, free_bytes, None)]
        disks += [DiskReading("/warm", "warm", warm_gb * GB, warm_gb * GB, None)] * bool(warm_gb)
        return Stock(disks, {"/data": own_bytes}, heaps)

    age_s = round(age_days * DAY_S)
    stocks = [(s, stock(s / DAY_S)) for s in range(max(0, age_s - DAY_S), age_s + 1, STEP_S)]
    usual = Layout({"/data": 1, "/warm": 2}, {}, {}, (), {}, 0, 60)
    return list(forecast(1, stocks, usual._replace(**layout)))


def days_left(*arguments, **keywords):
    return outlooks(*arguments, **keywords)[0].days_until_full


def test_what_is_kept_for_ever_fills_the_disk_up_to_its_reserve():
    (disk,) = outlooks({FOREVER: steadily(100)}, reserves={"/data": 50 * GB})
    assert (disk.outlook, disk.levels_off_at_bytes) == ("fills", None)
    assert (disk.growth_bytes_per_day, disk.days_until_full) == pytest.approx((100 * GB, 7.5))


def test_growth_that_retention_will_end_in_time_is_no_alarm():
    (disk,) = outlooks({WEEK: steadily(130)})
    assert (disk.outlook, disk.days_until_full) == ("levels off", None)
    assert (disk.growth_bytes_per_day, disk.levels_off_at_bytes) == pytest.approx((130e9, 910e9))


def test_growth_that_retention_would_end_too_late_is_one():
    assert days_left({WEEK: steadily(200)}) == pytest.approx(3)


def test_a_small_topic_without_retention_fills_what_a_large_one_with_it_leaves():
    assert days_left({WEEK: steadily(100), FOREVER: steadily(10)}) == pytest.approx(28)


def test_a_disk_that_has_levelled_off_is_steady():
    assert outlooks({WEEK: steadily(130)}, age_days=20)[0].outlook == "steady"


def test_more_traffic_is_noticed_while_an_old_burst_expires_just_as_fast():
    def written(day):
        return 200 * min(day, 1) + 200 * max(0, day - 7)

    assert 4 <= days_left({WEEK: written}, age_days=8) < 7


@pytest.mark.parametrize(("limit_gb", "days"), [(900, None), (1100, pytest.approx(8))])
def test_a_limit_on_size_counts_only_if_it_fits(limit_gb, days):
    assert days_left({SIZED: steadily(100)}, limit_gb=limit_gb) == days


def test_a_daily_peak_is_no_alarm():
    def written(day):
        return 100 * (day // 1 + max(0, day % 1 - 0.9) * 10)

    assert days_left({WEEK: written}, age_days=3) is None


def test_a_flood_after_a_quiet_day_is_one_within_the_hour():
    def written(day):
        return 200 * 24 * max(0, day - (2 - 1 / 24))

    assert days_left({WEEK: written}) == pytest.approx(4 / 24)


def test_an_import_that_has_ended_is_no_trend_on_a_new_node():
    assert days_left({FOREVER: lambda day: min(100, 2400 * day)}, age_days=0.125) is None


def test_other_programs_count_if_they_keep_growing_and_not_for_one_copy():
    assert days_left({}, others=steadily(100)) == pytest.approx(8)
    assert days_left({}, others=lambda day: 500 * (day > 1.9)) is None
    assert days_left({}, others=steadily(10_000), age_days=1 / 48) is None


def test_with_a_cold_tier_only_compacted_topics_can_fill_a_disk():
    tiers = {"cold": 3 * DAY_S}
    assert days_left({FOREVER: steadily(400)}, leave_after_s=tiers) is None
    assert days_left({COMPACTED: steadily(400)}, leave_after_s=tiers) == pytest.approx(0.5)


def test_the_warm_tier_fills_first_and_then_the_data_directory():
    hot, warm = outlooks({FOREVER: steadily(100)}, warm_gb=500, leave_after_s={"warm": 3 * DAY_S})
    assert (warm.days_until_full, hot.days_until_full) == pytest.approx((6, 13))


def test_a_new_node_does_not_guess_unless_its_disk_is_full_already():
    (disk,) = outlooks({FOREVER: steadily(100)}, age_days=0)
    assert (disk.outlook, disk.growth_bytes_per_day, disk.days_until_full) == (
        "unknown",
        None,
        None,
    )
    assert days_left({}, age_days=0, full={"/data"}) == 0
