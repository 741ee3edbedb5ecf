import asyncio
import json

import pytest

from siltmq._broker.access import audit_file
from siltmq._broker.access.audit import WINDOW_S
from siltmq._broker.access.rules import Operation, Resource
from siltmq._errors import ErrorCode, RefusedError, StartupError
from tests.broker.access.scenes import audited, locked
from tests.support.access import HOST, admin_of, caller_of, make_user
from tests.support.group_stories import refused
from tests.support.simulation import SimulatedDisk, open_broker, simulated


def lines_in(*paths):
    return [json.loads(line) for path in paths for line in path.read_text().splitlines()]


@simulated
async def test_acts_denials_and_failed_logins_say_who_from_where_what_and_how_it_ended(caplog):
    core = await locked()
    ann = await make_user(core, "ann", "acme")
    assert audited(caplog, action="create user", name="ann", user="admin", outcome="done")
    caplog.clear()
    ann.require(Operation.READ, Resource.TOPIC, "orders")
    ann.may(Operation.ALTER, Resource.CLUSTER)
    ann.require(Operation.DELETE, Resource.TOPIC, "orders")
    with pytest.raises(RefusedError), ann.act("delete topic", "orders"):
        await core.topics.delete("@acme:orders")
    ann.allows(Operation.DESCRIBE, Resource.CLUSTER)
    with refused(ErrorCode.SASL_AUTHENTICATION_FAILED):
        await core.access.logins.with_password("ann", "wrong", HOST)
    events = audited(caplog, user="ann", tenant="acme", host=HOST)
    assert [list(event.values())[1:3] + list(event.values())[6:] for event in events] == [
        ["delete topic", "allowed", "orders"],
        ["delete topic", "failed", "orders", "UNKNOWN_TOPIC_OR_PARTITION"],
        ["describe cluster", "denied", "kafka-cluster"],
        ["login", "failed", "ann", "password", "wrong password"],
    ]
    assert events[0]["time"].startswith("2027-01-15T08:00:00.")


@simulated
async def test_a_clients_text_can_neither_forge_nor_swell_a_line(caplog):
    ann = await make_user(await locked(), "ann", acls=[])
    caplog.clear()
    forged = '", "outcome": "done"}\n{"user": "admin\x1b\x7f\u2028\ud800'
    for name in forged, "x" * 100_000:
        ann.allows(Operation.READ, Resource.GROUP, name)
    ann.record("odd", None, values={"a": float("nan"), "b": ["y" * 100_000], "c": b"secret"})
    assert audited(caplog, outcome="denied")[0]["name"] == forged
    for line in caplog.messages:
        assert line.isascii()
        assert line.isprintable()
        assert len(line) < 1000
    assert not {"NaN", "secret"} & set(caplog.text.replace('"', " ").replace(",", " ").split())


@simulated
async def test_a_flood_is_folded_with_every_denial_counted_and_hides_nobody_else(caplog):
    core = await locked()
    ann, bob = await make_user(core, "ann", acls=[]), await make_user(core, "bob", acls=[])
    for number in range(3000):
        ann.allows(Operation.READ, Resource.TOPIC, f"t{number % 1000}")
    bob.allows(Operation.READ, Resource.TOPIC, "t")
    assert len(audited(caplog, user="bob")) == 1
    await asyncio.sleep(WINDOW_S + 1)
    lines = audited(caplog, user="ann")
    assert len(lines) < 250
    assert sum(line.get("repeats", 1) for line in lines) == 3000
    caplog.clear()
    for number in range(4500):
        stranger = caller_of(core, "ann", f"127.1.{number >> 8}.{number & 255}")
        stranger.allows(Operation.READ, Resource.TOPIC, "t")
    await core.close()
    lines = audited(caplog, outcome="denied")
    assert len(lines) == 4001
    assert sum(line.get("repeats", 1) for line in lines) == 4500


@simulated
async def test_an_open_brokers_routine_goes_only_to_a_file(tmp_path, caplog):
    for settings in {}, {"audit.file": str(tmp_path / "audit")}:
        core = await open_broker(SimulatedDisk(), settings)
        admin_of(core).require(Operation.CREATE, Resource.TOPIC, "t")
        admin_of(core).record("create topic", "t")
        await core.access.users.create(admin_of(core), "ann")
        await core.close()
    assert [event["action"] for event in audited(caplog)] == ["create user"] * 2
    assert [event["outcome"] for event in lines_in(tmp_path / "audit")] == [
        "allowed",
        "done",
        "done",
    ]


@simulated
async def test_the_file_is_private_and_rotated_within_its_bounds(tmp_path):
    path = tmp_path / "audit"
    path.write_text('{"torn')
    core = await locked(
        {"audit.file": str(path), "audit.file.max.bytes": 4096, "audit.file.kept": 2}
    )
    await asyncio.sleep(0.01)
    assert json.loads(path.read_text().splitlines()[1])["action"] == "set administrator"
    for number in range(200):
        admin_of(core).record("count", str(number))
    await core.close()
    files = sorted(tmp_path.iterdir(), reverse=True)
    assert [each.name for each in files] == ["audit.2", "audit.1", "audit"]
    assert all(each.stat().st_size <= 4096 and not each.stat().st_mode & 0o077 for each in files)
    numbers = [int(event["name"]) for event in lines_in(*files)]
    assert numbers == list(range(numbers[0], 200))


@simulated
async def test_lines_that_cannot_be_written_are_counted_and_reported(tmp_path, monkeypatch):
    path = tmp_path / "logs" / "audit"
    with pytest.raises(StartupError, match=r"cannot write audit\.file"):
        await locked({"audit.file": str(path)})
    path.parent.mkdir()
    core = await locked({"audit.file": str(path)})
    await asyncio.sleep(0.01)
    path.parent.rename(tmp_path / "away")
    admin_of(core).record("lost", None)
    await asyncio.sleep(0.01)
    assert core.problems() == [f"cannot write audit.file {path}"]
    path.parent.mkdir()
    monkeypatch.setattr(audit_file, "MAX_WAITING_BYTES", 1)
    for action in "kept", "too many":
        admin_of(core).record(action, None)
    await asyncio.sleep(0.01)
    assert [(e["action"], e.get("repeats")) for e in lines_in(path)] == [
        ("kept", None),
        ("audit", 2),
    ]
    assert not core.problems()
