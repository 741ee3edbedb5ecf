"""Runs the programs of src/, each with Kafka's client or with RocketMQ's."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from bench.pinned import CLIENT_CORE, Pinned, pinned
from bench.plan import WireProtocol
from tests.support import apache_rocketmq, programs

_SOURCES = Path(__file__).with_name("src")
ROCKETMQ_POM = _SOURCES / "rocketmq" / "rocketmq-load.xml"
# Of its servers and its client alike.
ROCKETMQ_OPTIONS = (
    "-Drocketmq.serialize.type=ROCKETMQ",  # binary headers, as in RocketMQ's own benchmark
    f"-Drmq.logback.configurationFile={_SOURCES / 'rocketmq' / 'logging.xml'}",
)

_OPTIONS = ("-Xms1G", "-Xmx1G", "-XX:+AlwaysPreTouch", "-XX:+UseSerialGC")
_KAFKA_OPTION = "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"  # it warns of each refusal
_KAFKA_SETTINGS = {
    "max.poll.records": 100_000,  # each poll walks all of the partitions
    "send.buffer.bytes": -1,  # sized by the OS
    "receive.buffer.bytes": -1,
}


def classpath(protocol: WireProtocol) -> str:
    pom = ROCKETMQ_POM if protocol is WireProtocol.ROCKETMQ else programs.POM
    return programs.compiled_classpath(_SOURCES, pom, (_SOURCES / protocol).glob("*.java"))


@contextmanager
def running(
    name: str,
    protocol: WireProtocol,
    program: Sequence[str],
    kafka_settings: Mapping[str, int | str] | None = None,
    *,
    yielding: bool = False,
) -> Iterator[Pinned]:
    """`program` is a main class and its arguments. It runs on the client's core."""
    with tempfile.TemporaryDirectory(prefix="bench-home-") as home:
        if protocol is WireProtocol.ROCKETMQ:
            confined = apache_rocketmq.confining_options(Path(home), apache_rocketmq.NAME_SERVER)
            options, settings = [*ROCKETMQ_OPTIONS, *confined], {}
        else:
            options, settings = [_KAFKA_OPTION], {**_KAFKA_SETTINGS, **(kafka_settings or {})}
        command = [programs.java(), *_OPTIONS, *options, "-cp", classpath(protocol), *program]
        command += [f"{setting}={value}" for setting, value in settings.items()]
        with pinned(name, command, CLIENT_CORE, interactive=True, yielding=yielding) as process:
            yield process
