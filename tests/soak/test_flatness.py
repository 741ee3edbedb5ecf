import random

import pytest

from tests.soak.flatness import WARM_UP_S, Gauge, growth

GAUGE = Gauge("memory", slack=1, slack_ratio=0.02)


def kinds(value_at):
    samples = [(at_s, value_at(at_s)) for at_s in range(0, 1800, 10)]
    return [anomaly.kind for anomaly in growth({GAUGE: samples})]


@pytest.mark.parametrize(
    "value_at",
    [
        lambda at_s: 100,
        lambda at_s: min(at_s, WARM_UP_S),
        lambda at_s: at_s % 130,
        lambda at_s: 500 if at_s == 1700 else 100,
        lambda at_s: random.Random(at_s).gauss(100, 10),
    ],
    ids=["level", "warming up", "sawtooth", "spike", "noise"],
)
def test_a_figure_that_only_goes_up_and_down_is_flat(value_at):
    assert not kinds(value_at)


@pytest.mark.parametrize(
    "value_at",
    [
        lambda at_s: 100 + at_s / 250,
        lambda at_s: at_s % 130 + at_s / 10,
        lambda at_s: 100 if at_s < 1200 else 110,
        lambda at_s: 5000 if at_s == 400 else at_s,
    ],
    ids=["slow leak", "leak under a sawtooth", "step", "leak after a spike"],
)
def test_growth_is_caught(value_at):
    assert kinds(value_at) == ["grows"]


def test_too_few_samples_prove_nothing():
    [anomaly] = growth({GAUGE: [(WARM_UP_S + n, 100) for n in range(5)]})
    assert anomaly.kind == "too few samples"
