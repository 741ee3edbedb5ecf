from random import Random

import pytest

from siltmq._histogram import Durations, Histogram


def durations_of(times_s):
    histogram = Histogram()
    for time_s in times_s:
        histogram.observe(time_s)
    return Durations.of([histogram])


@pytest.mark.parametrize("median_s", [0.0003, 0.002, 0.04])
@pytest.mark.parametrize("share", [0.5, 0.99])
def test_a_percentile_is_within_a_seventh_of_the_truth(median_s, share):
    rng = Random(0)
    times_s = sorted(median_s * rng.lognormvariate(0, 0.7) for _ in range(5000))
    estimate_s = durations_of(times_s).quantile_s(share)
    assert estimate_s == pytest.approx(times_s[int(share * 5000)], rel=1 / 7)


def test_no_samples_have_no_percentile_and_endless_ones_the_last_bound():
    assert Durations().quantile_s(0.5) is None
    assert durations_of([3600]).quantile_s(0.5) == 30
