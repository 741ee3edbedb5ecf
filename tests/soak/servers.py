"""The soak's servers: three nodes, etcd and SeaweedFS, with the topics and groups of the plan."""

import json
import os
import random
import shutil
import subprocess
from contextlib import ExitStack
from http.client import HTTPException
from pathlib import Path

from tests.soak import plan
from tests.soak.workloads.audit import commit_fields
from tests.support.etcd_server import EtcdServer
from tests.support.process import SILTMQ, clean_environment
from tests.support.racked_cluster import own_rack
from tests.support.real_cluster import RealCluster
from tests.support.rest import Api
from tests.support.s3_server import S3Server

_ETCD_FLAGS = {"heartbeat-interval": 200, "election-timeout": 1000}
_WARM_INTERPRETER = str(Path(__file__).with_name("warm_interpreter"))


class Servers(ExitStack):
    def __init__(self, directory):
        super().__init__()
        self.directory = directory
        # Each has a loopback address to itself, or another program could take its ports while it
        # is down. The seed doesn't choose it, since two runs may share one.
        network = "127.{}.{}".format(*random.SystemRandom().sample(range(1, 255), 2))
        (directory / "s3").mkdir()
        self.store = S3Server(directory / "s3", host=f"{network}.10")
        self.cold_url = self.store.new_url()
        self.etcd = EtcdServer(directory / "etcd", flags=_ETCD_FLAGS, host=f"{network}.11")

        def each(node_id):
            own = {"broker.rack": own_rack(node_id), "tier.warm.dir": self.warm_dir(node_id)}
            return {"settings": own, "host": f"{network}.{node_id}"}

        search_path = os.pathsep.join(filter(None, [_WARM_INTERPRETER, os.getenv("PYTHONPATH")]))
        self.cluster = RealCluster(
            directory,
            len(plan.NODES),
            plan.NODE_SETTINGS | {"tier.cold.url": self.cold_url},
            etcd=self.etcd,
            each=each,
            environment=self.store.environment | {"PYTHONPATH": search_path},
            rocketmq=True,
            rocketmq_grpc=True,
        )
        self.api = None

    def start(self):
        self.callback(self.save_logs)
        self.enter_context(self.store)
        self.enter_context(self.etcd)
        self.callback(self.kill_nodes)
        self.cluster.found()
        self.api = Api(self.cluster.nodes[plan.STEADY_NODE])
        for topic, settings in plan.TOPICS.items():
            texts = {name: str(value) for name, value in settings.items()}
            assignments = plan.assignments(plan.partitions_of(topic))
            self.cluster.create_topic(topic, -1, texts, assignments=assignments)
        for group in plan.WORK_GROUPS.keys() - {"pushed"}:
            self.api.patch(f"groups/{group}/settings", plan.WORK_SETTINGS)
        for group in plan.READING_GROUPS:
            self._reserve(group, plan.AUDITED)
        for node_id in plan.NODES:
            self._reserve(plan.auditor_of(node_id), [*plan.AUDITED, *plan.DEAD_LETTERS.values()])

    def warm_dir(self, node_id):
        return self.directory / f"warm-{node_id}"

    def wipe(self, node_id):
        self.cluster.wipe(node_id)
        shutil.rmtree(self.warm_dir(node_id))

    def kill_nodes(self):
        self.cluster.kill(*(n for n, node in self.cluster.nodes.items() if node.running))

    def dead_nodes(self):
        return [node_id for node_id, node in self.cluster.nodes.items() if not node.running]

    def ailments(self):
        """Empty once every node is up and healthy, and has every shard in sync."""
        try:
            status, cluster = self.api.ask("GET", "cluster")
        except (OSError, HTTPException) as error:
            return [repr(error)]
        if status != 200:
            return [cluster]
        found = [cluster["etcd_error"]] if cluster["etcd_error"] else []
        for node in cluster["nodes"]:
            problems = node["problems"] if node["state"] == "up" else [node["state"]]
            found += (f"node {node['id']}: {problem}" for problem in problems)
        return found + [
            f"{shard['name']} is led by {shard['leader']}, with {shard['in_sync']} in sync"
            for shard in cluster["shards"]
            if shard["is_offline"] or len(shard["in_sync"]) < len(plan.NODES)
        ]

    def leaders(self):
        """By the shard's name."""
        return {shard["name"]: shard["leader"] for shard in self.api.get("cluster")["shards"]}

    def hand_back_topics(self):
        topics = [{"topic": name, "partitions": plan.partitions_of(name)} for name in plan.AUDITED]
        with self.cluster.connect(plan.STEADY_NODE) as client:
            client.ask("elect_leaders", 2, topic_partitions=topics, timeout=10_000)

    def delete_topics(self):
        """Returns those that were still there."""
        names = list(self.cluster.topics(plan.STEADY_NODE))
        with self.cluster.connect(plan.STEADY_NODE) as client:
            client.ask("delete_topics", 5, topic_names=names, timeout=30_000)
        return names

    def damage(self):
        """What `siltmq check` finds in the stopped nodes' directories and tiers."""
        environment = clean_environment(**self.store.environment)
        for node_id, node in self.cluster.nodes.items():
            command = [*SILTMQ, "check", node.data_dir, "--json"]
            done = subprocess.run(
                command, env=environment, capture_output=True, text=True, timeout=plan.PATIENCE_S
            )
            if done.returncode or not json.loads(done.stdout)["shards"]:
                yield f"node {node_id}: exit {done.returncode}: {done.stdout}{done.stderr}"

    def save_logs(self):
        for node_id, node in self.cluster.nodes.items():
            (self.directory / f"node-{node_id}.log").write_text(node.log)

    def _reserve(self, group, topics):
        fields = commit_fields(group, dict.fromkeys(plan.queues_of(topics), 0))

        def is_committed():
            if (coordinator := self.cluster.coordinator()) not in plan.NODES:
                return False
            with self.cluster.connect(coordinator) as client:
                reply = client.ask("offset_commit", 9, **fields)
            return not any(each.error_code for topic in reply.topics for each in topic.partitions)

        self.cluster.wait_for(is_committed)
