"""The requests of a classic consumer, for a `RemotingClient`."""

from tests.support.rocketmq_records import decode_records

COMMITS, WAITS, HAS_SUBSCRIPTION = 1, 2, 4


def consumer_data(group, subscriptions, *, version=1, broadcast=False, push=True):
    """A subscription is tags, or a pair of a type and a text."""
    pairs = {t: ("TAG", s) if isinstance(s, str) else s for t, s in subscriptions.items()}
    return {
        "groupName": group,
        "consumeType": "CONSUME_PASSIVELY" if push else "CONSUME_ACTIVELY",
        "messageModel": "BROADCASTING" if broadcast else "CLUSTERING",
        "consumeFromWhere": "CONSUME_FROM_LAST_OFFSET",
        "subscriptionDataSet": [
            {"topic": topic, "expressionType": kind, "subString": text, "subVersion": version}
            for topic, (kind, text) in pairs.items()
        ],
    }


def heartbeat_body(client_id, *consumers, producers=()):
    groups = [{"groupName": each} for each in producers]
    return {"clientID": client_id, "consumerDataSet": consumers, "producerDataSet": groups}


def join(client, client_id, group, subscriptions, **options):
    body = heartbeat_body(client_id, consumer_data(group, subscriptions, **options))
    return client.ok(34, body=body)


def member_ids(client, group):
    response = client.call(38, {"consumerGroup": group})
    return None if response.code else response.json()["consumerIdList"]


def pull_fields(topic, offset=0, *, group="g", queue=0, wanted="*", wait_ms=0, commit=None, **more):
    """With `wanted=None`, the heartbeat's subscription counts."""
    flags = COMMITS * (commit is not None) + WAITS * bool(wait_ms)
    fields = {"consumerGroup": group, "topic": topic, "queueId": queue, "queueOffset": offset}
    fields |= {"maxMsgNums": 32, "sysFlag": flags + HAS_SUBSCRIPTION * (wanted is not None)}
    fields |= {"commitOffset": commit or 0, "suspendTimeoutMillis": wait_ms, "subVersion": 1}
    return fields | {"subscription": wanted, "expressionType": "TAG"} | more


def pull(client, topic, offset=0, **options):
    return client.call(11, pull_fields(topic, offset, **options))


def pulled(client, topic, offset=0, **options):
    return decode_records(client.ok(11, pull_fields(topic, offset, **options)).body)


def next_message(client, topic, offset=0, **options):
    """Waits for the first one from this offset on."""
    return pulled(client, topic, offset, wait_ms=20_000, **options)[0]


def outcome(response):
    """A pull's code, the bodies, and the next offset."""
    bodies = [record.body for record in decode_records(response.body)]
    return response.code, bodies, int(response.fields["nextBeginOffset"])


def stored_offset(client, group, topic, queue=0, **more):
    response = client.call(14, {"consumerGroup": group, "topic": topic, "queueId": queue} | more)
    assert response.code in (0, 22), response
    return None if response.code else int(response.fields["offset"])


def commit_fields(group, topic, offset, queue=0):
    return {"consumerGroup": group, "topic": topic, "queueId": queue, "commitOffset": offset}


def lock_body(group, client_id, topic, queues, broker_name="siltmq"):
    wanted = [{"brokerName": broker_name, "queueId": each, "topic": topic} for each in queues]
    return {"consumerGroup": group, "clientId": client_id, "mqSet": wanted}


def locked(client, *arguments):
    granted = client.ok(41, body=lock_body(*arguments)).json()["lockOKMQSet"]
    return [each["queueId"] for each in granted]


def send_back(client, group, message, level=0, limit=16):
    fields = {"group": group, "offset": message.physical_offset, "delayLevel": level}
    return client.call(36, fields | {"originTopic": message.topic, "maxReconsumeTimes": limit})
