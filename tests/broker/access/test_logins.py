import asyncio
import hashlib
from base64 import b64decode

import pytest

from siltmq._broker.access import scram as scram_module
from siltmq._broker.access.logins import REMEMBERED_MS
from siltmq._broker.access.recent import Recent
from siltmq._broker.access.slowing import ATTEMPTS_PER_DELAY, FREE_FAILURES
from siltmq._errors import ErrorCode, RefusedError
from tests.broker.access.scenes import (
    SHA_256,
    SHA_512,
    challenge,
    locked,
    now_s,
    salted,
    scram,
    signed_with,
)
from tests.support.access import (
    HOST,
    admin_of,
    key_file,
    make_key,
    make_token,
    make_user,
    password_of,
)
from tests.support.group_stories import refused
from tests.support.simulation import SimulatedDisk, simulated

FAILED = ErrorCode.SASL_AUTHENTICATION_FAILED
SLOWED = {"auth.failure.delay.ms": 100}
ANNS = password_of("ann")
STRANGER = "127.0.0.66"


@pytest.fixture
def hashes(monkeypatch):
    """The hash and the rounds of each password that is hashed."""
    calls, real = [], hashlib.pbkdf2_hmac

    def counted(name, password, salt, rounds):
        calls.append((name, rounds))
        return real(name, password, salt, rounds)

    monkeypatch.setattr(hashlib, "pbkdf2_hmac", counted)
    return calls


async def timed(attempt):
    """On the virtual clock."""
    began_s = now_s()
    try:
        outcome = (await attempt).user
    except RefusedError as refusal:
        outcome = refusal.code
    return outcome, round(now_s() - began_s, 3)


@simulated
async def test_scram_says_what_rfc_7677_says(monkeypatch):
    core, salt = await locked(), "W22ZaJ0SNY7soEsUEjb6gQ=="
    given = salted("pencil", salt=b64decode(salt))
    await core.access.users.alter_scram(admin_of(core), "user", {SHA_256: given})
    ours, theirs = "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0", "rOprNGfwEbeRWgbNEkqO"
    monkeypatch.setattr(scram_module.secrets, "token_hex", lambda _: ours)
    exchange = core.access.logins.scram(SHA_256, HOST)
    first = await exchange.step(f"n,,n=user,r={theirs}".encode())
    assert first.decode() == f"r={theirs}{ours},s={salt},i=4096"
    final = f"c=biws,r={theirs}{ours},p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=".encode()
    assert await exchange.step(final) == b"v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4="
    monkeypatch.undo()
    replayed, *_ = await challenge(core, "user")
    for again in exchange, replayed:
        with refused(FAILED):
            await again.step(final)


@simulated
async def test_a_password_is_its_bytes_in_every_mechanism():
    core, name, password = await locked(), "a=b,ü", "I\u00adX \u2168"
    await core.access.users.create(admin_of(core), name, password)
    for mechanism in SHA_256, SHA_512:
        assert (await scram(core, name, password, mechanism)).user == name
        with refused(FAILED):
            await scram(core, name, "IX IX", mechanism)
    assert (await core.access.logins.with_password(name, password, HOST)).user == name
    for wrong in "IX IX", "", password + "\0", "\ud800":
        with refused(FAILED):
            await core.access.logins.with_password(name, wrong, HOST)


@simulated
async def test_scram_takes_what_clients_send_and_nothing_else():
    core = await locked()
    await make_user(core, "ann")
    await scram(core, "ann", ANNS, header="n,a=ann,")
    await scram(core, "ann", ANNS, header="y,,")
    await scram(core, "ann", ANNS, edit=lambda final: final.replace(",r=", ",r=client"))
    for options in (
        {"header": "n,a=admin,"},
        {"header": "p=tls-unique,,"},
        {"header": "n,,m=must,"},
        {"edit": lambda final: final.replace("c=biws", "c=eSws")},
        {"edit": lambda final: final[:-1]},
        {"edit": lambda final: final.replace(",r=", ",r=x")},
        {"meanwhile": lambda: core.access.users.change(admin_of(core), "ann", password="newer")},
    ):
        with refused(FAILED):
            await scram(core, "ann", ANNS, **options)
    for proof in "", "AAAA", "?", "é":
        exchange, _, told = await challenge(core, "ann")
        with refused(FAILED):
            await exchange.step(f"c=biws,r={told['r']},p={proof}".encode())
    for first in b"", b"n,,n=a=b,r=x", b"n,,n=ann", b"n,,n=ann,r=" + b"x" * 5000:
        with refused(FAILED):
            await core.access.logins.scram(SHA_256, HOST).step(first)


@simulated
async def test_an_unknown_user_looks_like_a_known_one_with_another_password(hashes):
    core = await locked(SLOWED, disk := SimulatedDisk())
    await make_user(core, "ann")
    hashes.clear()
    attempts = [core.access.logins.with_password(n, "x", HOST) for n in ("ann", "nobody")]
    assert [await timed(each) for each in attempts] == [(FAILED, 0.1)] * 2
    assert hashes == [("sha256", 4096)] * 2
    as_java_does = salted("x", salt=b"1k2j3h4g5f6d7s8a9q0w1e2r3", iterations=5000)
    await core.access.users.alter_scram(admin_of(core), "bob", {SHA_256: as_java_does})

    async def shown(core, names):
        told = [(await challenge(core, name))[2] for name in names]
        return [(b64decode(each["s"]), each["i"]) for each in told]

    def shapes(salts):
        return {(len(salt), salt.isalnum(), rounds) for salt, rounds in salts}

    decoys = await shown(core, strangers := [f"user{n}" for n in range(64)])
    assert len(set(decoys)) == len(strangers)
    assert shapes(decoys) == shapes(await shown(core, ["ann", "bob"]))
    assert await shown(await locked(disk=disk.after_power_cut()), strangers) == decoys


@simulated
async def test_a_password_is_hashed_once_while_it_is_in_use_and_forgotten_when_it_changes(hashes):
    core = await locked()
    await make_user(core, "ann")
    logins = core.access.logins
    hashes.clear()
    await asyncio.gather(*(logins.with_password("ann", ANNS, HOST) for _ in range(20)))
    assert len(hashes) == 1
    await asyncio.sleep(REMEMBERED_MS / 1000 + 1)
    await logins.with_password("ann", ANNS, HOST)
    assert len(hashes) == 2
    await core.access.users.change(admin_of(core), "ann", password="newer")
    with refused(FAILED):
        await logins.with_password("ann", ANNS, HOST)


@simulated
async def test_failures_slow_their_address_and_their_user_and_are_forgiven():
    core = await locked(SLOWED)
    logins = core.access.logins
    for name in "ann", "bob":
        await make_user(core, name)
    await scram(core, "ann", ANNS)
    waits = [(await timed(logins.with_password("ann", "x", STRANGER)))[1] for _ in range(11)]
    assert waits == [0.1] * (FREE_FAILURES + 1) + [0.2, 0.3, 0.5, 0.9, 1.7, 2.1, 2.1]
    assert await timed(scram(core, "ann", ANNS)) == ("ann", 0)
    assert await timed(logins.with_password("ann", ANNS, "127.0.0.2")) == ("ann", 2)
    assert await timed(logins.with_password("bob", password_of("bob"), "127.0.0.3")) == ("bob", 0)
    assert await timed(logins.with_password("bob", password_of("bob"), STRANGER)) == ("bob", 2)
    await asyncio.sleep(120)
    assert await timed(logins.with_password("ann", ANNS, STRANGER)) == ("ann", 0)


@simulated
async def test_guessing_in_parallel_is_no_quicker_and_locks_nobody_out(tmp_path):
    core, judged = await locked(SLOWED | key_file(tmp_path)), []
    logins = core.access.logins
    await make_user(core, "ann")
    await make_key(core, "ann")

    def guess(secret):
        judged.append(now_s())
        return False

    async def attempt(host):
        return logins.signed("ann", guess, host) or await logins.with_signature("ann", guess, host)

    began_s = now_s()
    # All of one IPv6 network count as one address.
    flood = asyncio.gather(*(timed(attempt(f"::{n + 2:x}")) for n in range(300)))
    await asyncio.sleep(0.01)
    assert await timed(logins.with_signature("ann", signed_with(ANNS), HOST)) == ("ann", 0.1)
    assert {outcome for outcome, _ in await flood} == {FAILED}
    assert max(judged) - began_s > 290 * 0.1 / ATTEMPTS_PER_DELAY
    outcomes = await asyncio.gather(*(timed(attempt(f"::{n + 2:x}:0")) for n in range(300)))
    assert sum(outcome == FAILED for outcome, _ in outcomes) <= 3 * ATTEMPTS_PER_DELAY + 1
    assert {outcome for outcome, _ in outcomes} == {FAILED, ErrorCode.REQUEST_TIMED_OUT}
    assert await timed(logins.with_signature("ann", signed_with(ANNS), "127.0.0.9")) == ("ann", 2)


def test_the_tables_that_strangers_fill_are_bounded_and_keep_what_is_in_use():
    table = Recent(100)
    for number in range(1000):
        table.put(number, "once")
        table.put("busy", number)
    assert len(table) <= 100
    assert (table.get(0), table.get(999), table.get("busy")) == (None, "once", 999)


@simulated
async def test_a_token_is_only_its_own_users_and_only_until_it_expires():
    core = await locked()
    logins, ended = core.access.logins, []
    await make_user(core, "ann")
    token = await make_token(core, "ann", lifetime_ms=100_000)
    core.access.watch(await logins.with_password("ann", token, HOST), lambda: ended.append(now_s()))
    for attempt in logins.with_password("admin", token, HOST), logins.with_token(token[:-1], HOST):
        with refused(FAILED):
            await attempt
    await asyncio.sleep(99)
    assert (await logins.with_token(token, HOST)).user == "ann"
    assert not ended
    await asyncio.sleep(2)
    assert len(ended) == 1
    with refused(FAILED):
        await logins.with_token(token, HOST)


@simulated
async def test_a_connection_ends_with_its_own_credential_or_its_user(tmp_path):
    core, ended, changes = await locked(key_file(tmp_path)), [], []
    access, admin = core.access, admin_of(core)
    await make_user(core, "ann")
    await make_key(core, "ann")
    token = await access.credentials.create_token(admin, "ann")
    callers = [
        await access.logins.with_token(token.secret, HOST),
        access.logins.signed("ann", signed_with(ANNS), HOST),
        await access.logins.with_password("ann", ANNS, HOST),
        access.logins.with_certificate("ann", HOST),
    ]
    for caller in callers:
        access.watch(caller, lambda way=caller.proof.way: ended.append(way))
    access.watch(callers[0], lambda: ended.append("closed before"))()
    access.on_change(lambda: changes.append(access.generation))
    await access.credentials.remove_token(admin, "ann", token.id)
    assert ended == ["token"]
    await access.credentials.remove_key(admin, "ann", "ann")
    await access.users.change(admin, "ann", password="newer")
    assert ended == ["token", "key"]
    await access.users.remove(admin, "ann")
    assert ended == ["token", "key", "password", "certificate"]
    assert len(changes) == 4
    assert access.logins.with_certificate("ann", HOST) is None
    access.watch(callers[2], lambda: ended.append("late"))
    await asyncio.sleep(0)
    assert ended[4:] == ["late"]
