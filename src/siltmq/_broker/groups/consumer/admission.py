"""What makes a consumer's heartbeat wrong whatever the state of the group."""

from collections.abc import Sequence

from siltmq._broker.access.names import strip
from siltmq._broker.groups.assigned.member import AWAY, JOINING, LEAVING
from siltmq._broker.groups.assigned.messages import Heartbeat, check_sizes
from siltmq._errors import ErrorCode, RefusedError, invalid_request


def check_consumer_heartbeat(group_id: str, beat: Heartbeat, assignors: Sequence[str]) -> None:
    ids = {"group id": strip(group_id), "instance id": beat.instance_id, "rack id": beat.rack_id}
    if beat.member_id or beat.epoch == LEAVING or beat.epoch > JOINING:
        ids["member id"] = beat.member_id
    check_sizes(beat, ids)
    if beat.epoch < AWAY:
        raise invalid_request(f"there is no member epoch {beat.epoch}")
    if beat.epoch == AWAY and beat.instance_id is None:
        raise invalid_request("only a static member can leave and keep its partitions")
    if beat.epoch == JOINING and not beat.is_full:
        raise invalid_request(
            "a join needs a rebalance timeout, a subscription and a list of partitions"
        )
    if beat.assignor is not None and beat.assignor not in assignors:
        raise RefusedError(
            ErrorCode.UNSUPPORTED_ASSIGNOR,
            f"the assignor must be {' or '.join(assignors)}, not {beat.assignor!r}",
        )
