"""What makes a share group's heartbeat wrong whatever the state of the group."""

from siltmq._broker.access.names import strip
from siltmq._broker.groups.assigned.member import JOINING, LEAVING
from siltmq._broker.groups.assigned.messages import MAX_SUBSCRIBED_NAMES, Heartbeat, invalid
from siltmq._broker.groups.limits import MAX_ID_BYTES


def check_share_heartbeat(group_id: str, beat: Heartbeat) -> None:
    ids = {"member id": beat.member_id, "group id": strip(group_id), "rack id": beat.rack_id}
    for what, text in ids.items():
        if text is not None and (not text.strip() or len(text.encode()) > MAX_ID_BYTES):
            raise invalid(f"the {what} must have 1 to {MAX_ID_BYTES} bytes, and not be blank")
    if beat.epoch < LEAVING:
        raise invalid(f"there is no member epoch {beat.epoch}")
    if beat.epoch == JOINING and not beat.topic_names:
        raise invalid("a join needs a topic to subscribe to")
    if len(beat.topic_names or ()) > MAX_SUBSCRIBED_NAMES:
        raise invalid(f"a member names at most {MAX_SUBSCRIBED_NAMES:,} topics")
