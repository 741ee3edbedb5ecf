"""Builds the package as a release would, and uses it away from the checkout."""

import os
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


def test_a_broker_runs_from_the_wheel_with_only_its_declared_dependencies(wheel, tmp_path):
    venv.create(tmp_path / "venv", symlinks=True)
    scripts = tmp_path / "venv/bin"
    pip = [sys.executable, "-m", "pip", "--python", scripts / "python"]
    subprocess.run([*pip, "install", "--quiet", "--no-compile", wheel], check=True)

    (tmp_path / "siltmq.properties").write_text("num.partitions=2\n")
    with BrokerProcess(
        tmp_path / "data",
        arguments=["--config", tmp_path / "siltmq.properties"],
        environment={"PYTHONPATH": ""},
        command=[scripts / "siltmq"],
    ) as broker:
        produce(broker, "orders", b"one", codec="zstd")
        assert consume(broker, "orders") == [b"one"]
        assert http_get(f"{broker.http_url}/metrics")[0] == 200
        assert broker.stop() == 0
    subprocess.run([scripts / "siltmq", "check", tmp_path / "data"], check=True)
