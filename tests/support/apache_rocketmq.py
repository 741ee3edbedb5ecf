"""Commands for Apache RocketMQ's Java clients, and its name server and broker as a yardstick.

The broker's replication port listens on every address whatever it is told, so the servers run
only in a LoopbackNetwork. Their ports are RocketMQ's usual ones, which are free there.
"""

import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from tests.support import programs
from tests.support.loopback_network import LoopbackNetwork
from tests.support.process import DIE_WITH_PARENT

NAME_SERVER_PORT = 9876
BROKER_PORT = 10911
NAME_SERVER = f"127.0.0.1:{NAME_SERVER_PORT}"
CLUSTER = "DefaultCluster"
MQADMIN = "org.apache.rocketmq.tools.command.MQAdminStartup"
SMALL_JVM = ("-Xmx512m", *programs.QUICK_START)
# What bin/runbroker.sh gives the JVM, less its log files and its heap of 8 GiB.
BROKER_JVM_OPTIONS = (
    "-server",
    "-XX:+UseG1GC",
    "-XX:G1HeapRegionSize=16m",
    "-XX:G1ReservePercent=25",
    "-XX:InitiatingHeapOccupancyPercent=30",
    "-XX:SoftRefLRUPolicyMSPerMB=0",
    "-XX:-OmitStackTraceInFastThrow",
    "-XX:+AlwaysPreTouch",
    "-XX:MaxDirectMemorySize=15g",
    "-XX:-UseLargePages",
)
# The broker unmaps its files through these.
_OPEN_PACKAGES = tuple(
    f"--add-opens=java.base/{package}=ALL-UNNAMED"
    for package in ("java.nio", "sun.nio.ch", "jdk.internal.misc", "jdk.internal.ref")
)
_PATIENCE_SECONDS = 180


def confining_options(home: Path, name_server: str) -> list[str]:
    """Logs and offset files go under `home`. Without a name server, clients ask the web for one."""
    return [
        f"-Duser.home={home}",
        f"-Drocketmq.home.dir={home}",
        f"-Drocketmq.namesrv.addr={name_server}",
        "-Djava.net.preferIPv4Stack=true",
    ]


def client_command(classpath: str, home: Path, name_server: str, *options: str) -> list[str]:
    """A JVM that starts quickly; the main class and its arguments follow."""
    confined = [*programs.QUICK_START, *confining_options(home, name_server)]
    return [*DIE_WITH_PARENT, programs.java(), *confined, *options, "-cp", classpath]


def name_server_command(
    network: LoopbackNetwork, directory: Path, jvm_options: Sequence[str] = SMALL_JVM
) -> list[str]:
    properties = {"bindAddress": "127.0.0.1", "listenPort": NAME_SERVER_PORT}
    return _server_command(network, directory, "namesrv.NamesrvStartup", properties, jvm_options)


def broker_command(
    network: LoopbackNetwork,
    directory: Path,
    settings: Mapping[str, object],
    jvm_options: Sequence[str] = SMALL_JVM,
) -> list[str]:
    """Its data goes to `directory`/store, and its logs to `directory`/logs."""
    properties = {
        "brokerClusterName": CLUSTER,
        "brokerName": "broker-a",
        "namesrvAddr": NAME_SERVER,
        "listenPort": BROKER_PORT,
        **dict.fromkeys(("bindAddress", "brokerIP1", "brokerIP2"), "127.0.0.1"),
        "storePathRootDir": directory / "store",
        **settings,
    }
    return _server_command(network, directory, "broker.BrokerStartup", properties, jvm_options)


def _server_command(
    network: LoopbackNetwork,
    directory: Path,
    main_class: str,
    properties: Mapping[str, object],
    jvm_options: Sequence[str],
) -> list[str]:
    config = directory / f"{main_class.partition('.')[0]}.properties"
    config.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
    options = [*jvm_options, *_OPEN_PACKAGES, *confining_options(directory, NAME_SERVER)]
    classpath = programs.rocketmq_classpath(programs.ROCKETMQ_5_SERVER)
    java = [*network.command_prefix, *DIE_WITH_PARENT, programs.java(), *options, "-cp", classpath]
    return [*java, f"org.apache.rocketmq.{main_class}", "-c", str(config)]


class RocketMQProcess:
    """A name server and a broker. `kill` and `start` leave the name server running.

    with RocketMQProcess(tmp_path, {"flushDiskType": "SYNC_FLUSH"}) as rocketmq:
        subprocess.run([*rocketmq.network.command_prefix, client, rocketmq.rocketmq_address])
        with rocketmq.network.entered():
            socket.create_connection(("127.0.0.1", BROKER_PORT))
    """

    rocketmq_address = NAME_SERVER

    def __init__(
        self,
        directory: Path,
        settings: Mapping[str, object] | None = None,
        jvm_options: Sequence[str] = SMALL_JVM,
    ) -> None:
        self.network = LoopbackNetwork()
        self._directory = directory
        self._commands = {
            "namesrv": name_server_command(self.network, directory),
            "broker": broker_command(self.network, directory, settings or {}, jvm_options),
        }
        self._processes: dict[str, subprocess.Popen[bytes]] = {}

    @property
    def pid(self) -> int:
        return self._processes["broker"].pid

    def start(self) -> Self:
        for server in self._commands:
            if server not in self._processes:
                self._start(server)
        return self

    def stop(self, signal_number: int = signal.SIGTERM) -> None:
        broker = self._processes.pop("broker")
        broker.send_signal(signal_number)
        broker.wait()

    def kill(self) -> None:
        self.stop(signal.SIGKILL)

    def close(self) -> None:
        while self._processes:
            process = self._processes.popitem()[1]
            process.kill()
            process.wait()
        self.network.close()

    def __enter__(self) -> Self:
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _start(self, server: str) -> None:
        output = self._directory / f"{server}.out"
        with output.open("wb") as file:
            process = subprocess.Popen(self._commands[server], stdout=file, stderr=file)
        self._processes[server] = process
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while b"boot success" not in output.read_bytes():
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"RocketMQ's {server} did not start:\n{output.read_text()}")
            time.sleep(0.1)
