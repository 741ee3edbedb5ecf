"""What makes a share group's heartbeat wrong whatever the state of the group."""

from siltmq._broker.access.names import strip
from siltmq._broker.groups.assigned.member import JOINING, LEAVING
from siltmq._broker.groups.assigned.messages import (
    Heartbeat,
    check_sizes,
)
from siltmq._errors import invalid_request


def check_share_heartbeat(group_id: str, beat: Heartbeat) -> None:
    ids = {"member id": beat.member_id, "group id": strip(group_id), "rack id": beat.rack_id}
    check_sizes(beat, ids)
    if beat.epoch < LEAVING:
        raise invalid_request(f"there is no member epoch {beat.epoch}")
    if beat.epoch == JOINING and not beat.topic_names:
        raise invalid_request("a join needs a topic to subscribe to")
