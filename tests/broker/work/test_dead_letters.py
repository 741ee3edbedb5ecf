import asyncio

import pytest

from siltmq._broker.topics.topic import check_name
from siltmq._broker.work import Resent, Verdict, stored, worklist
from siltmq._errors import RefusedError
from tests.support.batches import Record
from tests.support.direct import partition_of, produce
from tests.support.simulation import SimulatedDisk, open_broker, simulated
from tests.support.work import numbered, receive, records_in, settle, values, working


async def with_dead(messages, settings=None, **options):
    broker = await working(settings, **options)
    await produce(broker, "t", messages)
    while found := await receive(broker, 1000):
        await settle(broker, found, Verdict.REJECT, reason="card declined")
    await asyncio.sleep(2)
    return broker


async def listed(broker, group="g", **options):
    return [each.id for each in await broker.work.dead_letters(group, **options)]


@simulated
async def test_a_dead_letter_has_the_message_its_origin_and_the_reason():
    broker = await with_dead([Record(b"v", b"k", 77, [("h", b"1")])])
    (letter,) = await records_in(broker, "dlq.g")
    assert (letter.key, letter.value) == (b"k", b"v")
    assert list(letter.headers[:7]) == [
        ("h", b"1"),
        ("__dlq.errors.topic", b"t"),
        ("__dlq.errors.partition", b"0"),
        ("__dlq.errors.offset", b"0"),
        ("__dlq.errors.group", b"g"),
        ("__dlq.errors.delivery.count", b"1"),
        ("__dlq.errors.message", b"rejected: card declined"),
    ]
    (shown,) = await broker.work.dead_letters("g")
    assert shown[2:] == (b"k", b"v", [(b"h", b"1")], "t", 0, 0, 1, "rejected: card declined")
    assert broker.topics.require("dlq.g").settings.retention_ms == -1


@simulated
async def test_only_so_many_headers_are_listed_and_a_letter_says_that_it_lacks_some(monkeypatch):
    monkeypatch.setattr(stored, "MAX_HEADERS", 20)
    broker = await with_dead([Record(b"v", None, 77, [("h", b"")] * n) for n in (20, 21, 500)])
    whole, omitted = [(b"h", b"")] * 20, (b"silt-omitted-headers", b"true")
    shown = [list(each.headers) for each in await broker.work.dead_letters("g")]
    assert shown == [whole, [*whole, omitted], [*whole, omitted]]
    await produce(broker, "t", [Record(b"v", None, 77, [("h", b"")] * 500)])
    assert [list(each.headers) for each in await receive(broker)] == [[*whole, omitted]]


@simulated
async def test_the_last_lease_expires_into_a_dead_letter_after_a_restart_though_nobody_polls():
    disk = SimulatedDisk(seed=1)
    broker = await working({"share.delivery.count.limit": 1}, disk=disk)
    await produce(broker, "t", [b"a"])
    await receive(broker)
    broker = await open_broker(disk.after_power_cut(), {"auto.create.topics.enable": False})
    await asyncio.sleep(31)
    (letter,) = await records_in(broker, "dlq.g")
    assert dict(letter.headers)["__dlq.errors.message"] == b"no tries are left; its lease expired"


@simulated
async def test_any_group_has_a_legal_topic_of_its_own():
    broker = await working()
    names = [broker.work.dead_letter_topic(each) for each in ("a/b", "a b", "a-b", "é", "x" * 512)]
    for name in names:
        check_name(name)
    assert len(set(names)) == len(names)


@simulated
async def test_messages_past_the_usual_size_get_their_letters():
    broker = await with_dead(
        [bytes(3 << 20), b"small", bytes(400_000), bytes(400_000)],
        topic={"max.message.bytes": "8MiB"},
    )
    sizes = [len(each.value) for each in await broker.work.dead_letters("g")]
    assert sizes == [3 << 20, 5, 400_000, 400_000]


@simulated
async def test_a_message_is_kept_and_reported_while_its_dead_letter_is_refused():
    broker = await working({"errors.deadletterqueue.topic.name": "tiny"})
    await broker.topics.create("tiny", 1, None, {"max.message.bytes": "100"})
    await produce(broker, "t", [b"a"])
    await settle(broker, await receive(broker), Verdict.REJECT)
    await asyncio.sleep(20)
    assert (await broker.work.progress("g"))[0].dying == 1
    assert ["can't be stored in tiny" in each for each in broker.problems()] == [True]
    await broker.topics.configure("tiny", lambda old: {})
    await asyncio.sleep(10)
    assert (await listed(broker), broker.problems()) == (["0-0"], [])


@simulated
async def test_resending_reaches_that_group_alone_and_only_once():
    broker = await with_dead(numbered(4))
    await settle(broker, await receive(broker, group="other", start="earliest"), group="other")
    assert await broker.work.resend("g", ["0-2", "0-2", "0-99", "7-0"]) == Resent(1)
    assert await listed(broker) == ["0-0", "0-1", "0-3"]
    assert await listed(broker, limit=1, after="0-0") == ["0-1"]
    (found,) = await receive(broker)
    assert (found.offset, found.deliveries) == (2, 1)
    await settle(broker, [found])
    assert await broker.work.resend("g") == Resent(3)
    assert await broker.work.resend("g") == await broker.work.resend("g", ["0-2"]) == Resent()
    assert values(await receive(broker)) == "0 1 3"
    assert await receive(broker, group="other") == []
    assert [each.topic for each in await broker.work.progress("g")] == ["t"]
    with pytest.raises(RefusedError, match="as in 0-17"):
        await broker.work.resend("g", ["x"])


@simulated
async def test_a_letter_whose_original_is_gone_stays_unless_it_is_republished():
    broker = await with_dead(numbered(3))
    await partition_of(broker, "t").delete_before(2)
    assert await broker.work.resend("g") == Resent(resent=1, missing=2)
    assert await listed(broker) == ["0-0", "0-1"]
    assert await broker.work.resend("g", republish=True) == Resent(republished=2)
    assert (values(await receive(broker)), await listed(broker)) == ("2 0 1", [])


@simulated
async def test_a_later_topic_of_the_same_name_is_not_taken_for_the_origin():
    broker = await with_dead([Record(b"old")])
    await broker.topics.delete("t")
    await broker.topics.create("t", 1, None, {})
    await produce(broker, "t", [Record(b"new")])
    await settle(broker, await receive(broker))
    assert await broker.work.resend("g") == Resent(missing=1)


@simulated
async def test_a_letter_without_its_content_is_never_republished():
    broker = await with_dead([b"secret"], {"errors.deadletterqueue.copy.record.enable": "false"})
    assert [each.value for each in await records_in(broker, "dlq.g")] == [None]
    await partition_of(broker, "t").delete_before(1)
    assert await broker.work.resend("g", republish=True) == Resent(missing=1)


@simulated
async def test_more_letters_than_may_be_outstanding_are_resent_in_rounds(monkeypatch):
    monkeypatch.setattr(worklist, "MAX_WAITING", 200)
    broker = await with_dead(numbered(450), {"share.partition.max.record.locks": 100})
    assert await broker.work.resend("g") == Resent(300, is_complete=False)
    for _ in range(3):
        await settle(broker, await receive(broker))
    assert await broker.work.resend("g") == Resent(150)


@simulated
async def test_groups_that_share_a_topic_each_get_their_own_letters_back():
    shared = {"errors.deadletterqueue.topic.name": "dead"}
    broker = await with_dead([b"a"], shared)
    await broker.configure_group("h", lambda old: shared, False)
    found = await receive(broker, group="h", start="earliest")
    await settle(broker, found, Verdict.REJECT, group="h")
    await produce(broker, "dead", [b"not a letter"])
    await asyncio.sleep(1)
    assert await broker.work.resend("h") == Resent(1)
    assert (await listed(broker), await listed(broker, "h")) == (["0-0"], [])
    assert (values(await receive(broker)), values(await receive(broker, group="h"))) == ("", "a")


@pytest.mark.parametrize(
    "header", [("silt-half-group", b"bank"), ("silt-delay-ms", b"60000"), ("silt-delay-ms", b"x")]
)
@simulated
async def test_no_header_of_its_message_holds_a_dead_letter_back(header):
    broker = await working()
    await broker.topics.create("dlq.g", 1, None, {"delay.enable": "true"})
    await produce(broker, "t", [Record(b"v", None, 77, [header])])
    await settle(broker, await receive(broker), Verdict.REJECT)
    await asyncio.sleep(2)
    assert [each.headers[0] for each in await records_in(broker, "dlq.g")] == [header]
