"""What the Dockerfile says, tried without an engine."""

import json
import re
import subprocess
import sys
from pathlib import Path

from siltmq._config import load_settings
from tests.support.process import BrokerProcess
from tests.test_package import BUILD_INPUTS

ROOT = Path(__file__).parents[2]


def instructions(name):
    return re.findall(f"^{name} (.*)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)


VARIABLES = dict(re.findall(r"(SILTMQ_\w+)=(\S+)", " ".join(instructions("ENV"))))


def test_the_build_gets_what_a_wheel_is_built_from():
    copied = {
        name for each in instructions("COPY") if "--" not in each for name in each.split()[:-1]
    }
    admitted = set(re.findall("^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    assert copied == admitted == {*BUILD_INPUTS, "src"}


def test_the_variables_put_the_data_on_the_volume_and_listen_on_the_exposed_ports():
    settings = load_settings(environment=VARIABLES)
    assert instructions("EXPOSE") == [f"{settings.listen.port} {settings.http.port}"]
    assert settings.log_dirs[0].is_relative_to(*instructions("VOLUME"))


def test_its_command_starts_a_broker_and_the_health_check_tells_whether_that_serves(tmp_path):
    command = [word for name in ("ENTRYPOINT", "CMD") for word in json.loads(*instructions(name))]
    assert command == ["siltmq", "serve"]
    _, *check = json.loads(instructions("HEALTHCHECK")[0].partition("CMD ")[2])

    def is_healthy():
        variables = {"SILTMQ_LISTEN": broker.bootstrap_servers}
        return subprocess.run([sys.executable, *check], env=variables).returncode == 0

    # Its flags keep this broker on loopback and in its own directory.
    with BrokerProcess(tmp_path, environment=VARIABLES) as broker:
        assert is_healthy()
        assert broker.stop() == 0
        assert not is_healthy()
