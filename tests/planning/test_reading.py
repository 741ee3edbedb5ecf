from fractions import Fraction

import pytest

from siltmq._planning import InputError, read_inputs

GIVEN = {"size": "4KB", "rate": "20000", "retention": "3d"}


@pytest.mark.parametrize(
    ("field", "spellings"),
    [
        ("size", ["4000", "4 kb", "4,000", " 4K ", "4KB:100%", "max=4KB"]),
        ("size", ["1,000:90%,64KB:10%", "64 kb = 10 %; 1 KB = 90 %", "1KB:90% 2MB:0% 64KB:10%"]),
        ("size", ["p50=1KB,p99.9=1MB", "P999: 1 MB, median: 1,000", "p50=1000 p99.9=1MB"]),
        (
            "rate",
            ["20000", "20,000", "20k/s", "20 000 msgs/sec", "1.2M per minute", "72m/h", "2e4"],
        ),
        ("retention", ["3d", "3 Days", "72h", "259200000"]),
        ("compression", ["4", "4x", "4:1", "25%", "0.25"]),
        ("cold_after", ["", "none", "OFF"]),
    ],
)
def test_all_spellings_of_a_value_mean_the_same(field, spellings):
    assert len({read_inputs(GIVEN | {field: text}) for text in spellings}) == 1


def test_a_rate_may_be_below_one_a_second():
    assert read_inputs(GIVEN | {"rate": "43,200 a day"}).messages_per_s == Fraction(1, 2)


@pytest.mark.parametrize(
    ("field", "text", "words"),
    [
        ("size", "", "it is needed"),
        ("size", "0", "from 1 byte"),
        ("size", "big", "not a size"),
        ("size", "1KB:90%,64KB:20%", "add up to 110%"),
        ("size", "1KB:0.9,64KB:0.1", "not a mix"),
        ("size", "p50=64KB,p99=1KB", "p99 can't be smaller than p50"),
        ("size", "p50=1KB,p50=2KB", "twice"),
        ("size", "p200=1KB", "not a percentile"),
        ("rate", "0", "more than 0"),
        ("rate", "-5", "at least 0"),
        ("rate", "20.000", "ambiguous"),
        ("rate", "80MB/s", "not a number"),
        ("rate", "1e99", "too large"),
        ("rate", "5/moon", "not a rate"),
        ("retention", "3", "give a unit"),
        ("retention", "-1", "forever"),
        ("replicas", "1.5", "not a whole number"),
        ("nodes", "0", "at least 1"),
        ("compression", "zstd", "depends on the data"),
        ("compression", "0", "not a ratio"),
        ("headroom", "0.5", "from 1 to 10"),
        ("percentile", "best", "not a percentile"),
    ],
)
def test_a_wrong_value_is_refused_by_its_name(field, text, words):
    with pytest.raises(InputError, match=f"^{field}: .*{words}"):
        read_inputs(GIVEN | {field: text})


def test_replicas_need_as_many_nodes():
    with pytest.raises(InputError, match="nodes: 3 replicas need"):
        read_inputs(GIVEN | {"replicas": "3", "nodes": "2"})
