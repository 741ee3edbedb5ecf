"""What the coordinator knows of one transactional id, and each step that this can take."""

import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import NamedTuple, Self

from siltmq._broker.groups import Position
from siltmq._broker.record_format import require_known
from siltmq._errors import ErrorCode, RefusedError
from siltmq._records.batch import Marker

LAST_EPOCH = 2**15 - 2
"""That a producer is given. The one above it is kept for the marker that fences it."""
# Each change writes all of it again, to a log that all tenants share.
_MAX_GROUPS = 100
_SERIALS = 2**31

Offsets = Mapping[str, Mapping[int, Position]]
"""By group and queue."""


class Producer(NamedTuple):
    id: int
    epoch: int


class State(StrEnum):
    """The values are Kafka's."""

    EMPTY = "Empty"
    ONGOING = "Ongoing"
    PREPARE_COMMIT = "PrepareCommit"
    PREPARE_ABORT = "PrepareAbort"
    COMPLETE_COMMIT = "CompleteCommit"
    COMPLETE_ABORT = "CompleteAbort"


@dataclass(frozen=True, slots=True, kw_only=True)
class Transaction:
    producer: Producer
    previous: Producer | None = None
    """What the same producer was a moment ago. It may ask again, having missed the answer."""
    timeout_ms: int
    updated_ms: int
    state: State = State.EMPTY
    serial: int = 0
    began_ms: int = -1
    queues: frozenset[int] = frozenset()
    offsets: Offsets = field(default_factory=dict)
    marker: Marker | None = None
    """From the decision until every queue has it."""

    @property
    def is_finished(self) -> bool:
        return self.state is not State.ONGOING and self.marker is None

    @property
    def verdict(self) -> bool | None:
        """Whether the last transaction commits. None if it is undecided, or there was none."""
        if self.state in (State.EMPTY, State.ONGOING):
            return None
        return self.state in (State.PREPARE_COMMIT, State.COMPLETE_COMMIT)

    def check_sender(self, producer: Producer) -> None:
        if producer.id != self.producer.id:
            raise RefusedError(ErrorCode.INVALID_PRODUCER_ID_MAPPING)
        if producer.epoch != self.producer.epoch:
            raise RefusedError(ErrorCode.PRODUCER_FENCED)

    def check_no_markers_are_due(self) -> None:
        if self.marker:
            raise RefusedError(ErrorCode.CONCURRENT_TRANSACTIONS)

    def overrun(self, limit: Callable[[int], int | None]) -> Offsets:
        """Its offsets that lie past their queue's limit, pulled back to that."""
        lowered: dict[str, dict[int, Position]] = {}
        for group_id, positions in self.offsets.items():
            for queue, (offset, _, metadata) in positions.items():
                if (end := limit(queue)) is not None and offset > end:
                    lowered.setdefault(group_id, {})[queue] = Position(end, -1, metadata)
        return lowered

    def adding(self, queues: Collection[int], offsets: Offsets, now_ms: int) -> Self:
        """It begins a transaction if there is none. Unchanged, it is the same object."""
        merged = {**self.offsets}
        for group_id, positions in offsets.items():
            if group_id not in merged and len(merged) >= _MAX_GROUPS:
                why = f"a transaction has offsets of at most {_MAX_GROUPS} groups"
                raise RefusedError(ErrorCode.POLICY_VIOLATION, why)
            merged[group_id] = {**merged.get(group_id, {}), **positions}
        if self.state is not State.ONGOING:
            return replace(
                self,
                previous=None,
                updated_ms=now_ms,
                state=State.ONGOING,
                serial=(self.serial + 1) % _SERIALS,
                began_ms=now_ms,
                queues=self.queues.union(queues),
                offsets=merged,
            )
        if merged == self.offsets and self.queues.issuperset(queues):
            return self
        return replace(self, queues=self.queues.union(queues), offsets=merged, updated_ms=now_ms)

    def deciding(self, commits: bool, successor: Producer | None, now_ms: int) -> Self:
        """With a successor, the markers fence whatever the producer has still in flight."""
        producer_id, epoch = self.producer
        return replace(
            self,
            producer=successor or self.producer,
            previous=self.producer if successor else None,
            updated_ms=now_ms,
            began_ms=self.began_ms if self.state is State.ONGOING else now_ms,
            state=State.PREPARE_COMMIT if commits else State.PREPARE_ABORT,
            offsets={},
            marker=Marker(producer_id, epoch + bool(successor), commits, self.serial),
        )

    def completed(self, now_ms: int) -> Self:
        state = State.COMPLETE_COMMIT if self.verdict else State.COMPLETE_ABORT
        return replace(self, updated_ms=now_ms, state=state, queues=frozenset(), marker=None)

    def handed_to(
        self, producer: Producer, previous: Producer | None, timeout_ms: int, now_ms: int
    ) -> Self:
        return type(self)(
            producer=producer,
            previous=previous,
            timeout_ms=timeout_ms,
            updated_ms=now_ms,
            serial=self.serial,
        )

    def encode(self) -> bytes:
        fields = {
            "producer": self.producer,
            "previous": self.previous,
            "timeout_ms": self.timeout_ms,
            "updated_ms": self.updated_ms,
            "state": self.state,
            "serial": self.serial,
            "began_ms": self.began_ms,
            "queues": sorted(self.queues),
            "offsets": self.offsets,
            "marker": self.marker,
        }
        return json.dumps(fields, separators=(",", ":")).encode()

    @classmethod
    def decode(cls, value: bytes) -> Self:
        fields = json.loads(value)
        require_known(fields, cls.__dataclass_fields__)
        return cls(
            producer=Producer(*fields["producer"]),
            previous=fields["previous"] and Producer(*fields["previous"]),
            timeout_ms=fields["timeout_ms"],
            updated_ms=fields["updated_ms"],
            state=State(fields["state"]),
            serial=fields["serial"],
            began_ms=fields["began_ms"],
            queues=frozenset(fields["queues"]),
            offsets={
                group_id: {int(queue): Position(*each) for queue, each in positions.items()}
                for group_id, positions in fields["offsets"].items()
            },
            marker=fields["marker"] and Marker(*fields["marker"]),
        )
