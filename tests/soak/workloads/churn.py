"""Connections, groups, producers and topics that come once and are mostly abandoned.

Whatever a node keeps of them for good is a leak. Nothing is promised to them, so nothing is noted
but that they were served.
"""

import uuid

import grpc

from tests.soak import plan
from tests.soak.events import now_ms
from tests.soak.workloads import http
from tests.soak.workloads.audit import ask_coordinator, commit_fields, demand_success
from tests.soak.workloads.client import RefusalError, ticks
from tests.support import classic_consumers
from tests.support.admin_requests import new_topic
from tests.support.batches import Record, build_batch
from tests.support.data_requests import fetch_request, write
from tests.support.group_requests import join_fields, subscription
from tests.support.remoting import RemotingClient
from tests.support.rest import Api
from tests.support.rocketmq_grpc import Stubs
from tests.support.wire import WireClient, frame

_TIMEOUT_S = 10
_PASSING = "passing-"
_PASSING_TOPICS = 4
_PASSING_WORK_QUEUES = 10


def _wire(node):
    return WireClient(node.bootstrap_servers, f"client-{uuid.uuid4()}", _TIMEOUT_S)


def _hang_up_on_requests(client, node, name):
    waiting = fetch_request({0: 0}, plan.BOOKMARKS, max_wait=600_000, min_bytes=1, session_epoch=0)
    with _wire(node) as polling, _wire(node) as stalling, _wire(node) as session:
        polling.send(waiting)
        stalling.send_bytes(frame(waiting)[:-5])
        session.call(fetch_request({0: 0}, plan.BOOKMARKS, session_epoch=0))
    with Api(node, timeout_s=_TIMEOUT_S).connect() as connection:
        connection.sendall(b"GET /healthz HT")


def _join_classic_group(client, node, name):
    protocols = [{"name": "range", "metadata": subscription(plan.SCRATCH)}]
    fields = join_fields(group_id=name, session_timeout=6000, protocols=protocols)
    demand_success(ask_coordinator(client, "join_group", 3, **fields | {"rebalance_timeout": 6000}))


def _join_consumer_group(client, node, name):
    fields = {"group_id": name, "member_id": name, "rebalance_timeout": 6000}
    fields |= {"subscribed_topic_names": [plan.SCRATCH], "topic_partitions": []}
    demand_success(ask_coordinator(client, "consumer_group_heartbeat", 1, **fields))


def _commit_offsets(client, node, name):
    offsets = dict.fromkeys(plan.queues_of([plan.SCRATCH]), 0)
    reply = ask_coordinator(client, "offset_commit", 9, **commit_fields(name, offsets))
    demand_success(reply.topics[0].partitions[0])


def _produce_once(client, node, name):
    with _wire(node) as wire:
        demand_success(reply := wire.ask("init_producer_id", 4))
        producer = {"producer_id": reply.producer_id, "producer_epoch": 0, "base_sequence": 0}
        batch = build_batch([Record(b"once", name.encode(), now_ms())], **producer)
        for partition in plan.partitions_of(plan.SCRATCH):  # The node leads some of them.
            write(wire, batch, plan.SCRATCH, partition)


def _leave_a_transaction_open(client, node, name):
    fields = {"transactional_id": name, "transaction_timeout": 3000}
    demand_success(reply := ask_coordinator(client, "init_producer_id", 4, **fields))
    fields = {"transactional_id": name, "producer_id": reply.producer_id, "producer_epoch": 0}
    fields["topics"] = [{"name": plan.SCRATCH, "partitions": plan.partitions_of(plan.SCRATCH)}]
    fields = {f"v3_and_below_{key}": value for key, value in fields.items()}
    ask_coordinator(client, "add_partitions_to_txn", 3, **fields)


def _replace_a_topic(client, node, name):
    """The one that goes has messages, timers and leases."""
    name, is_dedicated = f"{_PASSING}{now_ms()}", client.rng.random() < 0.15
    settings = {"storage.layout": "dedicated"} if is_dedicated else {}
    assignments = plan.assignments(range(1 if is_dedicated else len(plan.NODES)))
    with _wire(node) as wire:
        listed = (each.name for each in wire.ask("metadata", 12, topics=None).topics)
        passing = sorted(each for each in listed if each.startswith(_PASSING))
        wire.ask("delete_topics", 5, topic_names=passing[:-_PASSING_TOPICS], timeout=8000)
        topics = [new_topic(name, -1, settings, assignments=assignments)]
        demand_success(wire.ask("create_topics", 7, topics=topics, timeout=8000).topics[0])
    messages = [{"value": name * 50}, {"value": name, "delay": "1h"}]
    http.ask(client, f"topics/{name}/messages", {"messages": messages}, node=node)
    http.ask(client, "groups/passers-by/receive", {"topic": name, "lease": "1h"}, node=node)


def _lease_over_http(client, node, name):
    _delete_older_groups(client, node)
    http.ask(client, f"groups/{name}/receive", {"topic": plan.SCRATCH}, node=node)


def _lease_over_grpc(client, node, name):
    _delete_older_groups(client, node)
    with Stubs(node.rocketmq_grpc_address, name) as stubs:
        stubs.options["timeout"] = _TIMEOUT_S
        stubs.call("Heartbeat", group={"name": name})
        list(stubs.poll(plan.SCRATCH, name, lease_ms=5000, batch_size=2))


def _delete_older_groups(client, node):
    """A work queue never expires. Those that go have messages outstanding."""
    listed = http.ask(client, f"groups?search={client.name}-", method="GET", node=node)["groups"]
    names = sorted((each["name"] for each in listed), key=lambda name: (len(name), name))
    for name in names[:-_PASSING_WORK_QUEUES]:
        http.ask(client, f"groups/{name}", method="DELETE", node=node, also=[404])


def _join_over_the_classic_protocol(client, node, name):
    """A new group would get a retry topic for good, unless it broadcasts."""
    subscriptions = {plan.SCRATCH: f"{name} || b"}
    own = classic_consumers.consumer_data(name, subscriptions, broadcast=True)
    shared = classic_consumers.consumer_data("lingering", subscriptions, push=False)
    with RemotingClient(node.rocketmq_address, timeout_s=_TIMEOUT_S) as remoting:
        beat = classic_consumers.heartbeat_body(name, own, shared, producers=[name])
        if (response := remoting.call(34, body=beat)).code:
            raise RefusalError(response.remark)
        route = remoting.call(105, {"topic": plan.BOOKMARKS})
        if route.code or not route.json()["brokerDatas"]:
            raise RefusalError(route.remark)
    [broker] = route.json()["brokerDatas"]
    for address in broker["brokerAddrs"].values():
        with RemotingClient(address, timeout_s=_TIMEOUT_S) as remoting:
            pull = classic_consumers.pull_fields(plan.BOOKMARKS, group=name, wait_ms=120_000)
            remoting.start(11, pull)
            lock = name, name, plan.BOOKMARKS, [0], broker["brokerName"]
            remoting.call(41, body=classic_consumers.lock_body(*lock))


def _churn(client):
    for _ in ticks(plan.PASSERS_BY[client.name]):
        is_steady = client.rng.random() < 0.7
        node = client.nodes[plan.STEADY_NODE] if is_steady else client.any_node()
        message = client.next_message()
        with client.tolerating(grpc.RpcError):
            _VISITS[client.name](client, node, f"{client.name}-{message.number}")
            client.note("served")


_VISITS = {
    "hang-up": _hang_up_on_requests,
    "classic-member": _join_classic_group,
    "consumer-member": _join_consumer_group,
    "committer": _commit_offsets,
    "idempotent": _produce_once,
    "transactional": _leave_a_transaction_open,
    "topic": _replace_a_topic,
    "http-worker": _lease_over_http,
    "grpc-worker": _lease_over_grpc,
    "remoting-member": _join_over_the_classic_protocol,
}
SENDERS = [(name, _churn) for name in plan.PASSERS_BY]
READERS = []
