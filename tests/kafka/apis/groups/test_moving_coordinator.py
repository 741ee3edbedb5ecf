from contextlib import closing

import pytest
from confluent_kafka import Consumer, Producer

import siltmq
from siltmq._broker.groups.offsets.service import GroupOffsets
from siltmq._errors import ErrorCode, RefusedError
from tests.support.observation import PATIENCE_SECONDS, eventually

CODES = ErrorCode.NOT_COORDINATOR, ErrorCode.COORDINATOR_NOT_AVAILABLE
CONSUMERS = [{}, {"group.protocol": "consumer"}, {"isolation.level": "read_uncommitted"}]


@pytest.mark.parametrize("own", CONSUMERS, ids=["classic", "consumer", "uncommitted"])
@pytest.mark.parametrize("code", CODES, ids=lambda code: code.name)
def test_a_consumer_starts_though_its_first_requests_for_offsets_find_no_coordinator(
    code, own, monkeypatch
):
    refusals, allow_fetch = [RefusedError(code) for _ in range(4)], GroupOffsets.allow_fetch

    def refuse_at_first(*arguments):
        if refusals:
            raise refusals.pop()
        allow_fetch(*arguments)

    monkeypatch.setattr(GroupOffsets, "allow_fetch", refuse_at_first)
    with siltmq.Broker() as broker:
        settings = {"bootstrap.servers": broker.bootstrap_servers, "retry.backoff.max.ms": 100}
        producer = Producer(settings)
        producer.produce("orders", b"first")
        assert producer.flush(PATIENCE_SECONDS) == 0
        settings |= own | {"group.id": "g", "auto.offset.reset": "earliest"}
        with closing(Consumer(settings)) as consumer:
            consumer.subscribe(["orders"])
            eventually(lambda: (found := consumer.poll(0.1)) and found.value() == b"first")
    assert not refusals
