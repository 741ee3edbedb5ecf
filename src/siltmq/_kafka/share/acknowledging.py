"""Reads and applies the acknowledgements of a ShareFetch or ShareAcknowledge request."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from uuid import UUID

from siltmq._broker.groups.offsets.position import TopicPartition
from siltmq._broker.work import Acknowledgement, Verdict
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kafka.api import Context
from siltmq._kafka.codec import Int8, Int32, Int64
from siltmq._kafka.share.partitions import find_partitions
from siltmq._kafka.share.sessions import PartitionId, Session
from siltmq._loop.turns import Turns

_VERDICTS = {verdict.value: verdict for verdict in Verdict}
_MAX_OFFSET = 2**63 - 2


@dataclass(slots=True)
class AcknowledgementBatch:
    first_offset: Int64
    last_offset: Int64
    acknowledge_types: list[Int8]
    """One for all its offsets, or one for each."""


@dataclass(slots=True)
class RequestPartition:
    partition_index: Int32
    acknowledgement_batches: list[AcknowledgementBatch]


@dataclass(slots=True)
class RequestTopic:
    topic_id: UUID
    partitions: list[RequestPartition]


Batches = dict[PartitionId, list[AcknowledgementBatch]]
Outcomes = dict[PartitionId, RefusedError | None]


def batches_in(topics: Sequence[RequestTopic]) -> Batches:
    """Of every partition that is named, even if it has none."""
    batches: Batches = {}
    for topic in topics:
        for partition in topic.partitions:
            key = topic.topic_id, partition.partition_index
            batches.setdefault(key, []).extend(partition.acknowledgement_batches)
    return batches


class Acknowledging:
    """Two steps, so that a fetch can start right behind the second, and share its fsync."""

    def __init__(self, context: Context, session: Session) -> None:
        self._context, self._broker = context, context.broker
        self._session = session
        self._outcomes: Outcomes = {}
        self._ids: dict[TopicPartition, PartitionId] = {}
        self._valid: dict[TopicPartition, list[Acknowledgement]] = {}

    async def read(self, batches: Batches, may_renew: bool) -> None:
        self._ids, missing = await find_partitions(self._context, batches)
        self._outcomes, turns = dict.fromkeys(batches) | missing, Turns()
        for partition, key in self._ids.items():
            try:
                read = _acknowledgements(batches[key])
                if any(each.verdict is Verdict.RENEW for each in read):
                    self._check_renewal(may_renew)
            except RefusedError as refusal:
                self._outcomes[key] = refusal
            else:
                if read:
                    self._valid[partition] = read
            await turns.step(1 + len(batches[key]))

    async def apply(self) -> Outcomes:
        """A partition's acknowledgements take effect all or none."""
        if self._valid:
            group_id, holder = self._session.group_id, self._session.holder
            try:
                refused = await self._broker.work.acknowledge(group_id, holder, self._valid)
            except RefusedError as refusal:
                refused = dict.fromkeys(self._valid, refusal)
            self._outcomes |= {self._ids[partition]: why for partition, why in refused.items()}
        return self._outcomes

    def _check_renewal(self, may_renew: bool) -> None:
        if not may_renew:
            raise _invalid("a renewal needs a request of version 2 with IsRenewAck")
        if not self._broker.work.settings(self._session.group_id).renew_acknowledge_enable:
            message = "the group's share.renew.acknowledge.enable is false"
            raise RefusedError(ErrorCode.INVALID_RECORD_STATE, message)


def _acknowledgements(batches: Sequence[AcknowledgementBatch]) -> list[Acknowledgement]:
    read, end = [], 0
    for batch in batches:
        start, types = batch.first_offset, batch.acknowledge_types
        if not end <= start <= batch.last_offset <= _MAX_OFFSET:
            raise _invalid("acknowledged offsets must ascend from 0, and not overlap")
        end = batch.last_offset + 1
        if len(types) not in (1, end - start):
            raise _invalid("a batch needs one acknowledge type, or one for each of its offsets")
        for kind, run in groupby(types):
            if kind not in _VERDICTS:
                raise _invalid(f"there is no acknowledge type {kind}")
            run_end = end if len(types) == 1 else start + len(list(run))
            read.append(Acknowledgement(start, run_end, _VERDICTS[kind]))
            start = run_end
    return read


def _invalid(message: str) -> RefusedError:
    return RefusedError(ErrorCode.INVALID_REQUEST, message)
