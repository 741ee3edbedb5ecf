import pytest

from tests.support.admin_requests import NODE_ID


@pytest.mark.parametrize("version", range(3))
def test_the_cluster_is_this_broker_as_metadata_describes_it(siltmq_broker, client, version):
    reply = client.ask("describe_cluster", version)
    (node,) = reply.brokers
    assert f"{node.host}:{node.port}" == siltmq_broker.bootstrap_servers
    assert (reply.error_code, reply.controller_id, node.broker_id) == (0, NODE_ID, NODE_ID)
    assert reply.cluster_id == client.ask("metadata", 12, topics=[]).cluster_id != ""


@pytest.mark.parametrize(("asked", "operations"), [(True, 8096), (False, -(2**31))])
def test_authorized_operations_are_given_only_when_asked_for(client, asked, operations):
    reply = client.ask("describe_cluster", 1, include_cluster_authorized_operations=asked)
    assert reply.cluster_authorized_operations == operations


@pytest.mark.parametrize(
    ("endpoint_type", "code"), [(2, "mismatched_endpoint_type"), (9, "unsupported_endpoint_type")]
)
def test_only_broker_endpoints_are_described(client, endpoint_type, code):
    reply = client.ask("describe_cluster", 1, endpoint_type=endpoint_type)
    assert (reply.error_code.name, reply.brokers) == (code, ())
