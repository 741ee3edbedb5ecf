"""`siltmq tenant`, `siltmq user` and the login of every command, on a broker with TLS."""

import io
import json
import os
import shlex
import ssl
import sys

import pytest

from siltmq import Broker
from siltmq._cli import app
from siltmq._cli.client import remote
from siltmq._cli.terminal import prompts
from tests.support.access import ADMIN, ADMIN_PASSWORD, LOCKED, key_file
from tests.support.certificates import Authority


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("ca"))


@pytest.fixture(scope="module")
def variables(authority, tmp_path_factory):
    settings = LOCKED | key_file(tmp_path_factory.mktemp("keys"))
    with Broker(settings=settings | authority.broker_settings("optional")) as broker:
        yield {
            "SILTMQ_SERVER": broker.http_url.removeprefix("https://"),
            "SILTMQ_CA_FILE": str(authority.file),
            "SILTMQ_USER": ADMIN,
            "SILTMQ_PASSWORD": ADMIN_PASSWORD,
        }


class Input(io.TextIOWrapper):
    def __init__(self, text, is_terminal):
        super().__init__(io.BytesIO(text.encode()))
        self.isatty = lambda: is_terminal


@pytest.fixture
def run(variables, monkeypatch, capsys):
    """In this process, since there are many commands. Returns the output, or else the error."""

    def run(line, *, status=0, stdin="", is_terminal=False, **more):
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as exited:  # noqa: PT012
            patch.setattr(os, "environ", variables | {f"SILTMQ_{k}": v for k, v in more.items()})
            patch.setattr(sys, "argv", ["siltmq", *shlex.split(line)])
            patch.setattr(sys, "stdin", Input(stdin, is_terminal))
            app.run()
        printed = capsys.readouterr()
        assert (exited.value.code or 0) == status, printed
        return printed.err if status else printed.out

    return run


def rows(table):
    return [" ".join(line.split()) for line in table.splitlines()]


def test_a_tenant_is_created_changed_shown_and_deleted(run):
    created = run("tenant create acme --produce-rate 10MB/s --queues 1k --cache-share 25%")
    assert created == "Created tenant acme.\n"
    changed = json.loads(run("tenant set acme --priority low --queues none --timers 5 --json"))
    assert (changed["max_queues"], changed["produce_bytes_per_s"]) == (None, 10_000_000)
    assert "acme low 10 MB/s - 0 B 0 0 0 of 5" in rows(run("tenant list"))
    assert {"pending timers 0 5 -", "cache 0 B 25% -"} < set(rows(run("tenant show acme")))
    assert run("tenant show", TENANT="acme").startswith("Tenant acme, with low priority.")
    assert run("tenant set acme --fetch-rate fast", status=2).startswith("siltmq: --fetch-rate: ")
    assert "name a limit" in run("tenant set acme", status=2)
    assert "Give --yes" in run("tenant delete acme", stdin="y\n", status=2)
    assert "nothing was changed" in run("tenant delete acme", is_terminal=True, status=2)
    assert run("tenant delete acme", stdin="y\n", is_terminal=True) == "Deleted tenant acme.\n"
    assert "does not exist" in run("tenant show acme", status=2)


def test_a_password_comes_from_stdin_a_file_or_a_prompt(run, tmp_path, monkeypatch):
    run("tenant create pw")
    assert "no password" in run("user create ann --tenant pw", status=2)
    assert (
        run("user create ann --tenant pw", stdin="a:é \r\n") == "Created user ann in tenant pw.\n"
    )
    assert run("user show --user 'ann:a:é '").startswith("ann is a user in tenant pw, with a pass")
    (path := tmp_path / "password").write_text("second\n")
    run(f"user password --password-file {path}", USER="ann", PASSWORD="a:é ")
    run("user show --user ann", PASSWORD="", PASSWORD_FILE=str(path))
    typed = iter(["second", "third", "thrid", "second", "third", "third"])
    monkeypatch.setattr(prompts, "getpass", lambda prompt: next(typed))
    assert "differ" in run("user password --user ann", PASSWORD="", is_terminal=True, status=2)
    run("user password --user ann", PASSWORD="", is_terminal=True)
    assert run("user set ann --admin") == "ann is an administrator.\n"
    assert "ann pw yes yes 0 0" in rows(run("user list --user ann:third"))
    assert len(rows(run("user list --tenant pw"))) == 2
    assert "Give --yes" in run("user delete ann", status=2)
    run("user delete ann --yes")
    assert "third" not in run("user show --user ann:third", status=2)


def test_rights_are_given_denied_and_revoked_in_the_users_own_tenant(run):
    run("tenant create rules")
    run("user create bi --tenant rules --no-password --allow read,describe-configs:topic:pay*")
    run("user allow bi all:transactional-id:a:b alter:cluster")
    run("user deny '*' write:topic:* --host 10.0.0.1 --tenant rules")
    assert set(rows(run("user rules --tenant rules"))[1:]) == {
        "bi allow read:topic:pay* *",
        "bi allow describe-configs:topic:pay* *",
        "bi allow all:transactional-id:a:b *",
        "bi allow alter:cluster *",
        "* deny write:topic:* 10.0.0.1",
    }
    assert "didn't exist" in run("user revoke bi read:topic:payments --yes", status=2)
    assert run("user revoke bi read:topic:pay* alter:cluster -y") == "Deleted 2 rules.\n"
    assert len(json.loads(run("user rules bi --json"))["acls"]) == 2
    assert "is not a right" in run("user allow bi read:topic", status=2)
    assert "operation" in run("user allow bi eat:topic:t", status=2)


def test_tokens_keys_and_certificates_log_in(run, authority):
    run("user create bot --no-password --no-rights")
    token = run("user token create bot --lifetime 1d --label ci").strip()
    assert "No rule names it." in run(f"user show --token {token}")
    assert "not both" in run("user show", TOKEN=token, status=2)
    key, secret = run("user key create bot").split()
    assert run("user key create bot --access-key k --secret-file -", stdin="long enough") == "k\n"
    shown = run("user show", USER="", TOKEN=token)
    assert (key in shown, secret in shown, token in shown) == (True, False, False)
    assert token not in run(f"user token delete bot {token} --yes")
    run(f"user key delete bot {key} --yes")
    run("user show", USER="", TOKEN=token, status=2)
    issued = authority.issue("bot")
    files = f"--cert-file {issued.certificate} --key-file {issued.key}"
    assert len(json.loads(run(f"user show --json {files}", USER=""))["keys"]) == 1


@pytest.mark.parametrize(
    "line", ["find t", "trace t k", "group resend g", "group reset g --to end", "cluster status"]
)
def test_every_other_command_logs_in_and_names_a_tenant(run, line):
    assert "needs a login" in run(line, USER="", status=2)
    assert "tenant does not exist" in run(f"{line} --tenant nowhere", status=2)


def test_a_flaw_in_the_way_to_the_broker_is_told_in_one_line(run, variables, tmp_path):
    https = f"https://{variables['SILTMQ_SERVER']}"
    (junk := tmp_path / "junk").write_text("junk")
    for options, more, told in (
        (f"--server {https}", {"CA_FILE": ""}, "is not trusted"),
        ("", {"CA_FILE": ""}, "needs TLS"),
        (f"--ca-file {junk}", {}, "not the PEM"),
        (f"--cert-file {tmp_path}/missing", {}, "No such file"),
        ("", {"PASSWORD": ""}, "SILTMQ_PASSWORD"),
    ):
        (line,) = run(f"tenant list {options}", status=2, **more).splitlines()
        assert told in line


def test_the_command_itself_reads_the_variables(siltmq, variables):
    result = siltmq("tenant", "show", "--json", **variables)
    assert (json.loads(result.stdout)["name"], result.stderr) == ("default", "")


def test_a_tenants_user_has_its_own_topics_and_no_sight_of_the_workload(run, tmp_path):
    (tmp_path / "lines").write_text("a\nb\n")
    run("tenant create shop")
    run("user create sue --tenant shop", stdin="sue's password")
    run("topic create not-sues")
    sue = {"USER": "sue", "PASSWORD": "sue's password"}
    assert run(f"produce till {tmp_path / 'lines'}", **sue) == "Sent 2 messages to till.\n"
    assert run("consume till --to-end", **sue) == "a\nb\n"
    assert [row.split()[0] for row in rows(run("topic list", **sue))] == ["TOPIC", "till"]
    assert "siltmq: " in run("plan --from-broker --size 1KB --rate 1", status=2, **sue)
    assert run("topic delete till --yes --tenant shop") == "Deleted topic till.\n"
    run("topic delete not-sues --yes")


def test_a_handshake_is_given_as_long_as_a_reply(run, monkeypatch):
    wrap, timeouts = ssl.SSLContext.wrap_socket, []

    def watched(context, connection, **options):
        timeouts.append(connection.gettimeout())
        return wrap(context, connection, **options)

    monkeypatch.setattr(ssl.SSLContext, "wrap_socket", watched)
    run("tenant list")
    assert timeouts == [remote._REPLY_TIMEOUT_S]
