"""Runs a client's scenarios, side by side in one process, and collects how each went.

A program prints `result <scenario> <its failure, in base64>` for each. It may print
`ask <action> <topic>` to have something done from outside, and then waits for a line.
"""

import base64
import re
import subprocess
import threading
import traceback
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support import apache_rocketmq, programs
from tests.support.process import DIE_WITH_PARENT, clean_environment

JAVA = Path(__file__).with_name("java")
GO = Path(__file__).with_name("go")
_VERSION_5 = JAVA / "version5" / "Version5.java"
_PATIENCE_SECONDS = 170

DELAY_LEVELS = ["1s", "2s", *["1s"] * 16]
SETTINGS = {
    "rocketmq.delay.levels": ",".join(DELAY_LEVELS),
    "half.first.check.ms": 500,
    "half.check.interval.ms": 300,
    "half.max.checks": 1000,
}


def _scenarios(files, pattern):
    return [
        f"{file.stem}.{name}" for file in files for name in re.findall(pattern, file.read_text())
    ]


@dataclass(frozen=True)
class JavaClient:
    name: str
    pom: Path
    encoding: str
    compressions = ("ZLIB", "LZ4", "ZSTD")

    @property
    def scenarios(self):
        files = [*sorted(JAVA.glob("*.java")), *self._own_sources]
        return _scenarios(files, r"public static void (\w+)\(Stage stage\)")

    def command(self, address, home, is_siltmq):
        classpath = programs.compiled_classpath(JAVA, self.pom, self._own_sources)
        properties = {
            "scenarios.prefix": self.name,
            "scenarios.siltmq": is_siltmq,
            "file.encoding": "UTF-8",
            "rocketmq.serialize.type": self.encoding,
            "rocketmq.client.rebalance.waitInterval": 3_600_000,
            "rocketmq.client.rebalance.lockInterval": 500,
            "rocketmq.client.rebalance.minInterval": 100,
            "com.rocketmq.remoting.client.connect.timeout": 60_000,
        }
        options = [f"-D{name}={value}" for name, value in properties.items()]
        return [*apache_rocketmq.client_command(classpath, home, address, *options), "Scenarios"]

    @property
    def _own_sources(self):
        return [_VERSION_5] if self.pom == programs.ROCKETMQ_5_CLIENT else []


class GoClient:
    name = "go"
    compressions = ("ZLIB",)

    @property
    def scenarios(self):
        return _scenarios(sorted(GO.glob("*.go")), r"func \(s \*Stage\) ([A-Z]\w+)\(\)")

    def command(self, address, home, is_siltmq):
        broker = address if is_siltmq else f"127.0.0.1:{apache_rocketmq.BROKER_PORT}"
        options = [f"-name-server={address}", f"-broker={broker}", f"-siltmq={is_siltmq}"]
        return [*DIE_WITH_PARENT, programs.go_program(GO), *options]


CLIENTS = [
    JavaClient("java4-json", programs.ROCKETMQ_4_CLIENT, "JSON"),
    JavaClient("java4-binary", programs.ROCKETMQ_4_CLIENT, "ROCKETMQ"),
    JavaClient("java5-json", programs.ROCKETMQ_5_CLIENT, "JSON"),
    JavaClient("java5-binary", programs.ROCKETMQ_5_CLIENT, "ROCKETMQ"),
    GoClient(),
]


def _area_of(scenario):
    return scenario.partition(".")[0].lower()


def each_scenario(but=(), long_clients=()):
    """Gives a test each `client` with each `scenario` of it, `but` for these areas and names."""

    def is_wanted(scenario):
        return scenario not in but and _area_of(scenario) not in but

    def case(client, scenario):
        words = re.sub(r"(?<!^)(?=[A-Z0-9])", "_", scenario.partition(".")[2]).lower()
        name = f"{client.name}-{_area_of(scenario)}-{words}"
        marks = [pytest.mark.long] if client.name in long_clients else []
        return pytest.param(client, scenario, id=name, marks=marks)

    cases = [case(c, each) for c in CLIENTS for each in c.scenarios if is_wanted(each)]
    return pytest.mark.parametrize(("client", "scenario"), cases)


def selected(request, client):
    """The client's scenarios that this module's tests are to run, after `-k` and the like."""
    chosen = (item.callspec.params for item in request.session.items if _is_case(item, request))
    return [each["scenario"] for each in chosen if each["client"] is client]


def _is_case(item, request):
    return item.path == request.path and "scenario" in getattr(item, "fixturenames", ())


def once_per_client(run_client):
    """Like functools.cache, but a skip or an error is not tried again for each scenario."""
    outcomes = {}

    def run_of(client):
        if client not in outcomes:
            outcomes[client] = Future()
            try:
                outcomes[client].set_result(run_client(client))
            except (Exception, pytest.skip.Exception, pytest.fail.Exception) as error:
                outcomes[client].set_exception(error)
        return outcomes[client].result()

    return run_of


@dataclass
class Run:
    failures: dict[str, str]
    output: str

    def check(self, scenario):
        failure = self.failures.get(scenario, f"it never finished:\n{self.output}")
        if failure:
            pytest.fail(failure, pytrace=False)


def run(client, scenarios, address, home, actions, *, is_siltmq=True, command_prefix=()):
    """`actions` has a function of a topic for each thing that a scenario may ask for."""
    alone = [scenario for scenario in scenarios if _area_of(scenario) == "outage"]
    together = ",".join(scenario for scenario in scenarios if scenario not in alone)
    command = programs.require(lambda: client.command(address, home, is_siltmq))
    outcome = Run({}, "")
    with subprocess.Popen(
        [*command_prefix, *command, *filter(None, [together, *alone])],
        env=clean_environment(HOME=str(home)),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    ) as process:
        watchdog = threading.Timer(_PATIENCE_SECONDS, process.kill)
        watchdog.start()
        try:
            for line in process.stdout:
                match line.rstrip("\n").split(" "):
                    case ["result", scenario, failure]:
                        outcome.failures[scenario] = base64.b64decode(failure).decode()
                    case ["ask", action, topic]:
                        print(_perform(actions[action], topic), file=process.stdin, flush=True)
                    case _:
                        outcome.output += line
        finally:
            watchdog.cancel()
            process.kill()
    return outcome


def _perform(action, topic):
    try:
        action(topic)
    except Exception:  # It fails the scenario that asked, and no other.
        return ascii(traceback.format_exc())
    return "done"
