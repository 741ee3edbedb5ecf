"""Whatever names another thing, in a setting, a header or a pattern, stays in its own tenant."""

import asyncio
from pathlib import Path

import pytest

from siltmq._broker.access import setting_rights
from siltmq._broker.access.names import qualify
from siltmq._broker.access.reach import Reach
from siltmq._broker.access.rules import Operation, Resource, allow
from siltmq._broker.groups.classic.consumer_format import find_subscribed
from siltmq._broker.groups.limits import MAX_ID_BYTES
from siltmq._broker.holding import Event, group_token
from siltmq._broker.messages import overtaking as refusals
from siltmq._broker.messages.lookup import Query
from siltmq._broker.tracing.showing import shown_to
from siltmq._broker.upkeep.check import check_directory
from siltmq._broker.work import Resent, Verdict
from siltmq._broker.work.letters import Death, write_letter
from siltmq._errors import ErrorCode, RefusedError
from siltmq._records.batch import NewRecord
from tests.storage.tiers.stories import COLD_ONLY, LATE_S, UNTIL_COLD_S, Site
from tests.support import direct
from tests.support.access import LOCKED, add_acls, caller_of, deny, make_tenant, make_user
from tests.support.cluster.world import World
from tests.support.cluster.world import simulated as simulated_cluster
from tests.support.consumer_stories import Client, converge, queues_of
from tests.support.group_requests import subscription
from tests.support.group_stories import refused
from tests.support.holding import DELAYS, half
from tests.support.simulation import SimulatedDisk, open_broker, simulated, virtual_clock
from tests.support.traces import TRACED, keyed, lines
from tests.support.work import configure, outcomes, receive, records_in, settle, values

TENANTS = "default", "acme", "zeta"
LONGEST_TENANT = "t" * 32


async def broker_with(*topics, settings=None, disk=None):
    """Each tenant has these topics."""
    broker = await open_broker(disk or SimulatedDisk(seed=1), LOCKED)
    for tenant in TENANTS:
        await make_tenant(broker, tenant)
        for name in topics:
            await broker.topics.create(qualify(tenant, name), 1, None, settings or {})
    return broker


async def text_of(work):
    with pytest.raises(RefusedError) as refusal:
        await work
    return str(refusal.value)


@simulated
async def test_a_name_is_judged_without_its_tenant_and_fits_a_directory():
    broker = await broker_with(disk=(disk := SimulatedDisk(seed=1)))
    await make_tenant(broker, LONGEST_TENANT)
    longest = qualify(LONGEST_TENANT, "n" * 249)
    for name in longest, "@acme:orders":
        await broker.topics.create(name, 2, None, {"storage.layout": "dedicated"})
        await direct.produce(broker, name, [b"one"])
    assert max(len(entry.directory or "") for entry in broker.catalog.shards.values()) <= 255
    for name in "n" * 250, "", ".", "@acme:orders", "__silt_traces":
        for tenant in TENANTS:
            with refused(ErrorCode.INVALID_TOPIC_EXCEPTION):
                await broker.topics.create(qualify(tenant, name), 1, None, {})
    await broker.groups.membership.open_share(qualify(LONGEST_TENANT, "g" * MAX_ID_BYTES))
    for group in "", "g" * (MAX_ID_BYTES + 1):
        with refused(ErrorCode.INVALID_GROUP_ID):
            await broker.groups.membership.open_share(qualify("acme", group))
    broker = await open_broker(disk.after_power_cut(), LOCKED)
    assert [record.value for record in await records_in(broker, longest)] == [b"one"]


@simulated
async def test_a_view_shows_its_own_tenants_source_and_errors_name_no_tenant():
    broker = await broker_with("orders", disk=(disk := SimulatedDisk(seed=1)))
    for tenant in TENANTS:
        await direct.produce(broker, qualify(tenant, "orders"), [tenant.encode()])
        await broker.topics.create(qualify(tenant, "v"), None, None, {"view.source": "orders"})
        stolen = {"view.source": "@zeta:orders"}
        why = await text_of(broker.topics.create(qualify(tenant, "w"), None, None, stolen))
        assert why == "view.source: topic @zeta:orders does not exist"
    broker = await open_broker(disk.after_power_cut(), LOCKED)
    for tenant in TENANTS:
        view, source = qualify(tenant, "v"), qualify(tenant, "orders")
        assert [record.value for record in await records_in(broker, view)] == [tenant.encode()]
        assert broker.topics.require(view).overrides == {"view.source": "orders"}
        assert await text_of(broker.topics.delete(source)) == "delete the views of orders first: v"
        assert await text_of(broker.topics.grow(view, 2)) == (
            "v is a read-only view; do that to its source orders"
        )
        await broker.topics.delete_many([(source, None), (view, None)])
    assert not list(broker.topics)


@simulated
async def test_a_setting_that_opens_another_topic_needs_the_right_to_it():
    broker = await broker_with()
    rights = [allow("bob", Operation.READ, Resource.TOPIC, "read")]
    rights += [allow("bob", Operation.WRITE, Resource.TOPIC, "written")]
    bob = await make_user(broker, "bob", "acme", rights)
    key, view = setting_rights.DEAD_LETTER_TOPIC, {"view.source": "written", "view.filter": "a"}

    setting_rights.check_new_topic(bob, {"view.source": " read "})
    setting_rights.guard_topic_change(bob, dict)(view)
    setting_rights.guard_group_change(bob, lambda _: {key: "written"})({})
    setting_rights.guard_group_change(bob, dict)({key: "read"})
    for attempt in (
        lambda: setting_rights.check_new_topic(bob, view),
        lambda: setting_rights.guard_topic_change(bob, lambda _: {})(view),
        lambda: setting_rights.guard_topic_change(bob, lambda _: {"view.filter": "b"})(view),
        lambda: setting_rights.guard_group_change(bob, lambda _: {key: "read"})({key: "written"}),
    ):
        with refused(ErrorCode.TOPIC_AUTHORIZATION_FAILED):
            attempt()


@simulated
async def test_dead_letters_stay_in_their_tenant_and_spell_names_as_it_does():
    broker = await broker_with("t")
    await configure(broker, {setting_rights.DEAD_LETTER_TOPIC: "failed"}, "@zeta:g")
    for tenant, letters in ("acme", "@acme:dlq.g"), ("zeta", "@zeta:failed"):
        group, topic = qualify(tenant, "g"), qualify(tenant, "t")
        await direct.produce(broker, topic, [b"poison"])
        leased = await receive(broker, topic=topic, group=group, start="earliest")
        await settle(broker, leased, Verdict.REJECT, group=group)
        await asyncio.sleep(1)
        (letter,) = await records_in(broker, letters)
        told = dict(letter.headers)
        assert (told["__dlq.errors.topic"], told["__dlq.errors.group"]) == (b"t", b"g")
        assert await broker.work.resend(group, readable=Reach(prefixes=())) == Resent(missing=1)
        assert await broker.work.resend(group) == Resent(resent=1)
        assert values(await receive(broker, topic=topic, group=group)) == "poison"
    assert broker.pulling.retries.topic_name("@acme:g") == "@acme:retry.g"
    assert not broker.topics.get("failed")


@simulated
async def test_a_forged_dead_letter_is_republished_only_where_its_sender_may_write():
    broker = await broker_with("t", "u", "dlq.g")
    await broker.groups.membership.open_share("g")
    for name in "t", "u", qualify("default", "@acme:t"):
        death = Death(name, 0, 0, "g", 1, "", "no id", 0)
        letter = write_letter(NewRecord(0, None, b"x"), death, virtual_clock(), is_copy=True)
        await broker.sender.send(broker.topics.require("dlq.g"), 0, [letter])
    resent = await broker.work.resend("g", republish=True, writable=Reach(denied_names=("u",)))
    assert resent == Resent(republished=1, missing=2)
    assert [len(await records_in(broker, name)) for name in ("t", "u", "@acme:t")] == [1, 0, 0]


@simulated
async def test_a_forged_dead_letter_is_not_republished_as_a_half_message():
    broker = await broker_with("dlq.g")
    await broker.topics.create("t", 1, None, {"delay.enable": "true"})
    await broker.groups.membership.open_share("g")
    message = NewRecord(0, None, b"x", [(b"silt-half-group", b"bank")])
    death = Death("t", 0, 0, "g", 1, "", "no id", 0)
    letter = write_letter(message, death, virtual_clock(), is_copy=True)
    await broker.sender.send(broker.topics.require("dlq.g"), 0, [letter])
    assert await broker.work.resend("g", republish=True) == Resent(missing=1)


@simulated
async def test_another_tenants_receipt_is_like_one_of_no_queue():
    broker = await broker_with("t")
    await direct.produce(broker, "@acme:t", [b"one"])
    (leased,) = await receive(broker, topic="@acme:t", group="@acme:g", start="earliest")
    for group in "g", "@zeta:g":
        assert await outcomes(broker, [leased], group=group) == [ErrorCode.INVALID_RECORD_STATE]
        assert broker.work.topic_of_receipt(group, leased.receipt) is None
    assert broker.work.topic_of_receipt("@acme:g", leased.receipt) == "@acme:t"
    await settle(broker, [leased], group="@acme:g")


@simulated
async def test_a_producer_group_is_asked_only_about_its_own_tenants_messages():
    broker = await broker_with("t", settings=DELAYS)

    async def checks(group, reach=None):
        found = await broker.holding.take_checks(group.encode(), 10, 100_000, reach)
        return [(each.topic, each.checks) for each in found]

    for tenant in TENANTS:
        await direct.produce(broker, qualify(tenant, "t"), [half(b"x"), half(b"y", b"@acme:shop")])
    assert await checks("@acme:shop", Reach(prefixes=())) == []
    for tenant in TENANTS:
        assert group_token(qualify(tenant, "@acme:shop").encode()) in (
            await broker.holding.groups_in_doubt()
        )
        topic, group = qualify(tenant, "t"), qualify(tenant, "shop")
        assert await checks(group) == [(topic, 1)]
        await broker.holding.resolve(topic, 0, 0, Event.COMMITTED, group.encode())


@simulated_cluster
async def test_a_reach_counts_on_whichever_node_does_the_work():
    world = await World().start(1, 2, 3)
    await world.on(1, lambda broker: make_tenant(broker, "acme"), 30)
    await world.create("@acme:t", settings=DELAYS)
    await world.produce("@acme:t", [half(b"in doubt"), b"poison"])
    group, reaches = "@acme:shop", (Reach(denied_prefixes=("t",)), Reach(("t",), ()))

    async def work(broker):
        leased = await receive(broker, topic="@acme:t", group=group, start="earliest")
        await settle(broker, leased, Verdict.REJECT, group=group)
        await asyncio.sleep(10)
        resent = [await broker.work.resend(group, readable=reach) for reach in reaches]
        assert resent == [Resent(missing=1), Resent(resent=1)]
        found = [await broker.holding.take_checks(group.encode(), 1, 70_000, r) for r in reaches]
        assert [[each.checks for each in checks] for checks in found] == [[], [1]]

    await world.on(world.followers_of("@acme:t")[0], work, 300)


class Member(Client):
    caller = None

    async def send(self, **fields):
        return await super().send(
            **fields, reach=self.caller.reach(Operation.DESCRIBE, Resource.TOPIC)
        )


@pytest.mark.parametrize("tenant", TENANTS)
@simulated
async def test_a_pattern_matches_only_what_its_member_may_describe_even_after_a_restart(tenant):
    broker = await broker_with("1a", "a", "hidden", disk=(disk := SimulatedDisk(seed=1)))
    rights = [allow("ann", Operation.ALL, Resource.TOPIC)]
    rights += [hiding := deny("ann", Operation.DESCRIBE, Resource.TOPIC, "hidden")]
    ann = Member(lambda work: work(broker), "ann", (), ".*", group_id=qualify(tenant, "g"))
    ann.caller = await make_user(broker, "ann", tenant, rights)

    async def assert_owned(*names):
        allowed = queues_of(broker, *(qualify(tenant, name) for name in names))
        for _ in range(2):
            await converge(ann)
        assert ann.owned == allowed

    await assert_owned("1a", "a")
    for each in TENANTS:
        await broker.topics.create(qualify(each, "new"), 1, None, {})
    await assert_owned("1a", "a", "new")

    broker = await open_broker(disk.after_power_cut(), LOCKED)
    ann.caller = caller_of(broker, "ann")
    for _ in range(3):
        assert (await ann.beat()).owned.isdisjoint(queues_of(broker, qualify(tenant, "hidden")))
    await add_acls(broker, tenant, hiding._replace(name="a"))
    await assert_owned("1a", "new")


@simulated
async def test_a_classic_members_topics_are_those_of_its_groups_tenant():
    broker = await broker_with("orders")
    for tenant in TENANTS:
        offered = [subscription("orders", "@acme:orders")]
        found = await find_subscribed(offered, broker.topics, qualify(tenant, "g"))
        assert found.topics == queues_of(broker, qualify(tenant, "orders"))


@simulated
async def test_a_trace_leaves_out_the_groups_and_topics_that_its_caller_may_not_describe():
    broker = await broker_with("t", settings=TRACED)
    await direct.produce(broker, "@acme:t", [keyed(b"k")])
    for group in "@acme:open", "@acme:hidden":
        leased = await receive(broker, topic="@acme:t", group=group, start="earliest")
        await settle(broker, leased, Verdict.REJECT, group=group)
        await asyncio.sleep(1)
    (journey,) = (await broker.traces.find("@acme:t", b"k")).journeys
    rights = [allow("bob", Operation.READ, Resource.TOPIC, "t")]
    rights += [allow("bob", Operation.DESCRIBE, Resource.GROUP, "open")]
    ann, bob = (
        await make_user(broker, "ann", "acme"),
        await make_user(broker, "bob", "acme", rights),
    )

    assert lines(shown_to(ann, journey, "t"))[-1] == "dead-lettered hidden #1 -> dlq.hidden/0-0"
    cut = shown_to(bob, journey, "t")
    assert lines(cut) == ["stored", "delivered open #1", "dead-lettered open #1"]
    assert (cut.start, cut.key, len(cut.notes)) == (("t", "0-0"), b"k", 1)
    assert "@acme" not in repr(shown_to(ann, journey, "t"))


@pytest.mark.parametrize("tenant", TENANTS[:2])
@simulated
async def test_a_half_messages_trace_shows_its_producer_group_to_those_who_may_describe_that(
    tenant,
):
    broker = await broker_with("t", settings=TRACED | DELAYS)
    topic, group = qualify(tenant, "t"), "@zeta:shop"
    await direct.produce(broker, topic, [half(b"x", group.encode(), key=b"k")])
    await broker.holding.resolve(topic, 0, 0, Event.COMMITTED)
    (journey,) = (await broker.traces.find(topic, b"k")).journeys
    for user, kind, shown in ("ann", Resource.TRANSACTIONAL_ID, group), ("bob", Resource.GROUP, ""):
        rights = [allow(user, Operation.READ, Resource.TOPIC), allow(user, Operation.ALL, kind)]
        seen = shown_to(await make_user(broker, user, tenant, rights), journey, "t").happenings
        assert [(each.detail.step, each.detail.group) for each in seen] == [
            ("stored", ""),
            ("prepared", shown),
            ("committed", shown),
        ]


async def view_with_forged_letters(*tags):
    """`v` shows the tag `open` of `t`. The group has read it, and has a letter for each message."""
    broker = await broker_with("t", "dlq.g")
    settings = {"view.source": "t", "view.filter": "open"}
    view, now_ms = await broker.topics.create("v", None, None, settings), virtual_clock()
    records = [NewRecord(now_ms, None, t.encode(), [(b"silt-tag", t.encode())]) for t in tags]
    await broker.sender.send(view.source, 0, records)
    await settle(broker, await receive(broker, topic="v", start="earliest"))
    for offset, record in enumerate(records):
        death = Death("v", 0, offset, "g", 1, "", str(view.id), now_ms)
        letter = write_letter(record, death, now_ms, is_copy=True)
        await broker.sender.send(broker.topics.require("dlq.g"), 0, [letter])
    return broker


@simulated
async def test_a_forged_dead_letter_brings_back_nothing_that_its_view_hides():
    broker = await view_with_forged_letters("secret", "open")
    assert await broker.work.resend("g", republish=True) == Resent(resent=1, missing=1)
    assert values(await receive(broker, topic="v")) == "open"
    assert len(await records_in(broker, "t")) == 2


@simulated
async def test_a_views_dead_letter_is_republished_only_by_one_who_may_write_to_its_source():
    broker = await view_with_forged_letters("open")
    await direct.partition_of(broker, "t").delete_before(1)
    for name, resent in ("v", Resent(missing=1)), ("t", Resent(republished=1)):
        assert await broker.work.resend("g", republish=True, writable=Reach((name,), ())) == resent


@simulated
async def test_a_tenants_refusals_do_not_let_anothers_batch_overtake_a_refused_one(monkeypatch):
    monkeypatch.setattr(refusals, "_MAX_PRODUCERS", 10)
    broker = await broker_with("t")
    await make_tenant(broker, "acme", max_stored_bytes=0)

    async def send(topic, producer, sequence):
        fields = {"producer_id": producer, "producer_epoch": 0, "base_sequence": sequence}
        return (await direct.send(broker, topic, [b"x"], **fields))[0]

    assert await send("@acme:t", 7, 0) == ErrorCode.KAFKA_STORAGE_ERROR
    await make_tenant(broker, "acme", max_stored_bytes=None)
    for producer in range(30):
        assert await send("@zeta:missing", producer, 0) == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    assert await send("@acme:t", 7, 1) == ErrorCode.KAFKA_STORAGE_ERROR
    assert [await send("@acme:t", 7, sequence) for sequence in (0, 1)] == [0, 0]


@simulated
async def test_only_the_default_tenant_may_have_segments_so_small_that_they_use_up_files():
    broker = await broker_with()
    small, least = ({"storage.layout": "dedicated", "segment.bytes": n} for n in ("1024", "1MiB"))
    await broker.topics.create("t", 1, None, small)
    await broker.topics.create("@acme:t", 1, None, least)
    with refused(ErrorCode.INVALID_CONFIG):
        await broker.topics.create("@acme:u", 1, None, small)
    with refused(ErrorCode.INVALID_CONFIG):
        await broker.topics.configure("@acme:t", lambda _: small)


@simulated
async def test_a_dedicated_topic_goes_through_the_tiers_and_a_check_and_leaves_nothing_behind():
    site = await Site().start()
    await make_tenant(site.broker, "acme")
    await site.create("@acme:t", 2, {"storage.layout": "dedicated"})
    await site.write(["@acme:t"])
    await asyncio.sleep(UNTIL_COLD_S)
    assert site.tiers_holding("@acme:t") == {"cold"}
    await site.broker.close()
    assert not (await check_directory(site.disk, Path("/data"), lambda _: site.store)).damage
    await site.start()
    await site.assert_all_is_served()
    await site.delete("@acme:t")
    await asyncio.sleep(LATE_S)
    assert not site.store.objects


@simulated
async def test_a_look_up_does_not_wait_for_another_tenants_slow_ones():
    site = await Site(COLD_ONLY).start()
    await make_tenant(site.broker, "acme")
    await site.create("@acme:t")
    await site.write(["@acme:t"])
    await asyncio.sleep(UNTIL_COLD_S)
    await site.restart()
    await site.broker.topics.create("t", 1, None, {"storage.layout": "dedicated"})
    await direct.produce(site.broker, "t", [keyed(b"k")])
    site.store.delay_s, find = 5, site.broker.lookup.find
    slow = asyncio.gather(*(find("@acme:t", Query()) for _ in range(8)), return_exceptions=True)
    await asyncio.sleep(0.1)
    assert (await asyncio.wait_for(find("t", Query(key=b"k")), 1)).messages
    assert not slow.done()
    await slow


@simulated
async def test_a_transaction_cannot_grow_without_bound_by_the_names_of_groups():
    coordinator = (await broker_with()).transactions
    producer = await coordinator.init("@acme:x", 60_000, None)
    with refused(ErrorCode.INVALID_GROUP_ID):
        await coordinator.add_group("@acme:x", producer, qualify("acme", "g" * (MAX_ID_BYTES + 1)))
    for number in *range(100), 0:
        await coordinator.add_group("@acme:x", producer, f"@acme:{number}")
    with refused(ErrorCode.POLICY_VIOLATION):
        await coordinator.add_group("@acme:x", producer, "@acme:more")
    await coordinator.end("@acme:x", producer, commits=True, bumps=False)


@simulated
async def test_no_refusal_is_remembered_under_a_name_that_no_topic_can_have():
    broker, longest = await broker_with(), qualify(LONGEST_TENANT, "n" * 249)
    for name in longest, "n" * 30_000:
        await direct.send(broker, name, [b"x"], producer_id=7, producer_epoch=0, base_sequence=0)
    assert [key[0] for key in broker.messages._refusals._awaited] == [longest]


@simulated
async def test_among_tenants_no_groups_dead_letter_topic_makes_the_broker_look_ill():
    broker = await broker_with("t")
    await broker.topics.create("v", None, None, {"view.source": "t"})
    await configure(broker, {setting_rights.DEAD_LETTER_TOPIC: "v"})
    await direct.produce(broker, "t", [b"poison"])
    await settle(broker, await receive(broker, start="earliest"), Verdict.REJECT)
    await asyncio.sleep(20)
    assert broker.work.problems()
    assert broker.problems() == []
