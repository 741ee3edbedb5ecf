import asyncio
import contextlib
import functools
import logging

import pytest
import uvloop

from siltmq._cluster.etcd import open_store, operations
from siltmq._cluster.etcd.failover import Patience
from siltmq._cluster.membership.store import ABSENT, DeniedError, Entry, UnreachableError
from siltmq._config.broker import Settings
from siltmq._config.entry import SettingError
from tests.support.etcd_server import PASSWORD, PREFIX, USER, EtcdServer, encoded
from tests.support.scripted_http import Answer, ScriptedServer


def on_uvloop(test):
    @functools.wraps(test)
    def run(*arguments, **keywords):
        uvloop.run(asyncio.wait_for(test(*arguments, **keywords), 30))

    return run


@contextlib.asynccontextmanager
async def opened(settings):
    store = open_store(Settings.from_mapping(settings))
    try:
        yield store
    finally:
        await store.close()


async def watching(store):
    """The next step of a watch that is known to be running."""
    entry = await store.swap("watched", ABSENT, b"")
    changes = store.watch(entry.revision - 1)
    assert await anext(changes) == [entry]
    return asyncio.ensure_future(anext(changes))


@pytest.fixture(scope="module")
def etcd(tmp_path_factory):
    with EtcdServer(tmp_path_factory.mktemp("etcd")) as server:
        yield server


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    with EtcdServer(tmp_path_factory.mktemp("etcd"), tls=True, login=True) as server:
        yield server


@pytest.fixture
def own(etcd, tmp_path):
    return etcd.settings | {"etcd.prefix": tmp_path.name}


@on_uvloop
async def test_a_swap_takes_effect_only_at_the_expected_revision(own):
    async with opened(own) as store:
        made = await store.swap("kü", ABSENT, b"\0\xff")
        assert made[:2] == ("kü", b"\0\xff")
        assert await store.swap("kü", ABSENT, b"other") == made
        emptied = await store.swap("kü", made.revision, b"")
        assert emptied == Entry("kü", b"", made.revision + 1)
        assert await store.swap("kü", made.revision, None) == emptied
        gone = await store.swap("kü", emptied.revision, None)
        assert gone == Entry("kü", None, emptied.revision + 1)
        assert await store.swap("kü", emptied.revision, b"late") == gone


@on_uvloop
async def test_of_racing_swaps_one_wins_and_none_is_logged(own, caplog):
    caplog.set_level(logging.INFO)
    async with opened(own) as store:
        entries = await asyncio.gather(*(store.swap("k", ABSENT, b"%d" % n) for n in range(32)))
    assert len(set(entries)) == 1
    assert not caplog.records


@on_uvloop
async def test_a_prefix_ends_at_a_slash(etcd):
    async with opened(etcd.settings | {"etcd.prefix": "/a"}) as store:
        entry = await store.swap("b/k", ABSENT, b"v")
    for prefix, expected in (("/a/", [entry]), ("/ab", []), ("/a0", [])):
        async with opened(etcd.settings | {"etcd.prefix": prefix}) as store:
            assert (await store.read_all())[0] == expected


@pytest.mark.parametrize("compacted", [False, True])
@on_uvloop
async def test_pages_are_of_one_revision_whatever_happens_between(etcd, monkeypatch, compacted):
    prefix = f"/pages-{compacted}/"
    keys = [f"{n:05}" for n in range(2 * operations.PAGE_KEYS + 100)]
    for start in range(0, len(keys), 100):
        puts = [{"key": encoded(prefix + key)} for key in keys[start : start + 100]]
        etcd.ask("kv/txn", {"success": [{"request_put": put} for put in puts]})
    page = operations.EtcdStore._page

    def meddle(*arguments):
        monkeypatch.undo()
        for key in (keys[0], keys[-1]):
            etcd.ask("kv/deleterange", {"key": encoded(prefix + key)})
        if compacted:
            etcd.compact()
        return page(*arguments)

    monkeypatch.setattr(operations.EtcdStore, "_page", meddle)
    async with opened(etcd.settings | {"etcd.prefix": prefix}) as store:
        entries, revision = await store.read_all()
    assert [entry.key for entry in entries] == (keys[1:-1] if compacted else keys)
    assert revision == entries[-1].revision + (2 if compacted else 0)


@on_uvloop
async def test_a_watch_gives_later_changes_and_ends_when_the_store_closes(own):
    async with opened(own) as store:
        before = await store.swap("k", ABSENT, b"1")
        large = await store.swap("k", before.revision, bytes(300_000))
        changes = store.watch(before.revision)
        assert await anext(changes) == [large]
        gone = await store.swap("k", large.revision, None)
        assert await anext(changes) == [gone]
    with pytest.raises(UnreachableError):
        await anext(changes)
    assert len(asyncio.all_tasks()) <= 2  # This one, and that of its time limit.


@on_uvloop
async def test_a_watch_does_not_pass_over_a_deletion_that_was_compacted(etcd, own):
    async with opened(own) as store:
        made = await store.swap("k", ABSENT, b"v")
        await store.swap("k", made.revision, None)
        etcd.compact()
        with pytest.raises(UnreachableError, match="compacted"):
            await anext(store.watch(made.revision))


@on_uvloop
async def test_a_watch_does_not_wait_for_a_revision_that_etcd_has_lost(own):
    async with opened(own) as store:
        with pytest.raises(UnreachableError, match="went back"):
            await anext(store.watch(10**9))


@pytest.mark.parametrize("revoked", [False, True])
@on_uvloop
async def test_a_lease_that_ends_takes_its_keys(own, revoked):
    async with opened(own) as store:
        lease = await store.grant(60 if revoked else 1)
        entry = await store.swap("k", ABSENT, b"v", lease)
        assert await store.renew(lease)
        if revoked:
            await store.revoke(lease)
        async with contextlib.aclosing(store.watch(entry.revision)) as changes:
            assert await anext(changes) == [Entry("k", None, entry.revision + 1)]
        assert not await store.renew(lease)
        await store.revoke(lease)
        with pytest.raises(UnreachableError, match="lease not found"):
            await store.swap("k", ABSENT, b"v", lease)


@pytest.mark.parametrize("size", [1_600_000, 2_200_000])
@on_uvloop
async def test_too_large_a_value_is_explained(own, size):
    async with opened(own) as store:
        with pytest.raises(UnreachableError, match="max-request-bytes"):
            await store.swap("k", ABSENT, bytes(size))


@on_uvloop
async def test_a_full_etcd_is_explained_and_still_renews(tmp_path):
    with EtcdServer(tmp_path, flags={"quota-backend-bytes": 500_000}) as etcd:
        async with opened(etcd.settings) as store:
            lease = await store.grant(60)
            with pytest.raises(UnreachableError, match="NOSPACE"):
                await store.swap("k", ABSENT, bytes(600_000))
            assert await store.renew(lease)
            assert (await store.read_all())[0] == []


@pytest.mark.parametrize("fault", ["stop", "pause"])
@pytest.mark.parametrize("leads", [False, True])
@on_uvloop
async def test_a_renewal_gets_past_a_failed_member_and_ends_its_watch(tmp_path, fault, leads):
    with EtcdServer(tmp_path, members=3) as etcd:
        member = (etcd.leader() + (not leads)) % 3
        async with opened({"etcd": f"{etcd.urls[member]}, {etcd.url}"}) as store:
            lease = await store.grant(3)
            change = await watching(store)
            getattr(etcd, fault)(member)
            swaps = asyncio.gather(*(store.swap(str(n), ABSENT, b"v") for n in range(32)))
            assert await store.renew(lease)
            with pytest.raises(UnreachableError):
                await change
            assert {entry.value for entry in await swaps} == {b"v"}


@on_uvloop
async def test_a_member_without_a_quorum_ends_its_watch_and_is_left(tmp_path, etcd, monkeypatch):
    monkeypatch.setattr(operations, "PROBE_INTERVAL_S", 3600)
    with EtcdServer(tmp_path, members=2) as broken:
        async with opened({"etcd": f"{broken.urls[0]},{etcd.url}"}) as store:
            change = await watching(store)
            broken.stop(1)
            with pytest.raises(UnreachableError, match="no leader"):
                await change
            assert await store.renew(int(etcd.ask("lease/grant", {"TTL": 60})["ID"]))


@on_uvloop
async def test_a_watch_notices_by_itself_that_etcd_hangs(tmp_path, monkeypatch):
    monkeypatch.setattr(operations, "PROBE_INTERVAL_S", 0.05)
    with EtcdServer(tmp_path) as etcd:
        async with opened(etcd.settings) as store:
            change = await watching(store)
            etcd.pause()
            with monkeypatch.context() as hasty:
                hasty.setattr(operations, "PATIENCE", Patience(0.1, 0.2))
                with pytest.raises(UnreachableError):
                    await change
            etcd.resume()
            assert len((await store.read_all())[0]) == 1


@on_uvloop
async def test_a_lease_and_a_login_outlast_a_restart(tmp_path):
    with EtcdServer(tmp_path, login=True) as etcd:
        async with opened(etcd.settings) as store:
            lease = await store.grant(3)
            entry = await store.swap("k", ABSENT, b"v", lease)
            etcd.stop()
            with pytest.raises(UnreachableError, match="Connection refused"):
                await store.renew(lease)
            etcd.start()
            assert await store.renew(lease)
            assert (await store.read_all())[0] == [entry]


@pytest.mark.parametrize("signed", [False, True])
@on_uvloop
async def test_the_login_follows_changes_of_auth(tmp_path, guarded, signed):
    _, key = guarded.certificate("tokens", "/O=tokens")
    flags = {"auth-token": f"jwt,priv-key={key},sign-method=ES256"} if signed else {}
    with EtcdServer(tmp_path, flags=flags) as etcd:
        async with opened(etcd.settings | {"etcd.user": USER, "etcd.password": PASSWORD}) as store:
            entry = await store.swap("k", ABSENT, b"auth is off")
            etcd.turn_auth_on()
            entry = await store.swap("k", entry.revision, b"auth is on")
            # This voids the user's tokens, and raises auth's revision.
            etcd.ask("auth/user/changepw", {"name": USER, "password": PASSWORD})
            assert (await store.read_all())[0] == [entry]
            etcd.ask("auth/disable", {})
            assert (await store.swap("k", entry.revision, b"off again")).value == b"off again"


@on_uvloop
async def test_rights_on_the_prefix_are_enough_over_tls(guarded, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    with ScriptedServer(lambda heard: Answer(502)) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
        async with opened(guarded.settings | {"etcd.prefix": PREFIX}) as store:
            lease = await store.grant(60)
            change = await watching(store)
            entry = await store.swap("k", ABSENT, b"v", lease)
            assert await change == [entry]
            assert await store.renew(lease)
            await store.revoke(lease)
    assert PASSWORD not in caplog.text


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"etcd.password": "wrong-secret"}, "check etcd.user and etcd.password"),
        ({"etcd.user": "", "etcd.password": ""}, "needs a login"),
        ({"etcd.prefix": "/other"}, "readwrite on etcd.prefix"),
        ({"etcd.ca.file": ""}, "can't trust"),
        ({"etcd.cert.file": "", "etcd.key.file": ""}, "wants a certificate"),
    ],
)
@on_uvloop
async def test_a_denial_names_the_setting_to_mend(guarded, changed, message):
    async with opened(guarded.settings | changed) as store:
        with pytest.raises(DeniedError, match=message) as denial:
            await store.read_all()
    assert "secret" not in str(denial.value)


@on_uvloop
async def test_a_certificate_with_a_common_name_is_explained(guarded):
    certificate, key = guarded.certificate("named", f"/CN={USER}")
    named = {"etcd.cert.file": certificate, "etcd.key.file": key}
    async with opened(guarded.settings | named) as store:
        with pytest.raises(DeniedError, match="one without"):
            await store.read_all()


@pytest.mark.parametrize("body", [b"", b"<html>", b"{}", b"[]", b'{"header": 1}'])
@on_uvloop
async def test_another_server_is_not_taken_for_etcd(body):
    with ScriptedServer(lambda heard: Answer(200, body)) as server:
        async with opened({"etcd": server.url.removeprefix("http://")}) as store:
            for call in (store.read_all(), store.renew(1), store.swap("k", ABSENT, b"")):
                with pytest.raises(UnreachableError, match="does not answer like etcd"):
                    await call


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"etcd": " , "}, "needs a URL"),
        ({"etcd": "grpc://127.0.0.1"}, "takes URLs such as"),
        ({"etcd": "127.0.0.1:99999"}, "takes URLs such as"),
        ({"etcd": "http://me:secret,x@127.0.0.1"}, "no login"),
        ({"etcd.user": "me"}, "needs etcd.password"),
        ({"etcd.password": "secret"}, "needs etcd.user"),
        ({"etcd.key.file": __file__}, "needs etcd.cert.file"),
        ({"etcd.ca.file": f"{__file__}.missing"}, "cannot read"),
        ({"etcd.ca.file": __file__}, "no PEM"),
        ({"etcd.cert.file": __file__}, "not a PEM"),
        ({"etcd": "127.0.0.1", "etcd.ca.file": __file__}, "has http://127.0.0.1:2379"),
    ],
)
def test_bad_settings_are_refused_in_one_line(settings, message):
    with pytest.raises(SettingError, match=message) as refusal:
        open_store(Settings.from_mapping({"etcd": "https://127.0.0.1"} | settings))
    assert "secret" not in str(refusal.value)
