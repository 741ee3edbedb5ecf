"""rocketmq-python-client with its defaults, so in plaintext. The scenarios run side by side."""

import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.rocketmq.grpc import neighbours
from tests.rocketmq.grpc.python_stage import Stage, pushed, take
from tests.support.observation import eventually
from tests.support.remoting import RemotingClient
from tests.support.rest import Api
from tests.support.rocketmq_grpc import parts

SCENARIOS = []
THREE_TRIES = {"share.delivery.count.limit": 3, "share.retry.backoff.ms": 0}


def scenario(group_settings=None, partitions=4):
    return lambda play: SCENARIOS.append((play, group_settings or {}, partitions))


def bodies(messages):
    return sorted(each.body for each in messages)


def dead_letters(stage, broker):
    eventually(lambda: Api(broker).ask("GET", f"topics/dlq.{stage.name}")[0] == 200)
    return take(stage.simple(group=f"{stage.name}-dlq", topic=f"%DLQ%{stage.name}"), 1)


@scenario()
def messages_arrive_whole(stage, broker):
    producer, large = stage.producer(), bytes(range(256)) * (16 << 10)
    receipt = producer.send(stage.message(b"small", {"région": "eu"}, tag="paid", keys="order-1"))
    producer.send_async(stage.message(large)).result()
    big, small = sorted(take(stage.simple(), 2), key=lambda each: each.body)
    assert big.body == large
    assert (small.message_id, small.tag, small.keys) == (receipt.message_id, "paid", {"order-1"})
    assert (small.properties, small.corrupted, big.corrupted) == ({"région": "eu"}, False, False)


@scenario()
def filters_pick_by_tag_and_by_sql(stage, broker):
    producer = stage.producer()
    for total, tag in enumerate("abc"):
        producer.send(stage.message(tag.encode(), {"total": str(total)}, tag=tag))
    assert bodies(take(stage.simple("a || c"), 2)) == [b"a", b"c"]
    by_sql = stage.simple("total > 0 AND TAGS <> 'c'", parts.SQL, group=f"{stage.name}-sql")
    assert bodies(take(by_sql, 1)) == [b"b"]


@scenario()
def a_message_comes_again_when_its_invisible_time_ends(stage, broker):
    stage.producer().send(stage.message(b"again"))
    consumer = stage.simple()
    [first] = eventually(lambda: consumer.receive(1, 3600))
    consumer.change_invisible_duration(first, 1)
    assert [each.delivery_attempt for each in (first, *take(consumer, 1))] == [1, 2]


@scenario(partitions=1)
def a_delayed_message_comes_at_its_time_unless_it_is_recalled(stage, broker):
    producer, consumer, due_s = stage.producer(), stage.simple(), int(time.time()) + 2
    far = producer.send(stage.message(b"recalled", delivery_timestamp=due_s + 3600))
    producer.send(stage.message(b"due", delivery_timestamp=due_s))
    assert producer.recall_message(stage.name, far.recall_handle) == far.message_id
    [due] = take(consumer, 1)
    assert (due.body, time.time() >= due_s) == (b"due", True)
    assert not Api(broker).get(f"topics/{stage.name}/delayed")["messages"]


@scenario()
def transactions_end_by_their_producer_or_by_a_check(stage, broker):
    verdicts = {b"commit": parts.COMMIT, b"rollback": parts.ROLLBACK}
    producer = stage.producer(lambda message: verdicts[message.body.split()[0]])
    for body in b"rollback now", b"commit now", b"rollback later", b"commit later":
        producer.send(stage.message(body), transaction := producer.begin_transaction())
        if body.endswith(b"now"):
            getattr(transaction, body.split()[0].decode())()
    eventually(lambda: not Api(broker).get(f"topics/{stage.name}/half")["messages"])
    assert bodies(take(stage.simple(), 2)) == [b"commit later", b"commit now"]


@scenario(THREE_TRIES)
def a_push_consumer_retries_and_then_gives_up(stage, broker):
    producer, seen = stage.producer(), stage.push(lambda message: message.body == b"good")
    producer.send(stage.message(b"good"))
    poison = producer.send(stage.message(b"poison"))
    tries = sorted((each.body, each.delivery_attempt) for each in pushed(seen, 4))
    assert tries == [(b"good", 1), (b"poison", 1), (b"poison", 2), (b"poison", 3)]
    assert [each.message_id for each in dead_letters(stage, broker)] == [poison.message_id]


@scenario(THREE_TRIES | {"share.ordered": True})
def a_fifo_group_keeps_order_through_retries(stage, broker):
    producer = stage.producer()
    for number in range(12):
        producer.send(stage.message(b"%d" % number, message_group=f"order-{number % 2}"))
    seen = pushed(stage.push(lambda message: message.body != b"4"), 14)
    even = [int(each.body) for each in seen if each.message_group == "order-0"]
    assert even == [0, 2, 4, 4, 4, 6, 8, 10]
    assert bodies(dead_letters(stage, broker)) == [b"4"]


@scenario({"share.record.lock.duration.ms": 3000})
def a_slow_push_consumer_keeps_its_message(stage, broker):
    stage.producer().send(stage.message(b"slow"))
    attempts = []
    seen = stage.push(lambda each: attempts.append(each.delivery_attempt) or not time.sleep(5))
    pushed(seen, 1)
    assert attempts == [1]


@scenario(partitions=1)
def kafkas_committed_records_are_read_and_no_others(stage, broker):
    writer, consumer = neighbours.write_transactions(broker, stage.name), stage.simple()
    [got] = take(consumer, 1)
    assert (got.body, got.tag, got.message_group) == (b"committed", "paid", "order-1")
    assert (got.properties, consumer.receive(32, 60)) == ({"region": "eu"}, [])
    writer.commit_transaction()
    assert bodies(take(consumer, 1)) == [b"open"]


@scenario(partitions=1)
def kafka_reads_what_it_sends(stage, broker):
    sent = stage.message(b"body", {"region": "eu"}, tag="paid", keys="k", message_group="order-1")
    receipt = stage.producer().send(sent)
    key, value, headers = neighbours.first_record(broker, stage.name)
    assert (key, value, headers["silt-id"].decode()) == (b"order-1", b"body", receipt.message_id)
    assert headers.items() >= {*neighbours.HEADERS, ("silt-keys", b"k")}


@scenario()
def it_reads_what_came_over_the_classic_protocol(stage, broker):
    properties = {"UNIQ_KEY": "AB12", "TAGS": "paid", "KEYS": "a b", "WAIT": "true", "n": "1"}
    with RemotingClient(broker.rocketmq_address) as classic:
        classic.send(stage.name, b"classic", 2, properties)
    [got] = take(stage.simple(), 1)
    assert (got.message_id, got.tag, got.keys) == ("AB12", "paid", {"a", "b"})
    assert (got.body, got.properties) == (b"classic", {"n": "1"})


@pytest.fixture(scope="module")
def outcomes(broker):
    def run(play, group_settings, partitions):
        api, name = Api(broker), f"python-{uuid.uuid4().hex}"
        api.post("topics", name=name, partitions=partitions)
        api.patch(f"groups/{name}/settings", group_settings)
        with Stage(broker.rocketmq_grpc_address, name) as stage:
            play(stage, broker)

    with ThreadPoolExecutor(len(SCENARIOS)) as pool:
        yield {each[0].__name__: pool.submit(run, *each) for each in SCENARIOS}


@pytest.mark.parametrize("name", [play.__name__ for play, *_ in SCENARIOS])
def test_pythons_client(outcomes, name):
    outcomes[name].result()
