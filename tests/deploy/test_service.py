"""The systemd unit, as far as it can be tried without being installed."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.probes import consume, produce
from tests.support.process import SILTMQ, BrokerProcess

ROOT = Path(__file__).parents[2]
UNIT = (ROOT / "deploy/siltmq.service").read_text()
PROGRAM = "/opt/siltmq/bin/siltmq"


def value_of(key):
    return re.search(f"^{key}=(.*)", UNIT, re.MULTILINE)[1]


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="it needs systemd-analyze")
def test_systemd_has_no_complaint_about_the_unit(tmp_path):
    (unit := tmp_path / "siltmq.service").write_text(UNIT.replace(PROGRAM, sys.executable))
    done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert done.returncode == 0
    assert "siltmq.service" not in done.stdout + done.stderr


def test_its_command_serves_with_the_documented_file_and_a_mistake_is_not_restarted(tmp_path):
    program, verb, *arguments = shlex.split(
        value_of("ExecStart").replace("/etc/siltmq", str(tmp_path))
    )
    assert (program, verb) == (PROGRAM, "serve")
    page = (ROOT / "docs/operating.md").read_text()
    (file := tmp_path / "siltmq.toml").write_text(re.search(r"(?s)```toml\n(.*?)```", page)[1])
    with BrokerProcess(tmp_path / "data", arguments=arguments, command=SILTMQ) as broker:
        produce(broker, "orders", b"one")
        assert consume(broker, "orders") == [b"one"]
        assert broker.stop() == 0

        file.write_text("num.partitons = 3")
        broker.launch()
        assert broker.wait() == int(value_of("RestartPreventExitStatus"))
