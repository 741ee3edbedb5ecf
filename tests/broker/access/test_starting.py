"""Restarts and power cuts, the first administrator, the sealing key, and what the files hold."""

import asyncio
import base64
import json
import subprocess

import pytest

from siltmq._broker.access.model import DEFAULT, PRODUCER_BYTE_RATE, QuotaEntity
from siltmq._broker.access.rules import Operation, Pattern, Resource
from siltmq._broker.access.sealing import Seals
from siltmq._broker.upkeep.check import check_directory
from siltmq._cluster.local_shards import CATALOG_SHARD
from siltmq._config import SettingError, Settings
from siltmq._errors import ErrorCode, RefusedError, StartupError
from siltmq._records.batch import Batch, build_batch
from siltmq._storage.disk.local import LocalDisk
from tests.broker.access.scenes import locked, scram, signed_with
from tests.support.access import (
    ADMIN,
    ADMIN_PASSWORD,
    HOST,
    LOCKED,
    add_acls,
    admin_of,
    deny,
    key_file,
    make_key,
    make_tenant,
    make_token,
    make_user,
    password_of,
    prepare,
)
from tests.support.group_stories import refused
from tests.support.process import SILTMQ, clean_environment
from tests.support.simulation import SimulatedDisk, open_broker, simulated

FAILED = ErrorCode.SASL_AUTHENTICATION_FAILED
NO_ADMIN = {"auth.admin.password": ""}


def picture(core):
    state = core.catalog.access
    tables = state.tenants, state.users, state.token_owners, state.key_owners, state.shapes
    rules = {tenant: sorted(state.acls_of(tenant)) for tenant in state.acls}
    quotas = {tenant: dict(own) for tenant, own in state.quotas.items()}
    return state.version, state.pepper, *map(dict, tables), rules, state.acl_count, quotas


@simulated
async def test_a_power_cut_at_any_step_keeps_each_change_whole_and_every_one_that_was_answered(
    tmp_path,
):
    settings = key_file(tmp_path) | NO_ADMIN
    core = await locked(key_file(tmp_path), disk := SimulatedDisk(seed=3))
    access, odd = core.access, 'a/"b",\\ é'
    rule = deny("*", Operation.READ, Resource.GROUP, odd, Pattern.PREFIXED)
    quota = QuotaEntity(DEFAULT, odd), {PRODUCER_BYTE_RATE: 5}
    pictures, wrecks = [picture(core)], []
    disk.before_step = lambda *_: wrecks.append((len(pictures), disk.after_power_cut()))
    for change in (
        lambda: make_tenant(core, "acme", priority="low", cache_share=0.5, max_queues=0),
        lambda: make_user(core, "ann", "acme"),
        lambda: make_token(core, "ann", 1000),
        lambda: make_key(core, "ann"),
        lambda: add_acls(core, "acme", rule),
        lambda: access.quotas.alter(admin_of(core, "acme"), *quota),
        lambda: make_tenant(core, "default", fetch_bytes_per_s=7),
        core.shards.get(CATALOG_SHARD).checkpoint,
        lambda: access.users.remove(admin_of(core), "ann"),
        lambda: access.tenants.remove(admin_of(core), "acme"),
    ):
        await change()
        pictures.append(picture(core))
    disk.before_step = lambda *_: None
    assert len(wrecks) > len(pictures)
    for answered, wreck in [*wrecks, (len(pictures), disk.after_power_cut())]:
        recovered = await locked(settings, wreck)
        assert picture(recovered) in pictures[answered - 1 : answered + 1]
        await recovered.close()


@simulated
async def test_a_locked_broker_does_not_start_without_an_administrator():
    disk = SimulatedDisk()
    with pytest.raises(StartupError, match=r"no administrator; give auth\.admin\.user"):
        await locked(NO_ADMIN, disk)
    with pytest.raises(StartupError, match="no colon"):
        await locked({"auth.admin.user": "a:b"}, disk)
    await (await locked(disk=disk)).close()
    await scram(await locked(NO_ADMIN, disk), ADMIN, ADMIN_PASSWORD)


@simulated
async def test_an_open_broker_writes_nothing_about_access():
    assert not list((await open_broker(SimulatedDisk())).catalog.access.dump())


@simulated
async def test_the_administrators_setting_is_applied_once_and_a_new_value_is_the_way_back_in(
    caplog,
):
    core = await locked(disk=(disk := SimulatedDisk()))
    await core.access.users.change(admin_of(core), ADMIN, password="changed and lost")
    core = await locked(disk=(disk := disk.after_power_cut()))
    assert "auth.admin.password has no effect" in caplog.text
    await scram(core, ADMIN, "changed and lost")
    for setting in "a new one", ADMIN_PASSWORD:
        core = await locked({"auth.admin.password": setting}, disk := disk.after_power_cut())
        assert (await scram(core, ADMIN, "a new one")).is_admin
    await make_user(core, "ann", "acme")
    token = await make_token(core, "ann")
    core = await locked({"auth.admin.user": "ann"}, disk.after_power_cut())
    assert (await scram(core, "ann", ADMIN_PASSWORD)).is_admin
    with refused(FAILED):
        await core.access.logins.with_token(token, HOST)


@simulated
async def test_the_sealing_key_can_be_changed_and_its_absence_is_told(tmp_path, caplog):
    disk, path, old, new = SimulatedDisk(), tmp_path / "keys", "o" * 32, "n" * 32

    async def restart(*keys):
        nonlocal disk
        path.write_text("\n".join(keys))
        disk = disk.after_power_cut()
        return await locked({"auth.secrets.key.file": str(path) if keys else ""}, disk)

    def signs(core):
        return core.access.logins.signed("ann", signed_with(password_of("ann")), HOST) is not None

    await make_user(core := await restart(), "ann")
    with pytest.raises(RefusedError, match=r"access keys need auth\.secrets\.key\.file"):
        await make_key(core, "ann")
    await make_key(await restart(old), "ann")
    for keys in (), (new,):
        core = await restart(*keys)
        assert not signs(core)
        assert "1 access key can't log in, since auth.secrets.key.file" in core.problems()[0]
    with refused(FAILED):
        await core.access.logins.with_signature("ann", lambda secret: True, HOST)
    assert "lacks the key that sealed its secret" in caplog.text
    for keys in (old, new), (new, old), (new,):
        core = await restart(*keys)
        assert signs(core)
        assert not core.problems()
    with pytest.raises(StartupError, match="at least 32"):
        await restart("short")
    for place, why in ("/data/keys", "outside the data"), (tmp_path / "none", "cannot read"):
        with pytest.raises(StartupError, match=why):
            await locked({"auth.secrets.key.file": str(place)})


def test_a_mistake_in_the_password_setting_does_not_show_it():
    for value in ["hunter2"], "hunter2\n2", "hunter2" * 100:
        with pytest.raises(SettingError) as refusal:
            Settings.from_mapping({"auth.admin.password": value})
        assert "hunter2" not in str(refusal.value)


def spellings(secret):
    return secret, secret.hex().encode(), base64.b64encode(secret), repr(secret)[2:-1].encode()


def test_no_secret_is_in_the_files_the_logs_a_repr_or_a_dump(tmp_path, caplog):
    data, audit_file = tmp_path / "data", tmp_path / "audit.log"
    settings = LOCKED | key_file(tmp_path) | {"audit.file": str(audit_file)}

    async def story(core):
        access, state, admin = core.access, core.catalog.access, admin_of(core)
        await make_user(core, "ann", "acme")
        token = await access.credentials.create_token(admin, "ann")
        key = await access.credentials.create_key(admin, "ann")
        shown = [core.settings, token, key, state.users, await scram(core, ADMIN, ADMIN_PASSWORD)]
        shown += await asyncio.gather(
            access.logins.with_password(password_of("ann"), "ann", HOST),
            access.logins.with_password("ann", ADMIN_PASSWORD, HOST),
            access.logins.with_token(token.secret + "x", HOST),
            access.logins.with_signature(key.secret, signed_with(key.id), HOST),
            access.credentials.remove_token(admin, "ann", token.secret),
            access.users.create(admin, "ann", password_of("ann")),
            return_exceptions=True,
        )
        ann = state.users["ann"]
        kept = [state.pepper, ann.tokens[token.id].digest, ann.keys[key.id].sealed_secret]
        kept += [bytes.fromhex(state.seeds[0].partition(":")[2])]
        kept += [k for v in ann.verifiers.values() for k in (v.salt, v.stored_key, v.server_key)]
        return repr(shown), [ADMIN_PASSWORD, password_of("ann"), token.secret, key.secret], kept

    shown, secrets, kept = prepare(data, settings, story)
    secrets = [each.encode() for each in (*secrets, (tmp_path / "secrets.key").read_text().strip())]
    stored = b"".join(path.read_bytes() for path in data.glob("catalog/*.*"))
    (segment,) = data.glob("catalog/*.log")
    command = [*SILTMQ, "dump", "--records", "--json", segment]
    dumped = subprocess.run(
        command, env=clean_environment(), capture_output=True, check=True
    ).stdout
    told = dumped + (shown + caplog.text + audit_file.read_text()).encode()
    for secret in secrets:
        assert not any(each in stored + told for each in spellings(secret))
    for secret in kept:
        assert secret.hex().encode() in stored
        assert not any(each in told for each in spellings(secret))
    users = [i for i in map(json.loads, dumped.splitlines()) if i.get("key") == "access/user/ann"]
    assert json.loads(users[-1]["value"])["verifiers"][0] == [1, 4096, "redacted"]

    async def check():
        disk = LocalDisk()
        try:
            return await check_directory(disk, data)
        finally:
            disk.close()

    assert not asyncio.run(check()).damage


@simulated
async def test_a_node_that_has_yet_to_get_the_users_judges_no_login():
    core = await locked()
    token, logins = await make_token(core, ADMIN), core.access.logins
    records = list(core.catalog.access.dump())
    core.catalog.access.clear()
    for attempt in (
        logins.with_password(ADMIN, ADMIN_PASSWORD, HOST),
        logins.with_token(token, HOST),
        logins.with_signature("key", signed_with("secret"), HOST),
        scram(core, ADMIN, ADMIN_PASSWORD),
    ):
        with refused(ErrorCode.REQUEST_TIMED_OUT):
            await attempt
    core.catalog.apply_batch(Batch(memoryview(build_batch(records, 0))))
    assert (await logins.with_token(token, HOST)).is_admin
    await core.close()


@simulated
async def test_a_strangers_health_checks_go_through_the_keys_once(tmp_path, monkeypatch):
    core, looks = await locked(key_file(tmp_path)), []
    await make_key(core, ADMIN)
    monkeypatch.setattr(Seals, "has_key_of", lambda *arguments: looks.append(arguments))
    assert [len(core.problems()) for _ in range(3)] + [len(looks)] == [1] * 4
    await core.access.credentials.remove_key(admin_of(core), ADMIN, ADMIN)
    assert core.problems() == []
    await core.close()
