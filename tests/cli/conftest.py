import os
import shlex
import subprocess
import sys
from contextlib import ExitStack
from typing import NamedTuple

import pytest

from siltmq import Broker
from siltmq._cli import app
from tests.support.batches import Record
from tests.support.probes import produce
from tests.support.process import SILTMQ, clean_environment
from tests.support.rest import Api


@pytest.fixture
def siltmq(tmp_path):
    """Runs the command to its end, in a scratch directory."""

    def run(*arguments, **variables):
        return subprocess.run(
            [*SILTMQ, *map(str, arguments)],
            cwd=tmp_path,
            env=clean_environment(**variables),
            capture_output=True,
            text=True,
            timeout=60,
        )

    return run


@pytest.fixture(scope="package")
def shared_broker():
    """Each test keeps to topics and groups of its own."""
    with Broker(settings={"flush.mode": "async"}) as broker:
        yield broker


class Printed(NamedTuple):
    out: str
    err: str

    @property
    def rows(self):
        return [" ".join(line.split()) for line in self.out.splitlines()]


@pytest.fixture
def command(shared_broker, monkeypatch, capsys, tmp_path):
    """Runs a command line against the shared broker. In this process, since there are many."""

    def run(line, stdin=b"", *, status=0, is_terminal=False):
        (tmp_path / "stdin").write_bytes(stdin)
        with monkeypatch.context() as patch, (tmp_path / "stdin").open() as file:
            file.isatty = lambda: is_terminal
            patch.chdir(tmp_path)
            patch.setattr(os, "environ", {"SILTMQ_SERVER": shared_broker.http_url})
            patch.setattr(sys, "argv", ["siltmq", *shlex.split(line)])
            patch.setattr(sys, "stdin", file)
            with pytest.raises(SystemExit) as exited:
                app.run()
        printed = Printed(*capsys.readouterr())
        assert (exited.value.code or 0) == status, printed
        if status and not is_terminal:
            assert printed.err.startswith("siltmq: ")
            assert printed.err.count("\n") == 1
        return printed

    return run


@pytest.fixture
def api(shared_broker):
    return Api(shared_broker)


@pytest.fixture
def spawn(shared_broker):
    """Starts the command as a process with pipes."""
    with ExitStack() as stack:

        def start(line):
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            variables = clean_environment(SILTMQ_SERVER=shared_broker.http_url)
            process = subprocess.Popen([*SILTMQ, *shlex.split(line)], env=variables, **pipes)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture
def refusal(siltmq):
    """Runs a command that must fail with exactly one line, and returns the line."""

    def run(*arguments, **variables):
        result = siltmq(*arguments, **variables)
        assert result.returncode == 2
        assert result.stdout == ""
        assert result.stderr.startswith("siltmq: ")
        assert result.stderr.count("\n") == 1
        return result.stderr

    return run


@pytest.fixture
def segment(tmp_path):
    """The data segment of a stopped broker whose directory is `data`. It holds two batches."""
    with Broker(tmp_path / "data") as broker:
        produce(broker, "orders", Record(b"first", b"k", headers=[("from\x1b", None)]))
        produce(broker, "orders", "[red]é\x1b[2J\x9b\n".encode(), b"\xff\x00")
    (path,) = tmp_path.glob("data/shard-*/*.log")
    return path


@pytest.fixture
def damaged_segment(segment):
    segment.write_bytes(segment.read_bytes().replace(b"first", b"firsT"))
    return segment
