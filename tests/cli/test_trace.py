import json
import re

import pytest
from confluent_kafka import Consumer, Producer

from siltmq import Broker
from tests.support.rest import Api

TIME = r"\d{4}-\d\d-\d\dT[\d:.]{12}\+00:00"


@pytest.fixture(scope="module")
def broker():
    with Broker() as broker:
        Api(broker).post("topics", name="orders", settings={"trace.enable": "true"})
        yield broker


@pytest.fixture
def trace(siltmq, broker):
    return lambda *arguments: siltmq("trace", "--server", broker.http_url, *arguments, TZ="UTC")


def test_a_kafka_clients_message_is_followed_by_key_and_by_id(broker, trace):
    producer = Producer({"bootstrap.servers": broker.bootstrap_servers, "client.id": "shop\x1b[2J"})
    producer.produce("orders", b"x" * 100_000, "order-\x9b1")  # which is sent by sendfile
    assert producer.flush(30) == 0
    settings = {"group.id": "billing", "client.id": "till", "auto.offset.reset": "earliest"}
    consumer = Consumer({"bootstrap.servers": broker.bootstrap_servers, **settings})
    consumer.subscribe(["orders"])
    assert consumer.poll(30).offset() == 0
    consumer.close()

    by_key = trace("orders", "order-\x9b1")
    assert (by_key.returncode, by_key.stderr) == (0, "")
    assert re.sub(TIME, "TIME", by_key.stdout).splitlines() == [
        r"orders 0-0 key='order-\x9b1'",
        r"  TIME stored        0-0 client='shop\x1b[2J' host=127.0.0.1",
        "  TIME delivered     0-0 group='billing' client='till' host=127.0.0.1",
        "  TIME acknowledged  0-0 group='billing' reason='its first commit, of offset 1'",
    ]
    by_id = trace("orders", "0-0", "--json").stdout
    assert by_id.rstrip("\n").isprintable()
    assert json.loads(by_id) == Api(broker).get("topics/orders/traces?key=order-%C2%9B1")


def test_it_says_when_nothing_matches(trace):
    result = trace("orders", "--key", "0-0")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "No messages match.\n")


def test_it_wants_exactly_one_key_or_id(refusal):
    assert "give one of" in refusal("trace", "orders", "k", "--id", "0-0")


@pytest.mark.parametrize(
    ("path", "status", "why"),
    [
        ("orders/traces", 400, "give a key"),
        ("orders/traces?id=seven", 400, "such as 0-17"),
        ("orders/traces?id=0-0&limit=many", 400, "whole number"),
        ("orders/traces?offset=1", 400, "there are key, id, limit"),
        ("absent/traces?id=0-0", 404, "does not exist"),
    ],
)
def test_the_api_refuses_a_bad_question(broker, path, status, why):
    answer = Api(broker).ask("GET", f"topics/{path}")
    assert answer[0] == status
    assert why in answer[1]["detail"]
