"""A half message needs Write on its producer group, which only its header names."""

import pytest

from siltmq._broker.access.rules import Resource, allow
from siltmq._broker.holding import Kind
from tests.kafka.rights.clients import TOPIC, WRITE, client_of
from tests.support.access import LOCKED
from tests.support.batches import build_batch
from tests.support.data_requests import outcomes, produce_request
from tests.support.group_stories import story
from tests.support.holding import delayed, half, held_values


@pytest.mark.parametrize("padding_bytes", [0, 3 << 20], ids=["on the loop", "on a thread"])
@story(LOCKED)
async def test_a_batch_with_a_half_message_of_anothers_group_is_refused(scene, padding_bytes):
    await scene.core.topics.create("t", 3, None, {"delay.enable": "true"})
    rights = [allow("ann", WRITE, TOPIC), allow("ann", WRITE, Resource.TRANSACTIONAL_ID, "shop")]
    ann = await client_of(scene, "ann", "default", rights)
    batches = {
        0: build_batch([half(b"own"), bytes(padding_bytes)], codec="zstd"),
        1: build_batch([half(b"own too"), half(b"foreign", b"bank")]),
        2: build_batch([delayed(b"later", 60_000)]),
    }
    reply = await ann.call(produce_request(batches, "t"))
    assert outcomes(reply) == [0, "transactional_id_authorization_failed", 0]
    assert await held_values(scene.core, Kind.HALF) == [b"own"]
