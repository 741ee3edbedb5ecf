import pytest

from siltmq._config.gloss import glossed
from siltmq._config.units import SIZE, TIME


@pytest.mark.parametrize(
    ("key", "typed", "kind"),
    [
        ("retention.ms", "30d", TIME),
        ("retention.ms", "36h", TIME),
        ("segment.ms", "90min", TIME),
        ("segment.bytes", "1GiB", SIZE),
        ("retention.bytes", "500GB", SIZE),
    ],
)
def test_an_amount_is_also_shown_as_it_was_typed(key, typed, kind):
    value = str(int(kind.read(typed)))
    assert glossed(key, value) == f"{value} ({typed})"


@pytest.mark.parametrize(
    ("key", "value"),
    [("retention.ms", "-1"), ("flush.ms", "0"), ("a.bytes", "1048588"), ("view.source", "1000")],
)
def test_what_has_no_round_amount_stays_as_it_is(key, value):
    assert glossed(key, value) == value
