"""confluent-kafka: idempotent producers, both group protocols, and a share consumer."""

import time
from contextlib import closing
from functools import partial
from itertools import count

from confluent_kafka import (
    AcknowledgeType,
    Consumer,
    KafkaError,
    KafkaException,
    Producer,
    ShareConsumer,
)

from tests.soak import plan
from tests.soak.events import Lease, decode, encode, fails, is_tombstone, now_ms
from tests.soak.workloads.client import STOPPING, ticks, until
from tests.support.racked_cluster import own_rack

HOT_KEYS = 60
_PASSING_KEYS = 200
_TICK_S = 1
_NEVER_EXPLAINED = {
    KafkaError.INVALID_MSG,
    KafkaError._BAD_MSG,
    KafkaError._AUTO_OFFSET_RESET,
    KafkaError.MSG_SIZE_TOO_LARGE,
}


def common_settings(client):
    return {
        "bootstrap.servers": ",".join(node.bootstrap_servers for node in client.nodes.values()),
        "reconnect.backoff.max.ms": 2000,
        "retry.backoff.ms": 300,
        "socket.connection.setup.timeout.ms": 5000,
        "socket.timeout.ms": 15_000,
        "topic.metadata.refresh.interval.ms": 10_000,
        "metadata.max.age.ms": 300_000,
        "log_level": 4,
    }


def hot_key(number):
    """With its partition."""
    return f"hot-{number % HOT_KEYS}", number % HOT_KEYS % len(plan.NODES)


def _produce(describe, per_s, settings, client):
    """By the clock, so that the disks get as much from a starved machine as from an idle one."""

    def on_delivery(message, error, sent):
        if error:
            client.note("wrong", detail=f"a producer that never gives up got {error}")
        else:
            place = {"partition": sent.partition(), "offset": sent.offset()}
            client.note("acknowledged", sent.topic(), message, **place)

    # With more in flight librdkafka may take a new epoch in a failover, and then store a retry
    # twice. Such duplicates would have to be excused, and could hide the broker's.
    own = {"enable.idempotence": True, "max.in.flight": 1, "message.timeout.ms": 0}
    start_s, sent = time.monotonic(), 0
    while not STOPPING.is_set():
        producer = Producer(common_settings(client) | own | settings)
        for _ in ticks(_TICK_S, client.lifetime_s()):
            while sent < per_s * (time.monotonic() - start_s):
                message, sent = client.next_message(), sent + 1
                fields = describe(client, message)
                producer.produce(**fields, on_delivery=partial(on_delivery, message))
            producer.poll(0)
        producer.flush()


def _plain(topics, client, message):
    topic, partition = client.rng.choice(topics), client.rng.randrange(len(plan.NODES))
    client.note("sent", topic, message, partition=partition)
    # Now and then one is large enough to be sent straight from its file.
    value = encode(message, 5000 if message.number % 500 == 0 else client.rng.randrange(1, 100))
    return {"topic": topic, "partition": partition, "value": value, "key": f"k{message.number}"}


def _delayed(client, message):
    partition, due_ms = client.rng.randrange(len(plan.NODES)), client.any_due_ms()
    client.note("held", "timers", message, partition=partition, detail=due_ms)
    fields = {"value": encode(message), "headers": {"silt-deliver-at": str(due_ms)}}
    return {"topic": "timers", "partition": partition} | fields


def _row(client, message):
    """By turns a hot key gets a value, a new key gets one, and an older such key is deleted."""
    turn, step = divmod(message.number, 3)
    if step == 0:
        key, partition = hot_key(client.rng.randrange(HOT_KEYS))
    else:
        turn -= _PASSING_KEYS * is_tombstone(message)
        key, partition = f"passing-{turn}", turn % len(plan.NODES)
    client.note("sent", plan.TABLE, message, partition=partition, detail=key)
    value = None if is_tombstone(message) else encode(message, 40)
    return {"topic": plan.TABLE, "partition": partition, "key": key, "value": value}


def _read(protocol, member, client):
    """A member that leaves after a while, and comes back as a new one."""

    def on_assign(consumer, partitions):
        nonlocal assignment
        assignment = f"{member}-{next(assignments)}"

    assignments, assignment = count(), None
    settings = common_settings(client) | {
        "group.id": client.name,
        "group.protocol": protocol,
        "isolation.level": "read_committed",
        "auto.offset.reset": "error",
        # While it closes, librdkafka would store the offsets of markers behind unread messages.
        "enable.auto.offset.store": False,
        "check.crcs": True,
        "fetch.min.bytes": 50_000,
        "fetch.wait.max.ms": 2000,
    }
    if protocol == "classic":
        settings |= {"session.timeout.ms": 20_000}
    if member:
        settings |= {"client.rack": own_rack(plan.STEADY_NODE)}
    while True:
        with closing(Consumer(settings)) as consumer:
            consumer.subscribe(list(plan.AUDITED), on_assign=on_assign)
            for _ in until(client.lifetime_s() * (1 + member)):
                if (got := consumer.poll(1)) is None or _is_error(client, got):
                    continue
                place = {"partition": got.partition(), "offset": got.offset()}
                client.note("read", got.topic(), decode(got.value()), **place, detail=assignment)
                with client.tolerating(KafkaException):
                    consumer.store_offsets(got)


def _is_error(client, got):
    if error := got.error():
        client.note("wrong" if error.code() in _NEVER_EXPLAINED else "setback", detail=str(error))
    return bool(error)


def _share(client):
    settings = {"group.id": client.name, "share.acknowledgement.mode": "explicit"}
    while True:
        with (
            client.tolerating(KafkaException),
            ShareConsumer(common_settings(client) | settings) as consumer,
        ):
            consumer.subscribe([plan.WORK_GROUPS[client.name]])
            for _ in until(client.lifetime_s()):
                _work(client, consumer)


def _work(client, consumer):
    asked_ms, finished = now_ms(), []
    for got in consumer.poll(1):
        if _is_error(client, got):
            continue
        message, delivery = decode(got.value()), got.delivery_count()
        # Its leases end as soon as its session does.
        client.note("leased", got.topic(), message, detail=Lease(delivery, asked_ms, 0))
        is_failing = fails(message, delivery)
        consumer.acknowledge(got, AcknowledgeType.RELEASE if is_failing else AcknowledgeType.ACCEPT)
        if not is_failing:
            finished.append((got, message))
    outcomes = {}
    with client.tolerating(KafkaException):
        outcomes = {each.partition: error for each, error in consumer.commit_sync(10).items()}
    for got, message in finished:
        client.note("done", got.topic(), message, detail=outcomes.get(got.partition(), 1) is None)


SENDERS = [
    ("orders", partial(_produce, partial(_plain, ["orders", *plan.UNREAD]), 20, {})),
    ("events", partial(_produce, partial(_plain, ["events"]), 10, {"compression.type": "lz4"})),
    ("timers", partial(_produce, _delayed, 3, {})),
    ("rows", partial(_produce, _row, 10, {})),
]
READERS = [
    ("share", _share),
    *(
        (group, partial(_read, protocol, member))
        for group, protocol in plan.READING_GROUPS.items()
        for member in range(2)
    ),
]
