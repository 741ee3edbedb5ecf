import pytest


@pytest.mark.parametrize("version", range(4))
def test_the_broker_names_itself_as_coordinator(client, version):
    (node,) = client.ask("metadata", 12, topics=[]).brokers
    reply = client.ask("find_coordinator", version, key="billing")
    assert reply.error_code == 0
    assert (reply.node_id, reply.host, reply.port) == (node.node_id, node.host, node.port)


def test_each_key_of_a_batch_is_answered(client):
    (node,) = client.ask("metadata", 12, topics=[]).brokers
    reply = client.ask("find_coordinator", 4, coordinator_keys=["billing", "audit"])
    answers = [(c.key, c.error_code, c.port) for c in reply.coordinators]
    assert answers == [("billing", 0, node.port), ("audit", 0, node.port)]


def test_an_unknown_key_type_is_an_invalid_request(client):
    reply = client.ask("find_coordinator", 3, key="billing", key_type=9)
    assert (reply.error_code.name, reply.node_id) == ("invalid_request", -1)


def test_it_coordinates_transactions_too(client):
    (node,) = client.ask("metadata", 12, topics=[]).brokers
    reply = client.ask("find_coordinator", 3, key="payments", key_type=1)
    assert (reply.error_code, reply.port) == (0, node.port)
