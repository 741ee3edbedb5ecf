"""What befalls a cluster under `Traffic`. Each leaves it whole, and shows that work goes on."""


def coordinator(cluster):
    return cluster.wait_for(lambda: max(cluster.coordinator(), 0))


def other_leader(cluster, topic):
    """Of one of the topic's partitions; not the coordinator, if there is a choice."""
    leaders = {each.leader_id for each in cluster.topics()[topic]} & set(cluster.live)
    return min(leaders - {coordinator(cluster)}, default=cluster.wait_for_leader(topic))


def kill_node(cluster, traffic, node_id):
    cluster.kill(node_id)
    traffic.wait_for_progress()
    cluster.start(node_id)
    cluster.wait_until_in_sync()


def freeze_node(cluster, traffic, node_id):
    """Past its lease, so that it wakes with requests that are no longer its own to answer."""
    cluster.pause(node_id)
    cluster.wait_until_in_sync()
    cluster.resume(node_id)
    traffic.wait_for_progress()
    cluster.wait_until_in_sync()


def stop_node(cluster, traffic, node_id):
    assert cluster.stop(node_id) == 0
    cluster.start(node_id)
    traffic.wait_for_progress()
    cluster.wait_until_in_sync()


def wipe_node(cluster, traffic, node_id):
    cluster.wipe(node_id)
    cluster.start(node_id)
    traffic.wait_for_progress()
    cluster.wait_until_in_sync()


def kill_all_nodes(cluster, traffic):
    cluster.kill(*cluster.nodes)
    cluster.start(*cluster.nodes)
    traffic.wait_for_progress()
    cluster.wait_until_in_sync()
