"""Classic sends on a real cluster, at a node that does not lead their queue."""

import pytest

from tests.support.batches import parse_records
from tests.support.data_requests import fetch
from tests.support.real_cluster import RealCluster
from tests.support.remoting import RemotingClient, send_fields

pytestmark = pytest.mark.long


def test_any_node_keeps_order_recalls_and_checks_back(tmp_path):
    with RealCluster(tmp_path, settings={"half.first.check.ms": 200}, rocketmq=True) as cluster:
        cluster.create_topic("t")
        cluster.wait_until_in_sync()
        leader = cluster.wait_for_leader("t")
        first, second = (node for number, node in cluster.nodes.items() if number != leader)
        bodies = [b"%d" % number for number in range(3000)]
        with RemotingClient(first.rocketmq_address) as client:
            opaques = client.start_together([(310, send_fields("t"), body) for body in bodies])
            offsets = [int(client.response(each).fields["queueOffset"]) for each in opaques]
            handle = client.send("t", b"late", 0, {"DELAY": 18}).fields["recallHandle"]
            client.send("t", b"half", 0, {"TRAN_MSG": "true"}, group="shop")
        with RemotingClient(second.rocketmq_address) as heir:
            heir.ok(370, {"topic": "t", "recallHandle": handle})
            heir.ok(34, {}, {"clientID": "heir", "producerDataSet": [{"groupName": "shop"}]})
            check = heir.next_request()
            heir.ok(37, check.fields | {"producerGroup": "shop", "commitOrRollback": 8})
        with cluster.connect(cluster.wait_for_leader("t")) as kafka:
            stored = parse_records(fetch(kafka, 0, "t").records)
    assert offsets == list(range(3000))
    assert [record.value for record in stored] == [*bodies, b"half"]
