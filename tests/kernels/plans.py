"""Small logs and reads, for the tests of planning, placing and verifying."""

from siltmq._errors import ErrorCode
from siltmq._kernels.reads import Reads
from tests.kernels.small_shard import LOTS, SmallShard
from tests.support.batches import build_batch, parse_records

BATCH = build_batch([b"v"])
SIZE = len(BATCH)


def reads_of(*offsets, max_bytes=LOTS):
    reads = Reads()
    for partition, offset in enumerate(offsets):
        reads.want("t", partition, offset, max_bytes)
    return reads


def shard_with(queues, interval=0):
    shard = SmallShard(interval)
    shard.append(*((queue, BATCH) for queue in queues))
    return shard


def offsets_in(plan, index=0):
    error, data = plan.outcome(index)
    assert error == ErrorCode.NONE
    return [record.offset for record in parse_records(data)]
