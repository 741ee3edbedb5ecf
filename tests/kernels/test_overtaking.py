from siltmq._errors import ErrorCode
from siltmq._kernels.overtaking import mark_overtakers, note_refusals
from tests.kernels.small_shard import (
    SmallShard,
    errors_of,
    writes_of,
)
from tests.support.batches import Record, build_batch

BATCH = build_batch([b"one", Record(None, b"key", 7, (("a", b"x"), ("", None))), bytes(70)])


def test_only_a_refused_producers_later_batches_count_as_overtaking():
    def batch(producer_id, sequence):
        return build_batch(
            [b"v"], producer_id=producer_id, producer_epoch=0, base_sequence=sequence
        )

    shard, awaited = SmallShard(), {}
    for error, is_noted in ((ErrorCode.CORRUPT_MESSAGE, False), (6, True)):
        refused = writes_of([(0, batch(7, 5)), (0, batch(7, 4)), (0, BATCH)])
        refused.refuse(error)
        assert note_refusals(refused, awaited, frozenset({6})) == is_noted
    sent = [
        (0, batch(7, 5)),
        (1, batch(7, 5)),
        (0, batch(8, 5)),
        (0, batch(7, 4)),
        (0, batch(7, 5)),
    ]
    writes = writes_of(sent)
    mark_overtakers(writes, awaited)
    shard.store(writes)
    assert errors_of(writes, 5) == [ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER, 0, 0, 0, 0]


def test_only_the_batches_right_behind_a_refused_one_get_its_error():
    def errors(*sequences, refusal=None):
        fields = {"producer_id": 7, "producer_epoch": 0}
        writes = writes_of(
            [(0, build_batch([b"a", b"b"], base_sequence=n, **fields)) for n in sequences]
        )
        writes.refuse(refusal) if refusal else shard.store(writes)
        note_refusals(writes, awaited, frozenset({passing}))
        return errors_of(writes, len(sequences))

    passing, gap = ErrorCode.NOT_ENOUGH_REPLICAS, ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER
    shard, awaited = SmallShard(), {}
    assert errors(0) == [0]
    assert errors(2, refusal=passing) == [passing]
    assert errors(4, 6, 10) == [passing, passing, gap]
    assert errors(4) == [gap]  # or a producer whose batches were lost would retry for ever
    assert errors(2, 4, 6, 8) == [0, 0, 0, 0]
