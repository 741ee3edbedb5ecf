"""RocketMQ's Java client 4.9, sending and consuming while a test kills nodes."""

import subprocess
import threading
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from tests.support import programs
from tests.support.apache_rocketmq import client_command
from tests.support.observation import eventually

STREAMS = [(topic, key) for topic in ("ordered", "spread") for key in range(4)]


class Event(NamedTuple):
    number: int
    queue: str
    offset: int


class Traffic:
    """Routes, heartbeats and rebalances come every `refresh_ms`."""

    def __init__(self, cluster, refresh_ms):
        lock_ms = cluster.settings.get("rocketmq.lock.timeout.ms", 60_000)
        sources, pom = Path(__file__).with_name("java"), programs.ROCKETMQ_4_CLIENT
        classpath = programs.require(lambda: programs.compiled_classpath(sources, pom))
        timers = [
            f"-Drocketmq.client.rebalance.{name}={min(refresh_ms, 20_000)}"
            for name in ("waitInterval", "lockInterval")
        ]
        timers.append(f"-Drocketmq.client.rebalance.lockMaxLiveTime={lock_ms // 2}")
        java = client_command(classpath, cluster.directory, cluster.rocketmq_address, *timers)
        self.acknowledged, self.consumed = defaultdict(list), defaultdict(list)
        self.other_lines = []
        self._cluster = cluster
        self._command = [*java, "Traffic", str(refresh_ms)]

    def __enter__(self):
        self._cluster.create_topic("spread", partitions=7)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self._process = subprocess.Popen(self._command, text=True, **pipes)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        return self

    def __exit__(self, *exception):
        with self._process:
            self._process.kill()
            self._reader.join()
        print(*self.other_lines[-20:], sep="")

    def start_consuming(self):
        eventually(lambda: all(self.acknowledged[stream] for stream in STREAMS))
        print(file=self._process.stdin, flush=True)
        self.wait_for_progress()

    def wait_for_progress(self, messages=5):
        """Until messages of every key that are yet to be sent have been consumed."""
        for stream, number in [(s, len(self.acknowledged[s]) + messages) for s in STREAMS]:
            eventually(lambda s=stream, n=number: any(e.number >= n for e in self.consumed[s]))

    def stop_and_check(self):
        print(file=self._process.stdin, flush=True)
        eventually(lambda: "stopped\n" in self.other_lines)
        eventually(lambda: not any(map(self._missing, STREAMS)))
        for topic, key in STREAMS:
            if topic == "ordered":
                events = self.consumed[topic, key]
                assert len({event.queue for event in events}) == 1
                # After a rebalance some may come again, but none before all that precede it.
                numbers = list(dict.fromkeys(event.number for event in events))
                assert numbers == list(range(len(self.acknowledged[topic, key])))
                offsets = list(dict.fromkeys(event.offset for event in events))
                assert offsets == sorted(offsets)

    def _missing(self, stream):
        """Each must be at the offset that its producer was told."""
        consumed = {(event.number, event.offset) for event in self.consumed[stream]}
        return {(event.number, event.offset) for event in self.acknowledged[stream]} - consumed

    def _read(self):
        for line in self._process.stdout:
            match line.split():
                case ["acknowledged" | "consumed" as kind, topic, key, number, queue, offset]:
                    events = getattr(self, kind)[topic, int(key)]
                    events.append(Event(int(number), queue, int(offset)))
                case _:
                    self.other_lines.append(line)
