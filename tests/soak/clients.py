"""Runs each workload in a process of its own, and collects the history that they print."""

import json
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

from tests.soak import plan
from tests.soak.events import Event, format_event, now_ms, parse_event
from tests.soak.workloads.client import Addresses
from tests.support import programs
from tests.support.apache_rocketmq import client_command
from tests.support.process import DIE_WITH_PARENT

_PYTHON_WORKLOADS = "kafka", "transactions", "http", "grpc", "audit", "churn"
_SIGNS_OF_LIFE = "acknowledged", "read", "done", "served"


def java_classpath():
    return programs.compiled_classpath(Path(__file__).with_name("java"), programs.ROCKETMQ_5_CLIENT)


class Clients(ExitStack):
    """`events` is the history so far, which also goes to `history.jsonl` in the directory."""

    def __init__(self, cluster, directory, seed):
        super().__init__()
        self.events = []
        self.processes = {}
        self._directory = directory
        self._recording = threading.Lock()
        self._latest_ms, self._stopped = {}, set()
        nodes = {
            node_id: [getattr(node, name) for name in Addresses._fields]
            for node_id, node in cluster.nodes.items()
        }
        python = [*DIE_WITH_PARENT, sys.executable, "-m", "tests.soak.workloads"]
        self._commands = {
            name: [*python, name, seed, json.dumps(nodes)] for name in _PYTHON_WORKLOADS
        }
        options = "-Xmx128m", "-Drocketmq.client.rebalance.waitInterval=5000"
        java = client_command(java_classpath(), directory, cluster.rocketmq_address, *options)
        arguments = seed, plan.LONGEST_DELAY_MS, plan.MAX_DELIVERIES
        self._commands["classic"] = [*java, "Classic", *arguments]

    def start(self):
        self._file = self.enter_context((self._directory / "history.jsonl").open("w", buffering=1))
        for name, command in self._commands.items():
            with (self._directory / f"{name}.log").open("w") as log:
                self.processes[name] = process = subprocess.Popen(
                    [*map(str, command)],
                    cwd=Path(__file__).parents[2],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    text=True,
                )
            reader = threading.Thread(target=self._collect, args=[name, process], daemon=True)
            reader.start()
            self.enter_context(process)
            self.callback(reader.join)
            self.callback(process.kill)

    def note(self, client, kind, topic=None, **fields):
        event = Event(now_ms(), client, kind, topic, **fields)
        self._record(event, format_event(event))

    def silent_since(self, since_ms):
        """Each client and partition that has got anywhere before, but not since then."""
        with self._recording:
            return [key for key, at_ms in self._latest_ms.items() if at_ms < since_ms]

    def dead(self):
        return [name for name, process in self.processes.items() if process.poll() is not None]

    def stop_sending(self):
        for process in self.processes.values():
            print(file=process.stdin, flush=True)

    def still_sending(self):
        return [name for name in self.processes if name not in self._stopped]

    def _collect(self, name, process):
        for line in process.stdout:
            if not line.endswith("\n"):
                return  # It was killed in mid-line.
            try:
                self._record(parse_event(line), line)
            except ValueError:
                self.note(name, "wrong", detail=f"it printed {line!r}")

    def _record(self, event, line):
        with self._recording:
            self.events.append(event)
            self._file.write(line)
            if event.kind in _SIGNS_OF_LIFE:
                self._latest_ms[event.client, event.topic, event.partition] = event.at_ms
            elif event.kind == "stopped":
                self._stopped.add(event.client)
