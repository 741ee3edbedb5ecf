"""Builds the package as a release would, and uses it away from the checkout."""

import os
import re
import shutil
import subprocess
import sys
import venv
import zipfile
from email import message_from_bytes
from pathlib import Path

import pytest

from tests.support.probes import consume, http_get, produce
from tests.support.process import BrokerProcess

ROOT = Path(__file__).parents[1]
BUILD_INPUTS = ("LICENSE", "MANIFEST.in", "README.md", "pyproject.toml", "setup.py")
AWAY_FROM_THE_CHECKOUT = {"PYTHONPATH": ""}

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """`build` makes the sdist, and then the wheel from that sdist alone."""
    project = tmp_path_factory.mktemp("project")
    built = shutil.ignore_patterns("*.so", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT / "src", project / "src", ignore=built)
    for name in BUILD_INPUTS:
        shutil.copy(ROOT / name, project)
    quickly = os.environ | {"CFLAGS": "-O0 -g0"}
    command = [sys.executable, "-m", "build", "--no-isolation"]
    subprocess.run(command, cwd=project, env=quickly, check=True)
    return next(project.glob("dist/*.whl"))


def test_the_wheel_is_typed_and_declares_its_extras(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        metadata = archive.read(next(name for name in names if name.endswith("/METADATA")))
    extras = message_from_bytes(metadata).get_all("Provides-Extra")
    assert sorted(extras) == ["all", "cloud", "cluster", "rocketmq", "traffic"]
    assert {"siltmq/py.typed", "siltmq/_kernels/crc.pyi"} <= set(names)


def install(directory, *requirements):
    """Into a new environment. Returns the directory of its programs."""
    venv.create(directory, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", directory / "bin/python"]
    command = [*pip, "install", "--quiet", "--no-compile", *requirements]
    subprocess.run(command, env=os.environ | AWAY_FROM_THE_CHECKOUT, check=True)
    return directory / "bin"


def test_a_broker_runs_from_the_wheel_with_only_its_declared_dependencies(wheel, tmp_path):
    scripts = install(tmp_path / "venv", wheel)
    (tmp_path / "siltmq.properties").write_text("num.partitions=2\n")
    with BrokerProcess(
        tmp_path / "data",
        arguments=["--config", tmp_path / "siltmq.properties"],
        environment=AWAY_FROM_THE_CHECKOUT,
        command=[scripts / "siltmq"],
    ) as broker:
        produce(broker, "orders", b"one", codec="zstd")
        assert consume(broker, "orders") == [b"one"]
        assert http_get(f"{broker.http_url}/metrics")[0] == 200
        assert "orders" in http_get(f"{broker.http_url}/topics")[1]
        assert broker.stop() == 0
    subprocess.run([scripts / "siltmq", "check", tmp_path / "data"], check=True)


@pytest.mark.long
def test_the_readmes_program_and_the_fixture_work_after_an_install_from_a_git_url(tmp_path):
    scripts = install(tmp_path / "venv", f"git+{ROOT.as_uri()}", "confluent-kafka", "pytest")
    (program,) = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "README.md").read_text())
    (tmp_path / "test_it.py").write_text(
        f"{program}\ndef test_it(siltmq_broker):\n    assert siltmq_broker.bootstrap_servers\n"
    )
    away = {"cwd": tmp_path, "env": os.environ | AWAY_FROM_THE_CHECKOUT}
    assert b"1 passed" in subprocess.check_output([scripts / "pytest"], **away)
