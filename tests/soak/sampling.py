"""Measures the servers between faults."""

import json
import os
import re
import time
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

from tests.soak import plan
from tests.soak.flatness import Gauge
from tests.support.etcd_server import PREFIX, encoded
from tests.support.probes import http_get

_MB = 1e6
_START_OFFSET = re.compile(r'siltmq_partition_start_offset\{partition="(\d+)",topic="(.*)"\}')
# A starved machine has fewer passers-by, so the slack is about what their full pace keeps alive.
_GAUGES = {
    Gauge("groups", 120): ("siltmq_groups", max),
    Gauge("transactional ids", 40): ("siltmq_tenant_transactional_ids", max),
    Gauge("held messages", 60): ("siltmq_held_messages", sum),
    Gauge("messages of work queues", 100): ("siltmq_work_messages", sum),
}


class Sampler:
    """`series` has each gauge's samples, which also go to `samples.jsonl` in the directory."""

    def __init__(self, servers, clients):
        self.series = defaultdict(list)
        self.roles = Counter()
        """In how many samples the steady node has led each internal shard."""
        self.samples = 0
        self._servers, self._clients = servers, clients
        self._start_s = time.monotonic()
        self._metrics_by_pid = {}

    @property
    def counters(self):
        """Over all nodes and all their runs."""
        return sum(map(Counter, self._metrics_by_pid.values()), Counter())

    def sample(self):
        servers, at_s = self._servers, time.monotonic() - self._start_s
        leaders = servers.leaders()
        values = self._of_the_steady_node() | self._of_the_disks() | self._of_the_metrics()
        for gauge, value in values.items():
            self.series[gauge].append((at_s, value))
        self.samples += 1
        self.roles.update(n for n in ("catalog", "coordinator") if leaders[n] == plan.STEADY_NODE)
        with (servers.directory / "samples.jsonl").open("a") as file:
            named = {gauge.name: round(value, 2) for gauge, value in values.items()}
            print(json.dumps({"at_s": round(at_s)} | named), file=file)

    def _of_the_steady_node(self):
        process = Path(f"/proc/{self._servers.cluster.nodes[plan.STEADY_NODE].pid}")
        status = dict(re.findall(r"(\w+):\s+(\d+)", (process / "status").read_text()))
        # Its pools of threads grow with the worst burst so far, up to their limits.
        return {
            Gauge("steady node: memory, MB", 1, 0.02): int(status["RssAnon"]) * 1024 / _MB,
            Gauge("steady node: descriptors", 15): len(list((process / "fd").iterdir())),
            Gauge("steady node: threads", 12): int(status["Threads"]),
        }

    def _of_the_disks(self):
        servers = self._servers
        keys = {"key": encoded(PREFIX), "range_end": encoded(PREFIX[:-1] + "0"), "count_only": True}
        sizes = {
            "hot": [
                n for node in servers.cluster.nodes.values() for n in file_sizes(node.data_dir)
            ],
            "warm": [n for node_id in plan.NODES for n in file_sizes(servers.warm_dir(node_id))],
            "cold": servers.store.objects(servers.cold_url).values(),
        }
        values = {Gauge("etcd: keys", 3): int(servers.etcd.ask("kv/range", keys)["count"])}
        for tier, each in sizes.items():
            values[Gauge(f"{tier} tier: MB", 1, 0.2)] = sum(each) / _MB
            # Half messages leave receipts for an hour, and so a few small objects a minute.
            values[Gauge(f"{tier} tier: files", 100 if tier == "cold" else 10, 0.2)] = len(each)
        return values

    def _of_the_metrics(self):
        topics = "&".join(f"topic={topic}" for topic in (*plan.AUDITED, *plan.UNREAD))
        values = dict.fromkeys(_GAUGES, 0)
        for node_id, node in self._servers.cluster.nodes.items():
            _, text = http_get(f"{node.http_url}/metrics?{topics * (node_id == plan.STEADY_NODE)}")
            found = re.findall(r"^(siltmq_\S+) (\S+)$", text, re.MULTILINE)
            self._metrics_by_pid[node.pid] = metrics = {name: float(n) for name, n in found}
            for name, value in metrics.items():
                if match := _START_OFFSET.fullmatch(name):
                    place = {"partition": int(match[1]), "offset": int(value)}
                    self._clients.note("sampler", "trimmed", match[2], **place)
            for gauge, (wanted, combine) in _GAUGES.items():
                own = sum(n for name, n in metrics.items() if name.partition("{")[0] == wanted)
                values[gauge] = combine([values[gauge], own])
        return values


def file_sizes(directory):
    """Without the file that holds a part of the disk in reserve."""
    sizes = []
    for parent, _, names in os.walk(directory):
        for name in set(names) - {"reserve"}:
            with suppress(FileNotFoundError):
                sizes.append(Path(parent, name).stat().st_size)
    return sizes
