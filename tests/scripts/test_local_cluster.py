import json
import os
import re
import signal
import socket
import ssl
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from tests.support import programs
from tests.support.admin_requests import create_topic
from tests.support.observation import eventually
from tests.support.probes import http_get, taken_port
from tests.support.remoting import RemotingClient
from tests.support.wire import WireClient

ROOT = Path(__file__).parents[2]


def free_ports(count=8):
    """The first of so many in a row, below those that the kernel hands out."""
    for first in range(20_000 + os.getpid() % (4000 // count) * count, 30_000, count):
        with suppress(OSError), ExitStack() as probes:
            for port in range(first, first + count):
                probes.enter_context(socket.create_server(("127.0.0.1", port)))
            return first
    raise AssertionError("no free ports")


def command(directory, first):
    ports = [f"--kafka-port={first}", f"--http-port={first + 3}", f"--etcd-port={first + 6}"]
    return [sys.executable, "-m", "scripts.local_cluster", f"--dir={directory}", *ports]


def read_until(launcher, words):
    text = ""
    while words not in text:
        line = launcher.stdout.readline()
        assert line, text
        text += line
    return text


@contextmanager
def running(directory, first, *arguments):
    """The launcher, and the pids of the nodes and of etcd."""
    programs.require(programs.etcd)
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "cwd": ROOT}
    with subprocess.Popen([*command(directory, first), *arguments], **options) as launcher:
        try:
            greeting = read_until(launcher, "Ctrl-C stops")
            yield launcher, [int(pid) for pid in re.findall(r"pid (\d+)", greeting)]
        finally:
            launcher.terminate()


def assert_stops_everything(launcher, pids, signal_number):
    launcher.send_signal(signal_number)
    assert launcher.wait(120) == 0
    for pid in pids:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)


def test_it_outlives_a_node_stops_everything_and_finds_its_data_again(tmp_path):
    first = free_ports(128)
    url = f"http://127.0.0.1:{first + 3}/api/v1"

    def states():
        return [node["state"] for node in json.loads(http_get(f"{url}/cluster")[1])["nodes"]]

    with running(tmp_path, first) as (launcher, pids):
        assert len(pids) == 4
        with WireClient(f"127.0.0.1:{first}") as client:
            create_topic(client, "demo")
        os.kill(pids[1], signal.SIGKILL)
        hint = read_until(launcher, "node 2 was ended by SIGKILL")
        assert f"To start it again: kill -USR1 {launcher.pid}" in hint
        assert [state == "up" for state in states()] == [True, False, True]
        launcher.send_signal(signal.SIGUSR1)
        pids[1] = int(re.search(r"pid (\d+)", read_until(launcher, "node 2 is back"))[1])
        eventually(lambda: states() == ["up"] * 3)
        assert_stops_everything(launcher, pids, signal.SIGINT)

    with running(tmp_path, first, f"--rocketmq-port={first + 10}", "--tls") as (launcher, pids):
        tls = ssl.create_default_context(cafile=tmp_path / "tls" / "ca.pem")
        messages = f"{url.replace('http', 'https')}/topics/demo/messages"
        eventually(lambda: http_get(messages, tls)[0] == 200)
        with RemotingClient(f"127.0.0.1:{first + 90}", tls=tls) as client:
            assert client.ok(206).json() == {"topicList": ["demo"]}
        os.kill(pids[2], signal.SIGSTOP)
        assert_stops_everything(launcher, pids, signal.SIGTERM)


def test_a_taken_port_gives_one_line_and_starts_nothing(tmp_path):
    with taken_port() as address:
        port = address.rpartition(":")[2]
        arguments = [*command(tmp_path / "data", free_ports()), f"--http-port={port}"]
        result = subprocess.run(arguments, cwd=ROOT, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert f"cannot use port {port}" in result.stderr
    assert "--http-port" in result.stderr
    assert not (tmp_path / "data").exists()
