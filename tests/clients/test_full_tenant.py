from confluent_kafka import Producer

from tests.support.rest import Api


def test_a_producer_waits_while_its_tenant_is_full_and_then_stores_all_once_in_order(siltmq_broker):
    api, reports = Api(siltmq_broker), []
    api.patch("tenants/default", {"max_stored_bytes": "3KB"})
    settings = {"enable.idempotence": True, "batch.num.messages": 1, "retry.backoff.ms": 10}
    producer = Producer({"bootstrap.servers": siltmq_broker.bootstrap_servers, **settings})
    for _ in range(20):
        producer.produce("t", bytes(1000), on_delivery=lambda e, m: reports.append(e or m.offset()))
    for _ in range(3000):
        if len(reports) >= 3 and api.get("tenants/default")["usage"]["refusals"]["stored_bytes"]:
            break
        producer.poll(0.01)
    assert reports == [0, 1, 2]
    api.patch("tenants/default", {"max_stored_bytes": None})
    assert producer.flush(30) == 0
    assert reports == list(range(20))
