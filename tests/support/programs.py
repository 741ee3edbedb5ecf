"""Installs and locates the outside programs that the tests and the benchmark run.

Each function installs what it needs on first use. Run as a module, this installs everything.
"""

import contextlib
import functools
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar
from xml.etree import ElementTree

TOOLS_DIR = Path(__file__).parents[2] / ".tools"
POM = Path(__file__).with_name("pom.xml")
_ROCKETMQ_POMS = Path(__file__).with_name("rocketmq_poms")
ROCKETMQ_4_CLIENT = _ROCKETMQ_POMS / "rocketmq-4-client.xml"
ROCKETMQ_5_CLIENT = _ROCKETMQ_POMS / "rocketmq-5-client.xml"  # with mqadmin
ROCKETMQ_GRPC_CLIENT = _ROCKETMQ_POMS / "rocketmq-grpc-client.xml"
ROCKETMQ_5_SERVER = _ROCKETMQ_POMS / "rocketmq-5-server.xml"  # `make test` doesn't need it
OLDEST_JAVA = 17  # what Kafka 4's broker and tools need
SEAWEEDFS_VERSION = "4.09"  # 4.18 holds writes up for its first 15 s
QUIET_LOGS = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
QUICK_START = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData")

T = TypeVar("T")


class UnavailableError(Exception):
    """An outside program is missing and can't be installed."""


def require(program: Callable[[], T]) -> T:
    """Return `program()`. If it's unavailable, skip the test, or fail it under CI=true."""
    try:
        return program()
    except UnavailableError as error:
        import pytest  # `make cluster` runs without it

        if os.environ.get("CI") == "true":
            pytest.fail(str(error), pytrace=False)
        pytest.skip(str(error))


def kcat() -> str:
    return _executable("kcat", debian_package="kcat")


def curl() -> str:
    return _executable("curl", debian_package="curl")


def jq() -> str:
    return _executable("jq", debian_package="jq")


def chromium() -> str:
    return _executable("chromium", debian_package="chromium")


def clang() -> str:
    """With its sanitizers' headers and libraries, and what names the lines in their reports."""
    compiler = _executable("clang", debian_package="clang")
    _executable("llvm-symbolizer", debian_package="llvm")
    if not any(Path(_run([compiler, "-print-resource-dir"]).strip()).rglob("libclang_rt.asan*")):
        _apt_install("libclang-rt-dev")
    return compiler


def java() -> str:
    return str(_jdk() / "java")


def java_version() -> str:
    return _jdk_version(_jdk())


def kafka_version() -> str:
    return ElementTree.parse(POM).findtext(".//{*}kafka.version", "")


def kafka_classpath() -> str:
    """Apache Kafka's broker, command-line tools and Java client."""
    return maven_classpath("kafka", POM)


def rocketmq_version(pom: Path = ROCKETMQ_5_SERVER) -> str:
    return ElementTree.parse(pom).findtext(".//{*}dependency/{*}version", "")


def rocketmq_classpath(pom: Path) -> str:
    """The jars of one of the ROCKETMQ_ files."""
    return maven_classpath(pom.stem, pom)


def maven_classpath(name: str, pom: Path) -> str:
    """The jars that `pom` depends on."""

    def download(target: Path) -> None:
        _jdk()
        maven = _executable("mvn", debian_package="maven")
        goal = ["dependency:copy-dependencies", f"-DoutputDirectory={target}"]
        _run([maven, "--batch-mode", "--quiet", "--file", str(pom), *goal])

    return str(_built_once(name, [pom], download) / "*")


def compiled_classpath(source_dir: Path, pom: Path = POM, also: Iterable[Path] = ()) -> str:
    """The Java files of `source_dir` and those in `also`, compiled, together with `pom`'s jars."""
    sources = sorted([*source_dir.glob("*.java"), *also])
    jars = kafka_classpath() if pom == POM else rocketmq_classpath(pom)

    def compile_into(target: Path) -> None:
        options = ["-proc:none", "-encoding", "UTF-8", "--release", str(OLDEST_JAVA)]
        options += ["-cp", jars, "-d", str(target)]
        # Not through _run: an error in our own code is no reason to skip a test.
        subprocess.run([_jdk() / "javac", *options, *sources], check=True)

    classes = _built_once(source_dir.parent.name, [pom, *sources], compile_into)
    return f"{classes}{os.pathsep}{jars}"


@functools.cache
def go() -> str:
    """The one on PATH, or Debian's."""
    return _executable("go", debian_package="golang-go")


def go_program(module_dir: Path) -> str:
    """The main package of the Go module in `module_dir`, built quickly and not optimised."""
    sources = sorted([*module_dir.glob("*.go"), module_dir / "go.mod", module_dir / "go.sum"])

    def build(target: Path) -> None:
        in_module = ["env", f"--chdir={module_dir}", "CGO_ENABLED=0", go()]
        _run([*in_module, "mod", "download"])
        # Not through _run: an error in our own code is no reason to skip a test.
        options = ["-buildvcs=false", "-gcflags=all=-N -l", "-o", str(target / "program")]
        subprocess.run([*in_module, "build", *options, "."], check=True)

    return str(_built_once(f"{module_dir.parent.name}-go", sources, build) / "program")


@functools.cache
def seaweedfs() -> str:
    """`weed`, which holds an S3 server."""

    def install(target: Path) -> None:
        conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
        if conda is None:
            raise UnavailableError("SeaweedFS comes from conda-forge, and needs micromamba on PATH")
        prefix = target.with_name("environment")
        source = ["--override-channels", "--channel=conda-forge", f"seaweedfs={SEAWEEDFS_VERSION}"]
        _run([conda, "create", "--quiet", "--yes", "--prefix", str(prefix), *source])
        (prefix / "bin" / "weed").rename(target / "weed")

    return str(_built_once(f"seaweedfs-{SEAWEEDFS_VERSION}", [], install) / "weed")


@functools.cache
def etcd() -> str:
    return _unpacked("etcd", debian_packages=["etcd-server"])


@functools.cache
def promtool() -> str:
    """Debian 12 has it in the server's package; a package of its own is tried first."""
    return _unpacked("promtool", debian_packages=["promtool", "prometheus"])


def _unpacked(name: str, debian_packages: list[str]) -> str:
    """The one on PATH, or Debian's. That is only unpacked, since installing it starts a service."""

    def unpack(target: Path) -> None:
        with contextlib.suppress(UnavailableError):  # Without root, the lists at hand may do.
            _apt_as_root("update")
        download = ["env", f"--chdir={target.parent}", "apt-get", "download"]
        for package in debian_packages:
            try:
                _run([*download, package])
                break
            except UnavailableError:
                if package == debian_packages[-1]:
                    raise
        _run(["dpkg-deb", "--extract", str(next(target.parent.glob("*.deb"))), str(target)])

    try:
        return shutil.which(name) or str(_built_once(name, [], unpack) / "usr/bin" / name)
    except UnavailableError as error:
        packages = " or ".join(debian_packages)
        raise UnavailableError(f"no {name} on PATH, nor Debian's {packages}: {error}") from error


def _built_once(name: str, inputs: Iterable[Path], build: Callable[[Path], None]) -> Path:
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in inputs)).hexdigest()
    target = TOOLS_DIR / f"{name}-{digest[:12]}"
    if not target.exists():
        TOOLS_DIR.mkdir(exist_ok=True)
        # Renamed into place, so that an interrupted build is never taken for a finished one.
        with tempfile.TemporaryDirectory(dir=TOOLS_DIR) as scratch:
            unfinished = Path(scratch, name)
            unfinished.mkdir()
            build(unfinished)
            try:
                unfinished.rename(target)
            except OSError:
                if not target.exists():  # Else another process has built it meanwhile.
                    raise
    return target


@functools.cache
def _jdk() -> Path:
    """The directory that holds `java` and `javac`."""
    directory = Path(_executable("javac", debian_package="default-jdk-headless")).resolve().parent
    version = _jdk_version(directory)
    if int(version.split(".")[0]) < OLDEST_JAVA:
        raise UnavailableError(f"Kafka needs JDK {OLDEST_JAVA} or later, and PATH has {version}")
    return directory


def _jdk_version(directory: Path) -> str:
    match = re.search(r"javac ([\d.]+)", _run([str(directory / "javac"), "-version"]))
    return match[1] if match else "0"


def _executable(name: str, debian_package: str) -> str:
    if shutil.which(name) is None:
        _apt_install(debian_package)
    path = shutil.which(name)
    if path is None:
        raise UnavailableError(f"{name} is not on PATH; Debian has it in {debian_package}")
    return path


def _apt_install(package: str) -> None:
    if shutil.which("apt-get") is None:
        return
    try:
        _apt_as_root("update")
        _apt_as_root("install", "--no-install-recommends", package)
    except UnavailableError as error:
        raise UnavailableError(f"can't install Debian's {package}: {error}") from error


def _apt_as_root(*arguments: str) -> None:
    as_root = [] if os.geteuid() == 0 else ["sudo", "--non-interactive"]
    apt = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "--quiet", "--yes"]
    _run([*as_root, *apt, *arguments])


def _run(command: list[str]) -> str:
    try:
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    except OSError as error:
        raise UnavailableError(f"{command[0]}: {error.strerror}") from error
    if done.returncode != 0:
        raise UnavailableError(f"{command[0]} failed: {done.stdout.strip()[-2000:]}")
    return done.stdout


if __name__ == "__main__":
    rocketmq_clients = [
        functools.partial(rocketmq_classpath, pom)
        for pom in (ROCKETMQ_4_CLIENT, ROCKETMQ_5_CLIENT, ROCKETMQ_GRPC_CLIENT)
    ]
    for install in (
        kcat,
        curl,
        jq,
        chromium,
        kafka_classpath,
        *rocketmq_clients,
        go,
        seaweedfs,
        etcd,
    ):
        try:
            install()
        except UnavailableError as error:
            print(f"warning: {error}", file=sys.stderr)
