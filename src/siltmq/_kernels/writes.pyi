from collections.abc import Iterable
from typing import Self, final

from . import Bytes
from .parcels import Parcels
from .policies import Policies
from .route import Routes

@final
class Writes:
    """Batches that lie in `source`, each with its partition and its outcome.

    Every step skips the batches that an earlier step refused.
    """

    arrival_ms: int
    """The time by which `validate` judges timestamps."""
    may_hold: bool
    """The headers of delayed and half messages count, whatever the topic's settings."""
    is_internal: bool
    """They are the broker's own, so a closed route takes them."""
    is_moved: bool
    """They were stored before, as retries and dead letters were, so no limit refuses them."""

    max_delay_ms: int
    first_check_ms: int
    """For a half message that doesn't say."""

    @property
    def parcels(self) -> Parcels | None:
        """The records that `validate` has taken out of their batches, to be held back."""

    @property
    def growth(self) -> int:
        """The bytes that recompression has added so far."""

    @property
    def key_count(self) -> int:
        """That `validate` has collected for the key index."""

    @property
    def refused(self) -> int: ...
    @property
    def min_in_sync(self) -> int:
        """The most in-sync replicas that any routed batch asks for."""

    @property
    def is_validated(self) -> bool: ...
    @property
    def has_transactional(self) -> bool:
        """Known once it is validated."""

    def __new__(cls, source: Bytes) -> Self: ...
    @staticmethod
    def of_marker(marker: bytes, shard: int, queues: Iterable[int], is_forced: bool) -> Writes:
        """Routed and validated. A queue that has had this marker skips it, unless it is forced."""

    def add(self, topic: str, partition: int, start: int, size: int) -> None: ...
    def detach(self) -> None:
        """Copy the source, so that its buffer can be reused."""

    def release(self) -> None:
        """Let go of the source. Only the outcomes remain."""

    def can_split(self, part_bytes: int) -> bool:
        """They are several, validated and larger than that, and none is held or transactional."""

    def split(self, part_bytes: int) -> list[Writes]:
        """Runs of at most that size, or of one batch. They share the source, and are validated."""

    def take_outcomes(self, parts: list[Writes]) -> None:
        """Those of all that `split` gave."""

    def route(self, routes: Routes, all_replicas: bool) -> list[int]:
        """Find each batch's queue, and return the ids of the shards concerned."""

    def collect_keys(self, policies: Policies, limit: int) -> None:
        """Have `validate` hash the keys of the queues that index them, `limit` in all.

        It then also follows each queue's policy: it refuses a batch with a record that lacks a
        needed key or is too far from `arrival_ms`, and puts a batch into the queue's codec.
        """

    def transactional(self) -> list[tuple[int, int, int, int, int]]:
        """The index, shard, queue, producer id and epoch of each transactional batch."""

    def held(
        self, shard: int, first: int, end: int | None
    ) -> list[tuple[int, int, int, int, int | None]]:
        """Of some batches, those that were admitted and have parcels.

        For each the range of its parcels, its queue and offset, and its transaction's producer.
        """

    def clear(self, index: int, serial: int, starts_at_zero: bool) -> None:
        """Let a batch open a transaction in its queue, unless that one's marker comes first."""

    def refuse_batch(self, index: int, error: int) -> None: ...
    def refuse(self, error: int, shard: int | None = None) -> None:
        """Refuse all batches, or those of one shard."""

    def require_in_sync(self, shard: int, count: int, error: int) -> None:
        """Refuse the shard's batches that ask for more in-sync replicas than this."""

    def outcome(self, index: int) -> tuple[int, int]:
        """A batch's error code and base offset."""

    def reason(self, index: int) -> str:
        """Why a batch was refused, if there is more to say than its code."""
