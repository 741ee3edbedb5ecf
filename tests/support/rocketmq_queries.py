"""The look-ups of a classic client, for a `RemotingClient`."""

from tests.support.rocketmq_records import decode_records


def by_key(client, topic, key, from_ms=0, to_ms=2**63 - 1, *, limit=32, is_id=False):
    fields = {"topic": topic, "key": key, "maxNum": limit, "_UNIQUE_KEY_QUERY": is_id}
    response = client.call(12, fields | {"beginTimestamp": from_ms, "endTimestamp": to_ms})
    assert response.code == (0 if response.body else 22), response
    return decode_records(response.body)


def by_offset_id(client, message_id):
    response = client.call(33, {"offset": int(message_id[-16:], 16)})
    assert response.code == 0 or "no message has" in response.remark, response
    return decode_records(response.body)[0] if response.code == 0 else None
