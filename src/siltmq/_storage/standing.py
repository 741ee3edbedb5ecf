"""What the cluster layer tells a shard of its place among its replicas."""

from dataclasses import dataclass

from siltmq._errors import ErrorCode

NOT_HELD = 1 << 63


@dataclass(slots=True)
class Standing:
    """The defaults are those of a single node."""

    is_replicated: bool = False
    """It belongs to a cluster, even if it has no other replica yet."""
    is_leader: bool = True
    is_established: bool = True
    """It leads, and has committed its own epoch, so it knows all that was ever committed."""
    refusal: ErrorCode = ErrorCode.NONE
    """What producers are told for now."""
    in_sync: int = 1
    """The replicas that are alive and have caught up."""
    is_stranded: bool = False
    """No commit can be expected for now, for want of replicas or of a leader."""
    is_doubtful: bool = False
    """It may have lost an async tail that other replicas count on, so it must not stop clean."""
    held_from: int = NOT_HELD
    """Another replica may yet ask for the log from here, so its segments stay as they are."""
    released_before: int = NOT_HELD
    """No in-sync replica still reads an object that was retired before this position."""
    cut_at: int = NOT_HELD
    """A backup is cutting all shards, and nobody may learn yet of what follows this position."""

    def follow(self) -> None:
        self.is_replicated, self.is_leader, self.is_established = True, False, False
        self.refusal, self.in_sync, self.released_before = ErrorCode.NOT_LEADER_OR_FOLLOWER, 0, 0
        self.cut_at = NOT_HELD
