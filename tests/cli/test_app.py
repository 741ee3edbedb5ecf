import importlib.metadata
import os
import subprocess
import sys

import pytest

from siltmq._cli import app


def test_the_version_is_the_packages(siltmq):
    assert siltmq("--version").stdout == f"siltmq {importlib.metadata.version('siltmq')}\n"


def test_the_help_lists_the_commands(siltmq):
    result = siltmq("--help")
    assert result.returncode == 0
    assert {"serve", "find", "trace", "check", "dump", "cluster"} <= set(result.stdout.split())


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["serve", "--lisen", "x"], "--listen"), (["serv"], "serve"), (["check"], "DIR")],
)
def test_a_wrong_argument_gives_one_line(refusal, arguments, words):
    assert words in refusal(*arguments)


def test_serve_loads_no_other_command():
    script = "import sys, siltmq._cli.app as app; app.build_app(['serve']); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    ours = {name.removeprefix("siltmq._cli.") for name in loaded if name.startswith("siltmq._cli.")}
    assert ours == {"app", "commands", "commands.serve", "status", "terminal", "terminal.text"}


@pytest.mark.parametrize(
    ("closed", "line", "status"),
    [
        ("stdin", "backup verify -", 2),
        ("stdin", "produce a-closed", 2),
        ("stdin", "topic delete a-closed", 2),
        ("stdout", "consume a-closed --to-end", 0),
    ],
)
def test_a_closed_stream_gives_no_traceback(shared_broker, api, monkeypatch, closed, line, status):
    api.post("topics/a-closed/messages", value="x")
    monkeypatch.setattr(os, "environ", {"SILTMQ_SERVER": shared_broker.http_url})
    monkeypatch.setattr(sys, "argv", ["siltmq", *line.split()])
    monkeypatch.setattr(sys, closed, None)
    with pytest.raises(SystemExit) as exited:
        app.run()
    getattr(sys, closed).close()
    assert (exited.value.code or 0) == status
