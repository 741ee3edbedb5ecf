"""Members of groups that pull, at the broker layer."""

from siltmq._broker.pulling import Member, Subscription


class Line:
    def __init__(self):
        self.notices = []

    def tell_change(self, group):
        self.notices.append(group)


async def attend(broker, client_id, group="billing", topic="orders", line=None, broadcast=False):
    """One heartbeat. Returns the line that it came over."""
    line, subscriptions = line or Line(), {topic: Subscription("tags", client_id, 1)}
    traits = "127.0.0.1", 1, "JAVA", 1, broadcast, True, "", subscriptions
    broker.pulling.members.join(line, group, Member(client_id, broker.node_id, *traits))
    await broker.pulling.members.settle()
    return line
