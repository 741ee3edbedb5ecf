"""The usual group requests, for tests that speak to a broker through a `WireClient`."""

import struct


def subscription(*topics):
    """A consumer's metadata, in version 0 of the consumer protocol."""
    names = b"".join(struct.pack(">h", len(name)) + name for name in map(str.encode, topics))
    return struct.pack(">hi", 0, len(topics)) + names + struct.pack(">i", -1)


def join_fields(**changes):
    return {
        "group_id": "billing",
        "session_timeout": 60_000,
        "rebalance_timeout": 60_000,
        "protocol_type": "consumer",
        "protocols": [{"name": "range", "metadata": subscription("orders")}],
    } | changes


def join(client, version=9, **changes):
    """Join, asking again with the new member id if the broker wants that."""
    reply = client.ask("join_group", version, **join_fields(**changes))
    if reply.error_code.name == "member_id_required":
        changes["member_id"] = reply.member_id
        reply = client.ask("join_group", version, **join_fields(**changes))
    return reply


def settle(client, group_id="billing", **changes):
    """Make a stable group of one, and return the fields by which its member names itself."""
    joined = join(client, group_id=group_id, **changes)
    me = {
        "group_id": group_id,
        "member_id": joined.member_id,
        "generation_id": joined.generation_id,
    }
    share = {"member_id": joined.member_id, "assignment": b"everything"}
    assert client.ask("sync_group", 4, **me, assignments=[share]).error_code == 0
    return me


def commit(client, offsets, version=9, topic="orders", group_id="billing", **fields):
    """Commit `{partition: offset}`, and return the name of each partition's error code."""
    partitions = [{"partition_index": p, "committed_offset": o} for p, o in offsets.items()]
    fields["generation_id_or_member_epoch"] = fields.pop("generation_id", -1)
    topics = [{"name": topic, "partitions": partitions}]
    reply = client.ask("offset_commit", version, group_id=group_id, topics=topics, **fields)
    return [partition.error_code.name for partition in reply.topics[0].partitions]


def committed(client, group_id="billing"):
    """All of a group's offsets, as `{(topic, partition): offset}`."""
    reply = client.ask("offset_fetch", 7, group_id=group_id, topics=None)
    assert reply.error_code == 0
    return {
        (topic.name, partition.partition_index): partition.committed_offset
        for topic in reply.topics
        for partition in topic.partitions
    }


def listed(client, **filters):
    return {group.group_id for group in client.ask("list_groups", 5, **filters).groups}
