"""Tenants, users, rules and quotas: who may change them, and what a removal leaves."""

import asyncio
from dataclasses import replace

import pytest

from siltmq._broker.access import acls as acl_limits
from siltmq._broker.access.model import DEFAULT, PRODUCER_BYTE_RATE, QuotaEntity, Tenant
from siltmq._broker.access.rules import Operation, Resource, allow, full_rights
from siltmq._broker.access.users import OWN_CHANGES_AT_ONCE
from siltmq._broker.groups import Identity, Position
from siltmq._broker.groups.assigned.messages import Heartbeat
from siltmq._broker.groups.store import RecordKind
from siltmq._errors import ErrorCode, RefusedError
from tests.broker.access.scenes import SHA_256, SHA_512, locked, salted, scram
from tests.support.access import (
    ADMIN,
    HOST,
    add_acls,
    admin_of,
    deny,
    key_file,
    make_key,
    make_tenant,
    make_token,
    make_user,
    password_of,
)
from tests.support.group_stories import Consumer, refused
from tests.support.simulation import SimulatedDisk, simulated

RATE = {PRODUCER_BYTE_RATE: 1000}
DENIED = ErrorCode.CLUSTER_AUTHORIZATION_FAILED


def every_change(access, caller):
    users, credentials, rule = access.users, access.credentials, full_rights("ann")[0]
    return [
        lambda: access.tenants.create(caller, Tenant("new")),
        lambda: access.tenants.change(caller, "acme", {"priority": "high"}),
        lambda: access.tenants.remove(caller, "acme"),
        lambda: users.create(caller, "new", "password"),
        lambda: users.change(caller, "bob", password="password"),
        lambda: users.change(caller, "ann", is_admin=True),
        lambda: users.change(caller, "ann", acls=[]),
        lambda: users.remove(caller, "bob"),
        lambda: users.alter_scram(caller, "bob", {SHA_256: None}),
        lambda: credentials.create_token(caller, "bob"),
        lambda: credentials.remove_token(caller, "bob", "id"),
        lambda: credentials.create_key(caller, "ann"),
        lambda: credentials.remove_key(caller, "bob", "id"),
        lambda: access.acls.create(caller, [rule]),
        lambda: access.acls.delete(caller, [bool]),
        lambda: access.quotas.alter(caller, QuotaEntity("ann"), RATE),
    ]


@simulated
async def test_an_ordinary_user_and_a_stranger_can_change_and_list_nothing():
    core = await locked()
    access, ann = core.access, await make_user(core, "ann", "acme")
    await make_user(core, "bob", "acme")
    before = access.generation
    for caller in ann, access.anonymous(HOST):
        for change in every_change(access, caller):
            with refused(DENIED):
                await change()
        for part in access.tenants, access.users:
            with refused(DENIED):
                part.describe_all(caller)
            with refused(DENIED):
                part.describe(caller, "bob" if caller is ann else "default")
        for part in access.acls, access.quotas:
            with refused(DENIED):
                part.describe(caller)
    assert access.generation == before


@simulated
async def test_alter_on_the_cluster_manages_one_tenants_users_and_no_administrator():
    core = await locked()
    users, rights = core.access.users, [allow("boss", Operation.ALTER, Resource.CLUSTER)]
    boss = await make_user(core, "boss", "acme", rights)
    await make_user(core, "zed", "zeta")
    await make_user(core, "root", "acme", is_admin=True)
    assert (await users.create(boss, "ann")).tenant == "acme"
    assert [user.name for user in users.describe_all(boss, True)] == ["ann", "boss", "root"]
    for code, attempt in (
        (DENIED, lambda: users.create(boss, "new", tenant="zeta")),
        (DENIED, lambda: users.create(boss, "new", is_admin=True)),
        (DENIED, lambda: users.change(boss, "ann", is_admin=True)),
        (DENIED, lambda: users.change(boss, "root", password="mine")),
        (DENIED, lambda: users.alter_scram(boss, "root", {SHA_256: salted("mine")})),
        (DENIED, lambda: core.access.credentials.create_token(boss, "root")),
        (ErrorCode.RESOURCE_NOT_FOUND, lambda: users.remove(boss, "zed")),
        (
            ErrorCode.DUPLICATE_RESOURCE,
            lambda: users.alter_scram(boss, "zed", {SHA_256: salted("x")}),
        ),
    ):
        with refused(code):
            await attempt()


@simulated
async def test_a_user_manages_its_own_password_and_tokens_but_not_by_a_token_nor_without_end():
    core = await locked()
    access, ann = core.access, await make_user(core, "ann")
    await access.users.change(ann, "ann", password="newer")
    token = await access.credentials.create_token(ann, "ann")
    by_token = await access.logins.with_token(token.secret, HOST)
    with refused(DENIED):
        await access.credentials.create_token(by_token, "ann")
    with refused(DENIED):
        await access.users.change(by_token, "ann", password="stolen")
    with refused(ErrorCode.THROTTLING_QUOTA_EXCEEDED):
        for _ in range(OWN_CHANGES_AT_ONCE):
            await access.credentials.remove_token(ann, "ann", token.id)
            token = await access.credentials.create_token(ann, "ann")


@simulated
async def test_bad_input_is_refused_and_changes_nothing(tmp_path):
    core = await locked(key_file(tmp_path))
    access, admin, rule = core.access, admin_of(core), full_rights("ann")[0]
    await make_user(core, "zed", "zeta")
    before = access.generation
    tenants = [Tenant(name) for name in ("", "A", "a:b", "@a", "a\n", "a" * 33)]
    tenants += [Tenant("a", "top"), Tenant("a", produce_bytes_per_s=0), Tenant("a", max_queues=-1)]
    tenants += [Tenant("a", max_groups=True), Tenant("a", cache_share=float("nan"))]
    names = "", "*", "ANONYMOUS", "a:b", "a/b", " a", "a\n", "\ud800", "a" * 256
    for attempt in (
        *(access.tenants.create(admin, tenant) for tenant in tenants),
        access.tenants.change(admin, "zeta", {"id": "other"}),
        *(access.users.create(admin, name) for name in names),
        *(access.users.create(admin, "a", word) for word in ("", "a\0", "\ud800", "é" * 513)),
        access.users.create(admin, "bob", acls=[rule]),
        access.credentials.create_token(admin, "zed", lifetime_ms=0),
        access.credentials.create_key(admin, "zed", "a/b"),
        access.credentials.create_key(admin, "zed", "zed", "short"),
        access.quotas.alter(admin, QuotaEntity(), RATE),
        access.quotas.alter(admin, QuotaEntity("zed"), RATE),
        access.quotas.alter(admin, QuotaEntity("a"), {"request_percentage": 1}),
        *(access.quotas.alter(admin, QuotaEntity("a"), {PRODUCER_BYTE_RATE: n}) for n in (0, 1.5)),
    ):
        with refused(ErrorCode.INVALID_REQUEST):
            await attempt
    for given in replace(salted("a"), iterations=4095), salted("a", SHA_512), salted("a", salt=b""):
        with refused(ErrorCode.UNACCEPTABLE_CREDENTIAL):
            await access.users.alter_scram(admin, "a", {SHA_256: given})
    flaws = {"name": ""}, {"host": "localhost"}, {"principal": "ann"}, {"principal": "User:zed"}
    bad = [rule._replace(**flaw) for flaw in (*flaws, {"kind": Resource.CLUSTER})]
    assert {each.code for each in await access.acls.create(admin, bad)} == {
        ErrorCode.INVALID_REQUEST
    }
    assert access.generation == before


@simulated
async def test_one_tenant_cannot_fill_the_table_of_rules(monkeypatch):
    monkeypatch.setattr(acl_limits, "MAX_ACLS_OF_TENANT", 5)
    core = await locked()
    await make_user(core, "ann", "acme")
    with refused(ErrorCode.POLICY_VIOLATION):
        await make_user(core, "bob", "acme")
    await make_user(core, "bob", "zeta")


@simulated
async def test_many_rules_change_in_waves_that_never_allow_what_is_denied(monkeypatch):
    monkeypatch.setattr(acl_limits, "WAVE_RULES", 1)
    core, seen = await locked(), []
    ann, admin = await make_user(core, "ann", acls=[]), admin_of(core)
    core.access.on_change(lambda: seen.append(ann.may(Operation.READ, Resource.TOPIC, "t")))
    wide, denial = full_rights("ann")[0], deny("ann", Operation.READ, Resource.TOPIC, "t")
    for rules in (wide, denial), (denial, wide):
        await add_acls(core, "default", *rules)
        found = await core.access.acls.delete(admin, [rule.__eq__ for rule in rules])
        assert found == [[rule] for rule in rules]
    assert seen == [False] * 8
    assert not core.access.acls.describe(admin)


@simulated
async def test_the_last_administrator_with_a_password_stays():
    core = await locked()
    users, admin = core.access.users, admin_of(core)
    await users.create(admin, "robot", is_admin=True)
    for attempt in (
        users.remove(admin, ADMIN),
        users.change(admin, ADMIN, is_admin=False),
        users.alter_scram(admin, ADMIN, {SHA_256: None, SHA_512: None}),
    ):
        with refused(ErrorCode.POLICY_VIOLATION):
            await attempt
    await make_user(core, "second", is_admin=True)
    await users.remove(admin, ADMIN)


@simulated
async def test_a_user_of_kafkas_api_has_no_rights_and_goes_with_its_last_credential():
    core = await locked()
    users, admin = core.access.users, admin_of(core)
    await users.alter_scram(admin, "ann", {SHA_512: salted("secret", SHA_512)})
    ann = await scram(core, "ann", "secret", SHA_512)
    assert not ann.may_some(Operation.DESCRIBE, Resource.TOPIC)
    assert (await core.access.logins.with_password("ann", "secret", HOST)).user == "ann"
    with refused(ErrorCode.RESOURCE_NOT_FOUND):
        await users.alter_scram(admin, "ann", {SHA_256: None})
    await users.alter_scram(admin, "ann", {SHA_512: None})
    assert not ann.is_valid
    assert "ann" not in core.catalog.access.users


@simulated
async def test_nothing_of_a_removed_user_passes_to_the_next_of_its_name(tmp_path):
    core = await locked(key_file(tmp_path))
    access, old = core.access, await make_user(core, "ann")
    token, _ = await make_token(core, "ann"), await make_key(core, "ann")
    await access.logins.with_password("ann", password_of("ann"), HOST)
    for entity in QuotaEntity("ann"), QuotaEntity("ann", DEFAULT), QuotaEntity(None, "ann"):
        await access.quotas.alter(admin_of(core), entity, RATE)
    await access.users.remove(admin_of(core), "ann")
    await access.users.create(admin_of(core), "ann", "another", acls=[])
    assert not old.is_valid
    assert not access.acls.describe(admin_of(core))
    assert list(access.quotas.of_tenant("default")) == [QuotaEntity(None, "ann")]
    assert access.logins.signed("ann", lambda secret: True, HOST) is None
    for password in token, password_of("ann"):
        with refused(ErrorCode.SASL_AUTHENTICATION_FAILED):
            await access.logins.with_password("ann", password, HOST)


@simulated
async def test_quotas_apply_in_kafkas_order():
    core = await locked()
    ann, quotas = await make_user(core, "ann", "acme"), core.access.quotas
    order = [QuotaEntity(u, c) for u in ("ann", DEFAULT, None) for c in ("app", DEFAULT, None)][:-1]
    await quotas.alter(admin_of(core), QuotaEntity(DEFAULT), RATE)
    assert quotas.find(ann, "app", PRODUCER_BYTE_RATE) is None
    for rate, entity in enumerate(reversed(order), 1):
        await quotas.alter(admin_of(core, "acme"), entity, {PRODUCER_BYTE_RATE: rate})
        sharers = (
            None if entity.user is None else "ann",
            None if entity.client_id is None else "app",
        )
        assert quotas.find(ann, "app", PRODUCER_BYTE_RATE) == (sharers, rate)


async def inhabit(core, prefix):
    """Groups of every kind with live members, an open transaction, and a group's settings."""
    topic, joining = f"{prefix}orders", {"topic_names": [f"{prefix}orders"], "owned": ()}
    await core.topics.create(topic, 1, None, {})
    await core.groups.offsets.commit(f"{prefix}idle", Identity(), -1, {(topic, 0): Position(0)})
    classic = Consumer(core, "member", f"{prefix}classic")
    await classic.join()
    await classic.sync({classic: b""})
    beat = Heartbeat(member_id="member", epoch=0, rebalance_timeout_ms=1000, **joining)
    await core.groups.membership.consumer_heartbeat(f"{prefix}consumer", beat)
    await core.groups.membership.share_heartbeat(f"{prefix}share", beat)
    producer = await core.transactions.init(f"{prefix}payments", 600_000, None)
    await core.transactions.add_queues(
        f"{prefix}payments", producer, [core.topics.get(topic).queue_id(0)]
    )
    await core.configure_group(
        f"{prefix}share", lambda _: {"share.auto.offset.reset": "earliest"}, False
    )


def traces_of(core, text):
    names = [name for kind in RecordKind for name in core.groups.store.stored(kind)]
    names += [group.id for group in core.groups.all()] + list(core.catalog.group_overrides)
    names += [name for name, _ in core.transactions.all()]
    names += [key.decode() for key, _ in core.catalog.access.dump()]
    return sorted(name for name in names if text in name)


@pytest.mark.parametrize("is_cut_short", [False, True])
@simulated
async def test_a_tenant_goes_once_it_is_empty_and_leaves_nothing_to_the_next(is_cut_short):
    core = await locked(disk=(disk := SimulatedDisk(seed=2)))
    tenants, admin = core.access.tenants, admin_of(core)
    for tenant in "acme", "acme2":
        await make_user(core, f"of-{tenant}", tenant)
        await inhabit(core, f"@{tenant}:")
        await add_acls(core, tenant, allow("*", Operation.READ, Resource.TOPIC))
        await core.access.quotas.alter(admin_of(core, tenant), QuotaEntity(DEFAULT), RATE)
    neighbours = traces_of(core, "acme2")
    with pytest.raises(RefusedError, match="still has users, such as of-acme; remove them first"):
        await tenants.remove(admin, "acme")
    await core.access.users.remove(admin, "of-acme")
    with pytest.raises(RefusedError, match="still has topics, such as orders; delete them first"):
        await tenants.remove(admin, "acme")
    await core.topics.delete("@acme:orders")
    if is_cut_short:
        disk.fail("write", path_part="coordinator")
    await tenants.remove(admin, "acme")
    assert (traces_of(core, "acme") == neighbours) != is_cut_short
    core = await locked(disk=(disk := disk.after_power_cut()))
    await make_tenant(core, "acme")
    core = await locked(disk=disk.after_power_cut())
    assert traces_of(core, "acme") == sorted([*neighbours, "access/tenant/acme"])
    with refused(ErrorCode.POLICY_VIOLATION):
        await core.access.tenants.remove(admin_of(core), "default")


@simulated
async def test_a_topic_and_the_removal_of_its_tenant_never_both_succeed():
    core, winners = await locked(), set()
    for turns in range(-4, 12):
        name = (await make_tenant(core, f"t{turns}")).name

        async def after(turns, work):
            for _ in range(turns):
                await asyncio.sleep(0)
            return await work

        topic, removal = await asyncio.gather(
            after(turns, core.topics.create(f"@{name}:t", 1, None, {})),
            after(-turns, core.access.tenants.remove(admin_of(core), name)),
            return_exceptions=True,
        )
        assert isinstance(topic, RefusedError) != isinstance(removal, RefusedError)
        winners.add(removal is None)
    assert winners == {True, False}


def commits_of(core, monkeypatch, look):
    """The size of each from now on, with what `look` returns before it."""
    journal, seen = core.catalog_writer(), []
    append = journal.append

    def watched(records):
        seen.append((len(records), look()))
        return append(records)

    monkeypatch.setattr(journal, "append", watched)
    return seen


@pytest.mark.parametrize("way", ["remove", "replace", "scram"])
@simulated
async def test_many_rules_go_in_waves_and_their_user_gains_nothing_meanwhile(way, monkeypatch):
    core, names = await locked(), [f"t{number}" for number in range(600)]
    users, state = core.access.users, core.catalog.access
    managing = allow("ann", Operation.ALTER, Resource.CLUSTER)
    ann = await make_user(core, "ann", "acme", [managing])
    writing = [allow("ann", Operation.WRITE, Resource.TOPIC, name) for name in names]
    hiding = [deny("ann", Operation.READ, Resource.TOPIC, name) for name in names]
    await add_acls(core, "acme", allow("*", Operation.READ, Resource.TOPIC), *writing, *hiding)

    def gains():
        reads = any(ann.may(Operation.READ, Resource.TOPIC, name) for name in names)
        return reads and managing in state.acls_of("acme")

    seen = commits_of(core, monkeypatch, gains)
    if way == "remove":
        await users.remove(ann, "ann")
    elif way == "replace":
        await users.change(ann, "ann", acls=[])
    else:
        await users.alter_scram(ann, "ann", {SHA_256: None, SHA_512: None})
    sizes, gained = zip(*seen, strict=True)
    assert (max(sizes) < acl_limits.WAVE_RULES + 5, any(gained)) == (True, False)
    assert ("ann" in state.users, state.acl_count) == (way == "replace", 1)
    await core.close()


@simulated
async def test_a_tenants_many_rules_go_in_waves(monkeypatch):
    core = await locked()
    await make_tenant(core, "acme")
    rules = [
        kind("*", Operation.READ, Resource.TOPIC, f"t{n}")
        for n in range(375)
        for kind in (allow, deny)
    ]
    await add_acls(core, "acme", *rules)
    seen = commits_of(core, monkeypatch, lambda: core.catalog.access.acl_count)
    await core.access.tenants.remove(admin_of(core), "acme")
    assert seen == [(251, 750), (251, 500), (251, 250), (2, 0)]
    assert "acme" not in core.access.tenants.by_name
    await core.close()
