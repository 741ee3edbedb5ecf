import json
import logging
import pwd
import signal
import subprocess
from contextlib import closing, contextmanager
from http.client import IncompleteRead
from types import SimpleNamespace

import pytest

from siltmq import Broker
from siltmq._http.routes import backup
from tests.http.locked import Locked, until
from tests.support import access
from tests.support.probes import produce
from tests.support.process import SILTMQ, BrokerProcess, clean_environment
from tests.support.rest import Api
from tests.support.transfers import LEDGERS, booked_in, transfers


def test_a_backup_under_load_restores_to_a_sound_broker_with_whole_transfers(siltmq, tmp_path):
    with BrokerProcess(tmp_path / "original", {"log.segment.bytes": "64KiB"}) as original:
        for name, settings in LEDGERS.items():
            Api(original).post("topics", name=name, partitions=2, settings=settings)
        with transfers(original.bootstrap_servers) as booked:
            until(lambda: len(booked) >= 20)
            before = len(booked)
            made = siltmq("backup", "create", "b.tar", "--json", "--server", original.http_url)
            after = len(booked)
            until(lambda: len(booked) > after)
    assert (made.returncode, made.stderr) == (0, "")
    assert "Traceback" not in original.log
    about, stat = json.loads(made.stdout), (tmp_path / "b.tar").stat()
    assert (about["size_bytes"], about["shards"], stat.st_mode & 0o777) == (stat.st_size, 5, 0o600)
    assert siltmq("backup", "verify", "b.tar").stdout.startswith("b.tar is sound: ")
    restored = siltmq("backup", "restore", "b.tar", "--data-dir", "a", "--data-dir", "b")
    assert restored.stdout.endswith("siltmq serve --data-dir a --data-dir b\n"), restored.stderr
    assert siltmq("check", "a").stdout.startswith("No damage")
    with Broker(settings={"log.dirs": f"{tmp_path / 'a'},{tmp_path / 'b'}"}) as broker:
        assert before <= booked_in(broker.bootstrap_servers) <= after + 1

    (tmp_path / "cut.tar").write_bytes((tmp_path / "b.tar").read_bytes()[:-3000])
    cut = siltmq("backup", "restore", "cut.tar", "--data-dir", "c")
    line = f"siltmq: cut.tar is cut short: it ends at byte {stat.st_size - 3000:,}\n"
    assert (cut.returncode, cut.stderr, list((tmp_path / "c").iterdir())) == (1, line, [])


@pytest.fixture(scope="module")
def filled():
    """With more than the sockets' buffers hold."""
    with Locked(access.QUICK) as locked:
        for _ in range(24):
            produce(locked.broker, "t", bytes(900_000))
        yield locked


def latest(locked):
    return locked.api().get("backup")["latest"] or {}


def has_let_go(locked):
    return not locked.core.backups.lender.is_lending


@contextmanager
def creating(locked, directory):
    earlier = latest(locked).get("id")
    command = [*SILTMQ, "backup", "create", "b.tar", "--rate", "100KB/s", "--overwrite"]
    options = {"cwd": directory, "env": clean_environment(), "stderr": subprocess.PIPE}
    with subprocess.Popen([*command, "--server", locked.broker.http_url], **options) as process:
        try:
            until(lambda: latest(locked).get("id") != earlier)
            yield process
        finally:
            process.kill()


def test_a_client_that_is_ended_leaves_no_file_and_the_broker_lets_go(filled, tmp_path):
    with creating(filled, tmp_path) as process:
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 130
    assert not list(tmp_path.iterdir())
    until(lambda: has_let_go(filled))
    assert latest(filled)["error"] == "its client has left"


def test_a_backup_that_fails_midway_says_why_and_keeps_the_old_file(filled, tmp_path):
    async def fail(core):
        await core.backups.lender._lending.end("a disk is full")

    (tmp_path / "b.tar").write_text("yesterday's")
    with creating(filled, tmp_path) as process:
        assert filled.api().ask("POST", "backup", {})[0] == 409
        filled.run(fail)
        line = process.communicate(timeout=60)[1].decode()
    assert line == "siltmq: the backup has failed, and nothing was kept: a disk is full\n"
    assert process.returncode == 2
    assert [each.read_text() for each in tmp_path.iterdir()] == ["yesterday's"]
    until(lambda: has_let_go(filled))


def test_a_client_that_stalls_is_cut_off(filled, monkeypatch):
    monkeypatch.setattr(backup, "STALL_S", 0.2)
    connection = filled.api().begin("POST", "backup", {})
    until(lambda: latest(filled).get("error") == "its client took nothing for 0.2 s")
    until(lambda: has_let_go(filled))
    connection.close()


def test_a_broker_that_is_stopped_midway_cuts_the_reply_short_and_logs_no_error(caplog):
    with Broker() as broker:
        produce(broker, "t", bytes(900_000))
        connection = Api(broker).begin("POST", "backup", {"bytes_per_s": 50_000})
        response = connection.getresponse()
    with closing(connection), pytest.raises((IncompleteRead, ConnectionResetError)):
        response.read()
    [message] = [each.getMessage() for each in caplog.records if each.levelno >= logging.WARNING]
    assert message.endswith("has failed: the broker is stopping")


def test_an_existing_file_is_refused_before_the_broker_is_asked(filled, refusal, tmp_path):
    (tmp_path / "b.tar").touch()
    line = refusal("backup", "create", "b.tar", "--server", filled.broker.http_url)
    assert "b.tar exists; give another name, or --overwrite" in line


def test_a_restore_goes_where_serve_will_look_and_asks_for_the_settings(
    command, tmp_path, monkeypatch
):
    monkeypatch.setattr(pwd, "getpwuid", lambda _: SimpleNamespace(pw_dir=str(tmp_path / "home")))
    command("backup create b.tar")
    assert "original's settings" in command("backup restore b.tar --data-dir=~/data").out
    assert (tmp_path / "home/data/siltmq.json").exists()
