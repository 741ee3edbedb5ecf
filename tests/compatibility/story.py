"""Has a broker store one of everything: first messages for each tier, then all kinds of state."""

import asyncio

from tests.support import classic_consumers, group_requests, sasl, transactions
from tests.support.admin_requests import create_topic
from tests.support.batches import CODECS, Record, build_batch
from tests.support.consumer_requests import WireMember
from tests.support.data_requests import new_producer_id, stored, trim, write
from tests.support.observation import eventually
from tests.support.remoting import RemotingClient
from tests.support.rest import Api
from tests.support.wire import WireClient

PASSWORD = "a sample's password"
_TOPICS = {
    "orders": (2, {}),
    "clicks": (2, {"flush.mode": "async", "message.timestamp.type": "LogAppendTime"}),
    "ledger": (1, {"storage.layout": "dedicated"}),
    "prices": (1, {"cleanup.policy": "compact", "max.compaction.lag.ms": "1h"}),
    "paid-orders": (-1, {"view.source": "orders", "view.filter": "paid"}),
}


class OverTheWire:
    """Where a `transactions.Producer` sends its requests."""

    def __init__(self, client):
        self._client = client

    async def to_coordinator(self, message):
        return self._client.call(message)

    async def to_leader(self, topic, partition, message):
        return self._client.call(message)


def fill_the_tiers(site):
    with WireClient(site.broker.bootstrap_servers) as client:
        for name, (partitions, settings) in _TOPICS.items():
            create_topic(client, name, partitions, {k: str(v) for k, v in settings.items()})
        for name, days in ("cold", 20), ("cooling", 10), ("warm", 2):
            _write_messages(site, client, name)
            before = count_files(site, tier := "cold" if name == "cold" else "warm")
            site.let_pass(days=days)
            wait_for_files(site, tier, before)
        _write_messages(site, client, "hot")
        site.let_pass(hours=2)
        eventually(lambda: [each.value for each in stored(client, "prices")] == [b"hot", None])


def count_files(site, tier):
    return len(list((site.directory / tier).rglob("*.silt")))


def wait_for_files(site, tier, before):
    """The partitions that are not compacted lie in five shards."""
    eventually(lambda: count_files(site, tier) >= before + 5)


def _write_messages(site, client, name):
    def record(value, key=None, tag=None):
        headers = (("silt-tag", tag), ("silt-keys", name.encode()), ("note", None)) if tag else ()
        return Record(value, key, site.now_ms, headers)

    def send(topic, records, partition=0, **options):
        assert isinstance(write(client, build_batch(records, **options), topic, partition), int)

    for number, codec in enumerate(CODECS):
        value = f"{name} {codec}".encode()
        records = [record(value, b"order-%d" % number, b"paid"), record(None), record(b"\xff\0")]
        send("orders", records, number % 2, codec=codec)
        send("clicks", [record(value)], number % 2)
    send("ledger", [record(name.encode(), b"entry")])
    send("prices", [record(b"old", b"tea"), record(b"old", b"pot")])
    send("prices", [record(name.encode(), b"tea"), record(None, b"pot")])


def leave_an_idle_producer(site):
    with WireClient(site.broker.bootstrap_servers) as client:
        batch = idempotent_batch(site.now_ms, new_producer_id(client))
        assert isinstance(write(client, batch), int)


def idempotent_batch(now_ms, producer_id):
    records = [Record(b"once", timestamp=now_ms)]
    return build_batch(records, producer_id=producer_id, producer_epoch=0, base_sequence=0)


def make_state(site, name):
    """All that it names begins with `name`. Returns what only the clients would know."""
    api = Api(site.broker)
    with WireClient(site.broker.bootstrap_servers) as client:
        _write_messages(site, client, name)
        _change_topics(site, api, client, name)
        _form_groups(site, client, name)
        return {
            **_produce_exactly_once(site, client, name),
            **_hold_messages(api, name),
            **_work_on_a_queue(api, name),
            **_admit_a_tenant(site, api, client, name),
        }


def _change_topics(site, api, client, name):
    for topic in f"{name}-deleted", f"{name}-trimmed":
        create_topic(client, topic)
        for value in b"first", b"second":
            write(client, [Record(value, timestamp=site.now_ms)], topic)
    assert api.exchange("DELETE", f"topics/{name}-deleted")[0] < 300
    trim(client, 1, f"{name}-trimmed")
    api.post(f"topics/{name}-trimmed/partitions", count=3)
    api.patch(f"topics/{name}-trimmed/settings", {"max.message.bytes": 12345})


def _form_groups(site, client, name):
    me = group_requests.settle(client, f"{name}-classic", session_timeout=1_800_000)
    assert group_requests.commit(client, {0: 3, 1: 5}, **me) == ["none", "none"]
    WireMember(client, group_id=f"{name}-consumer", instance_id="till").settle()
    sharer = {"group_id": f"{name}-share", "member_id": "ann", "subscribed_topic_names": ["orders"]}
    assert not client.ask("share_group_heartbeat", 1, **sharer).error_code
    with RemotingClient(site.broker.rocketmq_address) as rocket:
        rocket.send("orders", b"from RocketMQ", properties={"TAGS": "paid", "KEYS": name})
        assert lock(rocket, name, "holder") == [0]


def lock(rocket, name, client_id):
    broker_name = rocket.ok(105, {"topic": "ledger"}).json()["queueDatas"][0]["brokerName"]
    (route,) = rocket.ok(105, {"topic": "ledger"}).json()["brokerDatas"]
    with RemotingClient(route["brokerAddrs"][0]) as lane:
        group = f"{name}-orderly"
        return classic_consumers.locked(lane, group, client_id, "ledger", [0], broker_name)


def _produce_exactly_once(site, client, name):
    topic = f"{name}-payments"
    create_topic(client, topic, settings={"delay.enable": "true"})
    producer_id = new_producer_id(client)
    assert write(client, idempotent_batch(site.now_ms, producer_id), topic) == 0

    assert group_requests.commit(client, {0: 1}, group_id=f"{name}-staged") == ["none"]

    async def send_with_a_delayed_one(producer, value):
        late = Record(b"late, " + value, None, site.now_ms, (("silt-delay-ms", b"3600000"),))
        await producer.send(topic, [Record(value, None, site.now_ms), late])

    async def transact():
        producer = await transactions.started(OverTheWire(client), name, timeout_ms=900_000)
        await send_with_a_delayed_one(producer, b"committed")
        await producer.commit()
        await send_with_a_delayed_one(producer, b"aborted")
        await producer.abort()
        await send_with_a_delayed_one(producer, b"open")
        await producer.send_offset(f"{name}-staged", "orders", 7)
        return [producer.id, producer.epoch]

    return {"idempotent": [site.now_ms, producer_id], "transactional": asyncio.run(transact())}


def _hold_messages(api, name):
    topic = f"topics/{name}-held"
    for delay in "10s", "30m", "30d", "40d":
        api.post(f"{topic}/messages", key=delay, value=f"after {delay}", delay=delay)
    api.post(f"{topic}/delayed/cancel", key="40d")

    def prepare(value, **fields):
        reply = api.post(f"{topic}/half", value=value, group=f"{name}-{value}", **fields)
        return reply["messages"][0]["id"]

    api.post(f"{topic}/half/{prepare('committed')}/commit")
    api.post(f"{topic}/half/{(rolled_back := prepare('rolled-back'))}/rollback")
    prepare("parked", first_check=0)
    assert api.post(f"producer-groups/{name}-parked/checks", wait="30s")["messages"]
    return {"in_doubt": prepare("in-doubt", first_check=0), "rolled_back": rolled_back}


def _work_on_a_queue(api, name):
    topic, group = f"{name}-jobs", f"groups/{name}-workers"
    api.post("topics", name=topic, settings={"trace.enable": True})
    api.patch(f"{group}/settings", {"share.ordered": True})
    jobs = [{"key": job, "value": job} for job in ("done", "dead", "retried", "leased")]
    api.post(f"topics/{topic}/messages", messages=jobs)
    leased = api.post(f"{group}/receive", topic=topic, max_messages=4, lease="12h")["messages"]
    done, dead, retried, kept = (each["receipt"] for each in leased)
    api.post(f"{group}/acknowledge", receipts=[done])
    api.post(f"{group}/reject", receipts=[dead], reason="no such product")
    api.post(f"{group}/release", receipts=[retried], delay="1h")
    eventually(lambda: api.get(f"{group}/dead-letters")["messages"])
    return {"receipt": kept}


def _admit_a_tenant(site, api, client, name):
    user = f"{name}-ann"
    api.post("tenants", name=name, priority="high", produce_bytes_per_s=10**7, max_queues=50)
    api.post("users", name=user, password=PASSWORD, tenant=name)
    with sasl.logged_in(site.broker.bootstrap_servers, user, PASSWORD) as ann:
        create_topic(ann, "orders", settings={"storage.layout": "dedicated"})
        assert write(ann, [Record(name.encode())]) == 0
    entity = [{"entity_type": "client-id", "entity_name": name}]
    quota = {"entity": entity, "ops": [{"key": "producer_byte_rate", "value": 1e6}]}
    assert not client.ask("alter_client_quotas", 1, entries=[quota]).entries[0].error_code
    key = api.post(f"users/{user}/keys")
    return {
        "token": api.post(f"users/{user}/tokens", label="till")["token"],
        "key": [key["access_key"], key["secret_key"]],
    }
