import pytest

from tests.soak.workloads.audit import Copy, committed_records
from tests.support.batches import CONTROL, TRANSACTIONAL, build_batch, parse_batches


@pytest.mark.parametrize(
    ("start", "end", "messages", "changed"),
    [
        (0, 6, {0: "a", 1: "b", 3: "c", 5: "d"}, []),
        (1, 4, {1: "b", 3: "c"}, []),
        (0, 2, {0: "a", 1: "b"}, []),
        (0, 4, {0: "a", 3: "c"}, [1]),
        (0, 4, {0: "a", 1: "x", 3: "c"}, [1]),
        (0, 4, {0: "a", 1: "b", 2: "x", 3: "c"}, [2]),
    ],
    ids=["grown", "trimmed", "lagging", "lost", "altered", "filled in"],
)
def test_a_copy_may_only_grow_at_its_end_and_shrink_at_its_start(start, end, messages, changed):
    copy = Copy()
    assert not copy.compare(0, 4, {0: "a", 1: "b", 3: "c"})
    assert copy.compare(start, end, messages) == changed


def test_only_what_the_broker_calls_aborted_is_left_out():
    batches = [
        (b"aborted", 7, TRANSACTIONAL),
        (b"of another", 8, TRANSACTIONAL),
        (b"marker", 7, TRANSACTIONAL | CONTROL),
        (b"committed", 7, TRANSACTIONAL),
    ]
    data = b"".join(
        build_batch([value], base_offset=offset, producer_id=producer_id, flags=flags)
        for offset, (value, producer_id, flags) in enumerate(batches)
    )

    def values(aborted):
        return [record.value for record in committed_records(parse_batches(data), aborted)]

    assert values([(0, 7)]) == [b"of another", b"committed"]
    assert values([]) == [b"aborted", b"of another", b"committed"]
