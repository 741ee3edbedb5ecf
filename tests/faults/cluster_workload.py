"""A light `Workload` for a `RealCluster` that has each node in a rack of its own."""

import time
import uuid
from collections import defaultdict
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count

from tests.faults.history import Anomaly, Sighting, anomalies
from tests.faults.workload import PARTITIONS, Workload, decode
from tests.support.batches import parse_batches
from tests.support.data_requests import LATEST, fetch, list_offset
from tests.support.group_requests import commit, committed
from tests.support.racked_cluster import own_rack
from tests.support.wire import WireClient

# A frozen or cut-off node is given up on soon, so that the clients meet its successor.
NODE_SETTINGS = {"broker.session.timeout.ms": 2000, "replica.lag.time.max.ms": 2000}
_IMPATIENT = {
    "socket.timeout.ms": 1500,
    "socket.connection.setup.timeout.ms": 1000,
    "topic.metadata.refresh.interval.ms": 500,
    "metadata.max.age.ms": 300_000,
    "log_level": 0,
}
_MEMBER = {"heartbeat.interval.ms": 200, "coordinator.query.interval.ms": 500}
_TOPICS = {"sync": {}, "async": {"flush.mode": "async"}}
_MESSAGE_PAUSE_S = 0.008
_BOOKMARK_PAUSE_S = 0.05


def copy_on(cluster, node_id, queue):
    """The values of a queue's committed records, as that node has them."""
    return [each.value for batch in _batches_on(cluster, node_id, queue) for each in batch.records]


def _batches_on(cluster, node_id, queue):
    end = cluster.ask_leader(lambda client: list_offset(client, LATEST, *queue), *queue).offset
    batches = []

    def has_all():
        """A follower may have yet to hear of the last commit, and a leader may be moving."""
        offset = batches[-1].last_offset + 1 if batches else 0
        with cluster.connect(node_id) as client:
            answer = fetch(client, offset, *queue, rack_id=own_rack(node_id))
        batches.extend(parse_batches(answer.records or b""))
        return batches and batches[-1].last_offset + 1 >= end

    cluster.wait_for(has_all)
    return batches


@contextmanager
def checked(cluster):
    """Runs a workload around the block's faults, and then checks its history on every node."""
    with ClusterWorkload(cluster) as workload:
        workload.wait_for_progress()
        yield workload
        cluster.wait_until_in_sync()
        workload.wait_for_progress()
        workload.finish()
    found = workload.anomalies()
    assert not found, found[:10]


class ClusterWorkload(Workload):
    """Its consumers are two members of a group, and each has a topic to itself.

    Their next commit would cover up one that was lost. So a further client leaves bookmarks:
    commits, each in a group of its own.
    """

    def __init__(self, cluster):
        self._cluster = cluster
        self._bookmarks = {}
        name = uuid.uuid4().hex[:8]
        self.topics = {f"{kind}-{name}": settings for kind, settings in _TOPICS.items()}
        super().__init__(cluster, self.topics)
        self.group = f"auditors-{name}"
        self._settings |= _IMPATIENT
        self._consumer_settings = _MEMBER
        for topic in self.topics:
            cluster.wait_for(partial(self._commit, self.group, topic, 0, range(PARTITIONS)))

    def wait_for_progress(self, messages=4):
        """Until each queue has so many more acknowledged and consumed, and there are commits."""
        history, bookmarks, commits = self.history, len(self._bookmarks), self._commits
        sent, acknowledged = dict(history.sent), len(history.acknowledged)
        consumed = len(history.consumed)

        def covers_all(sightings):
            queues = [each.queue for each in sightings if each.message not in sent]
            return all(queues.count(queue) >= messages for queue in self.queues)

        self._cluster.wait_for(
            lambda: (
                not self._raise_failures()
                and covers_all(history.acknowledged[acknowledged:])
                and covers_all(history.consumed[consumed:])
                and self._commits > commits
                and len(self._bookmarks) > bookmarks
            )
        )

    def epochs(self):
        topics = self._cluster.topics()
        return {(topic, n): topics[topic][n].leader_epoch for topic, n in self.queues}

    def anomalies(self):
        """Of every node's copy. Call it when the clients have stopped, and all nodes run."""
        cluster = self._cluster
        cluster.wait_until_in_sync()
        offsets, *bookmarks = cluster.wait_for(self._offsets)
        found = [
            Anomaly("bookmark lost", group)
            for (group, offset), held in zip(self._bookmarks.items(), bookmarks, strict=True)
            if held != {self.queues[0]: offset}
        ]
        for node_id in cluster.nodes:
            sightings, epochs = [], defaultdict(list)
            for queue in self.queues:
                for batch in _batches_on(cluster, node_id, queue):
                    for record in batch.records:
                        sightings.append(
                            seen := Sighting(queue, record.offset, decode(record.value))
                        )
                        epochs[seen.message].append(batch.producer_epoch)
            found += [
                each
                for each in anomalies(self.history, sightings, offsets)
                if not _is_resent_under_a_new_epoch(each, epochs)
            ]
        return found

    def _offsets(self):
        if (coordinator := self._cluster.coordinator()) not in self._cluster.nodes:
            return None
        with suppress(AssertionError), self._cluster.connect(coordinator) as client:
            return [committed(client, group) for group in (self.group, *self._bookmarks)]
        return None  # the coordinator is moving

    def _create(self, topic, settings):
        """By assignment, so that the tests of one cluster stay in the same few shards."""
        nodes = list(self._cluster.nodes) * 2
        assignments = [
            {"partition_index": n, "broker_ids": nodes[n : n + len(self._cluster.nodes)]}
            for n in range(PARTITIONS)
        ]
        self._cluster.create_topic(topic, -1, settings, assignments=assignments)

    def _other_clients(self):
        shares = ([queue for queue in self.queues if queue[0] == topic] for topic in self.topics)
        return [*(partial(self._consume, share) for share in shares), self._leave_bookmarks]

    def _pace(self, producer):
        time.sleep(_MESSAGE_PAUSE_S)
        producer.poll(0)
        super()._pace(producer)

    def _attach(self, consumer, queues):
        consumer.subscribe(sorted({topic for topic, _ in queues}))

    def _leave_bookmarks(self):
        topic, partition = self.queues[0]
        for number in count():
            if self._stopping.wait(_BOOKMARK_PAUSE_S):
                return
            if self._commit(group := f"{self.group}-{number}", topic, number, [partition]):
                self._bookmarks[group] = number

    def _commit(self, group, topic, offset, partitions):
        """Every node is tried, so also one that only believes that it is the coordinator."""
        for node in self._cluster.nodes.values():
            with suppress(OSError), WireClient(node.bootstrap_servers, timeout_s=0.5) as client:
                offsets = dict.fromkeys(partitions, offset)
                if set(commit(client, offsets, topic=topic, group_id=group)) == {"none"}:
                    return True
        return False


def _is_resent_under_a_new_epoch(anomaly, epochs):
    """librdkafka may take one in a failover, and no broker can then recognise what it retries."""
    if anomaly.kind not in ("duplicated", "reordered"):
        return False
    copies = epochs[anomaly.detail.message if anomaly.kind == "reordered" else anomaly.detail]
    return len(set(copies)) == len(copies) > 1
