"""One soak, from the first start to the last check."""

import time
from collections import Counter
from http.client import HTTPException

from tests.faults.history import Anomaly
from tests.soak import checks, flatness, plan, progress
from tests.soak.clients import Clients
from tests.soak.events import now_ms
from tests.soak.nemesis import Nemesis
from tests.soak.sampling import Sampler, file_sizes
from tests.soak.servers import Servers
from tests.support.observation import metric

_SAMPLE_INTERVAL_S = 8
_LEAST_SHARE_OF_LEADING = 1 / 3
# What became of a half or cancelled message is remembered for an hour, also without its topic.
_MAX_RECEIPT_BYTES = 600_000


class StuckError(Exception):
    """The soak can't go on."""


class Soak:
    """After `run`, its public attributes are the result."""

    def __init__(self, directory, duration_s, seed):
        self.duration_s, self.seed = duration_s, seed
        self.anomalies = []
        self.faults = Counter()
        self.events, self.pulses, self.cycles, self.sampler = [], {}, {}, None
        self._directory = directory
        self._next_sample_s = 0

    def run(self):
        with Servers(self._directory) as self._servers:
            self._servers.start()
            try:
                with Clients(self._servers.cluster, self._directory, self.seed) as self._clients:
                    self.events = self._clients.events
                    self._clients.start()
                    self._torment()
                    self._judge_the_history()
                self._check_the_disks()
            except StuckError as error:
                self.anomalies.append(Anomaly("stuck", str(error)))
        for node_id, node in self._servers.cluster.nodes.items():
            if "Traceback" in node.log:
                self.anomalies.append(Anomaly("traceback", f"in node-{node_id}.log"))

    def _torment(self):
        nemesis = Nemesis(self._servers, self.seed)
        self.sampler = Sampler(self._servers, self._clients)
        start_ms, end_s = now_ms(), time.monotonic() + self.duration_s
        self._rest(15)
        for fault in nemesis.faults():
            if time.monotonic() >= end_s:
                break
            name = fault.__name__.replace("_", " ")
            print(f"{(now_ms() - start_ms) // 1000:5} s  {name}", flush=True)
            self._clients.note("nemesis", "fault", detail=name)
            self.faults[name] += 1
            fault()
            self._recover()
            self._rest(nemesis.calm_s())
        self.pulses = progress.pulses(self.events, start_ms, now_ms())
        self.cycles = progress.cycles(self.events, self.sampler.counters)
        self._judge_the_figures()

    def _recover(self):
        """All of it must happen before the next fault, which might cure what is stuck."""
        self._wait_until_none("the cluster did not heal", self._servers.ailments)
        healed_ms = now_ms()

        def silent():
            self._sample()
            return self._clients.silent_since(healed_ms)

        self._wait_until_none("no progress", silent)
        self._servers.hand_back_topics()

    def _rest(self, for_s):
        end_s = time.monotonic() + for_s
        while time.monotonic() < end_s:
            time.sleep(1)
            self._sample()

    def _sample(self):
        """If one is due. None is taken during a fault, so all are of a whole cluster."""
        if time.monotonic() < self._next_sample_s:
            return
        try:
            self.sampler.sample()
        except (OSError, HTTPException) as error:
            self._clients.note("sampler", "setback", detail=repr(error))
        self._servers.save_logs()
        self._next_sample_s = time.monotonic() + _SAMPLE_INTERVAL_S

    def _judge_the_figures(self):
        self.anomalies += progress.stalls(self.pulses)
        if self.duration_s >= progress.SHORTEST_CYCLE_S:
            self.anomalies += progress.idle_cycles(self.cycles)
        if self.duration_s >= flatness.SHORTEST_JUDGED_S:
            self.anomalies += flatness.growth(self.sampler.series)
            self.anomalies += (
                Anomaly("a leak could hide", f"the steady node seldom led the {shard}")
                for shard in ("catalog", "coordinator")
                if self.sampler.roles[shard] < _LEAST_SHARE_OF_LEADING * self.sampler.samples
            )

    def _judge_the_history(self):
        print("Waiting for the readers to catch up", flush=True)
        self._clients.stop_sending()
        self._wait_until_none("still sending", self._clients.still_sending)
        time.sleep(plan.LONGEST_DELAY_MS / 1000 + 10)
        deadline_s = time.monotonic() + plan.PATIENCE_S
        while (found := checks.anomalies(self.events[:])) and time.monotonic() < deadline_s:
            time.sleep(15)
        self.anomalies += found
        self._demand_life()

    def _check_the_disks(self):
        """As a crash leaves them, and again after they were emptied and the nodes have stopped."""
        print("Checking the disks", flush=True)
        servers, cluster = self._servers, self._servers.cluster
        self._clients = None
        self._wait_until_none("the cluster is not whole", servers.ailments)
        servers.kill_nodes()
        self.anomalies += (Anomaly("damage", each) for each in servers.damage())
        for node in cluster.nodes.values():
            node.launch()
        self._wait_until_none("the cluster did not come back", servers.ailments)
        self._wait_until_none("topics stay", servers.delete_topics)
        self._wait_until_none("deleted topics leave files", self._files_in_tiers)
        for node_id in plan.NODES:
            if status := cluster.stop(node_id):
                self.anomalies.append(Anomaly("unclean stop", f"node {node_id}: exit {status}"))
        self.anomalies += (Anomaly("damage", each) for each in servers.damage())

    def _files_in_tiers(self):
        servers = self._servers
        warm = [f"node {n}" for n in plan.NODES if file_sizes(servers.warm_dir(n) / "settled")]
        stored = sum(servers.store.objects(servers.cold_url).values())
        listed = metric(servers.cluster.nodes[plan.STEADY_NODE], 'tier_size_bytes{tier="cold"}')
        is_tidy = stored == listed <= _MAX_RECEIPT_BYTES
        return warm + (
            [] if is_tidy else [f"{stored} cold bytes, of which {listed:.0f} are listed"]
        )

    def _wait_until_none(self, complaint, probe):
        deadline_s = time.monotonic() + plan.PATIENCE_S
        while found := probe():
            self._demand_life()
            if time.monotonic() > deadline_s:
                raise StuckError(f"{complaint} in {plan.PATIENCE_S} s: {found}")
            time.sleep(1)

    def _demand_life(self):
        if dead := self._servers.dead_nodes():
            raise StuckError(f"nodes {dead} have ended by themselves")
        if dead := self._clients and self._clients.dead():
            raise StuckError(f"the workloads {dead} have ended; see their logs")
