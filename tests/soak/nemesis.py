"""The faults. Each is a method that harms the servers, waits, and starts again what it stopped."""

import random
import time

from tests.soak import plan

_OTHERS = [node_id for node_id in plan.NODES if node_id != plan.STEADY_NODE]


class Nemesis:
    def __init__(self, servers, seed):
        self._servers, self._cluster = servers, servers.cluster
        self._rng = random.Random(seed)

    def faults(self):
        """Without end. Each round has all of them, in a new order."""
        # A pause costs the steady node the internal shards. They fail over once more, and then it
        # is the only one left to take them.
        steady = [self.pause_the_steady_node, self.kill_the_coordinator, self.kill_two_nodes]
        singles = [self.kill_a_node, self.restart_a_node, self.pause_a_node] * 2
        singles += [self.wipe_a_node, self.kill_etcd, self.pause_etcd]
        singles += [self.kill_the_store, self.pause_the_store, self.kill_a_node_without_etcd]
        yield self.kill_two_nodes
        while True:
            stories = [steady, *([fault] for fault in singles)]
            self._rng.shuffle(stories)
            for story in stories:
                yield from story

    def calm_s(self):
        return self._rng.uniform(2, 10)

    def kill_a_node(self):
        self._kill(self._rng.choice(_OTHERS))

    def kill_the_coordinator(self):
        other, leader = self._rng.choice(_OTHERS), self._servers.leaders()["coordinator"]
        self._kill(leader if leader in _OTHERS else other)

    def kill_two_nodes(self):
        self._kill(*_OTHERS)

    def kill_a_node_without_etcd(self):
        self._servers.etcd.stop()
        self._cluster.kill(victim := self._rng.choice(_OTHERS))
        self._wait()
        self._cluster.nodes[victim].launch()
        self._servers.etcd.start()

    def restart_a_node(self):
        status = self._cluster.stop(victim := self._rng.choice(_OTHERS))
        assert status == 0, f"node {victim} answered SIGTERM with exit status {status}"
        self._wait()
        self._cluster.nodes[victim].launch()

    def wipe_a_node(self):
        self._servers.wipe(victim := self._rng.choice(_OTHERS))
        self._wait()
        self._cluster.nodes[victim].launch()

    def pause_a_node(self):
        self._pause(self._rng.choice(_OTHERS), plan.SESSION_TIMEOUT_S - 4)

    def pause_the_steady_node(self):
        self._pause(plan.STEADY_NODE, plan.SESSION_TIMEOUT_S + 1)

    def kill_etcd(self):
        self._interrupt(self._servers.etcd.stop, self._servers.etcd.start)

    def pause_etcd(self):
        self._interrupt(self._servers.etcd.pause, self._servers.etcd.resume, at_least_s=10)

    def kill_the_store(self):
        self._interrupt(self._servers.store.stop, self._servers.store.start)

    def pause_the_store(self):
        self._interrupt(self._servers.store.pause, self._servers.store.resume, at_least_s=10)

    def _kill(self, *node_ids):
        self._cluster.kill(*node_ids)
        self._wait()
        for node_id in node_ids:
            self._cluster.nodes[node_id].launch()

    def _pause(self, node_id, at_least_s):
        self._cluster.pause(node_id)
        self._wait(at_least_s)
        self._cluster.resume(node_id)

    def _interrupt(self, begin, end, at_least_s=0):
        begin()
        self._wait(at_least_s)
        end()

    def _wait(self, at_least_s=0):
        time.sleep(at_least_s + self._rng.uniform(0, 9))
