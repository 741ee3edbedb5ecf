import pytest

from siltmq._broker.messages.overtaking import Refusals
from siltmq._errors import ErrorCode
from tests.kernels.small_shard import SmallShard, errors_of, writes_of
from tests.support.batches import build_batch

GAP = ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER


def writes_from(producer_id, sequence):
    fields = {"producer_id": producer_id, "producer_epoch": 0, "base_sequence": sequence}
    return writes_of([(0, build_batch([b"v"], **fields))])


@pytest.mark.parametrize(("later_s", "errors"), [(25, [GAP, GAP]), (75, [0, GAP])])
def test_a_refusal_is_forgotten_in_time_though_others_go_on_being_refused(later_s, errors):
    now_s = 1000
    refusals = Refusals(lambda: now_s * 1000)

    def refuse(producer_id):
        refusals.guard(writes := writes_from(producer_id, 4))
        writes.refuse(ErrorCode.NOT_ENOUGH_REPLICAS)
        refusals.note(writes)

    def overtake(producer_id):
        refusals.guard(writes := writes_from(producer_id, 5))
        SmallShard().store(writes)
        return errors_of(writes, 1)[0]

    refuse(7)
    for _ in range(later_s):
        now_s += 1
        refuse(8)
    assert [overtake(7), overtake(8)] == errors
