"""Whose batches a shard takes now, what their writers wait for, and what they are told if not."""

from siltmq._errors import ErrorCode
from siltmq._kernels.writes import Writes
from siltmq._storage.keys.pacing import FLOOD_KEYS
from siltmq._storage.log.milestone import Callback
from siltmq._storage.shard import Shard

# Past this, even writers that ask for one replica wait for the others.
_MAX_UNCOMMITTED_BYTES = 128 << 20


def produce(shard: Shard, writes: Writes, all_replicas: bool, done: Callback) -> None:
    """For clients, who may neither use the disk's reserve nor outrun settling and indexing."""
    standing, log = shard.standing, shard.log
    waits = all_replicas or shard.bytes_since(shard.committed.position) > _MAX_UNCOMMITTED_BYTES
    if standing.refusal:
        _refuse(shard, writes, done, standing.refusal)
    elif waits and standing.is_stranded:
        _refuse(shard, writes, done, ErrorCode.NOT_ENOUGH_REPLICAS)
    elif not log.space.admits_producers() or log.stall:
        _refuse(shard, writes, done, ErrorCode.KAFKA_STORAGE_ERROR)
    else:
        ledger, brake = shard.ledger, shard.environment.brake
        records, size_bytes = ledger.records_admitted, ledger.bytes_admitted
        milestone = shard.answered if waits else shard.durable
        if shard.keys.pacing.is_on and writes.key_count >= FLOOD_KEYS:
            done = shard.keys.pacing.hold(done)
        shard.add(writes, milestone, brake.hold(done) if brake.is_on else done)
        counters = shard.environment.counters  # the node's, since its figures outlast any shard
        counters.produced_records += ledger.records_admitted - records
        counters.produced_bytes += ledger.bytes_admitted - size_bytes


def append(shard: Shard, writes: Writes, done: Callback) -> None:
    """For the broker's own records, which wait for their commit however long that takes."""
    if takes_records(shard) and not shard.log.stall:
        shard.add(writes, shard.committed, done)
    else:
        _refuse(shard, writes, done, failure_code(shard))


def takes_records(shard: Shard) -> bool:
    """By `append`."""
    is_leading = shard.standing.refusal != ErrorCode.NOT_LEADER_OR_FOLLOWER
    return is_leading and not shard.standing.is_stranded and shard.writable


def failure_code(shard: Shard) -> ErrorCode:
    """For a writer whose batch was appended, and then given up on."""
    if not shard.writable or shard.log.stall:
        return ErrorCode.KAFKA_STORAGE_ERROR
    if shard.standing.is_leader:
        return ErrorCode.NOT_ENOUGH_REPLICAS_AFTER_APPEND
    return ErrorCode.NOT_LEADER_OR_FOLLOWER


def _refuse(shard: Shard, writes: Writes, done: Callback, code: ErrorCode) -> None:
    writes.refuse(code, shard.id)
    done(False)
