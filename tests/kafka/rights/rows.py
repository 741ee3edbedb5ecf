"""A row of the table, and the fields that several requests share.

A need is an operation and what it is on: a name of the scene, `cluster`, or `broker` for the
cluster in the default tenant. With `?`, its lack leaves something out instead of being an error.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

from tests.support.admin_requests import config_list, resource
from tests.support.share_requests import ACCEPT, by_topic

GROUP = 32


@dataclass
class Row:
    api: str
    needs: str
    fields: Callable
    """Makes the request's of a scene."""
    stage: Callable | None = None
    _: KW_ONLY
    case: str = ""
    older: tuple = ()
    """The versions to try besides the newest."""
    shows: str = ""
    """The mark of the scene that a granted request gets to see."""
    changes: bool = False
    instead: str = ""
    """A right that does as well as the first."""
    outcome: str = "none"
    by_id_from: int = 99
    has_global_name: bool = False


def partitions(scene, key="partitions", name="name", **fields):
    return [{name: scene.topic, key: [fields or 0]}]


def produce(scene, batch):
    topics = partitions(scene, "partition_data", index=0, records=batch)
    return {"acks": -1, "timeout": 30_000, "topic_data": topics}


def fetch(scene):
    topics = partitions(scene, name="topic", partition=0, partition_max_bytes=1 << 20)
    return {"topics": [topics[0] | {"topic_id": scene.topic_id}]}


def add_partitions(scene):
    fields = scene.producer | {"topics": partitions(scene)}
    return {f"v3_and_below_{name}": value for name, value in fields.items()}


def offsets(scene):
    topics = partitions(scene, partition_index=0, committed_offset=1)
    return {"group_id": scene.group, "topics": topics}


def offset_fetch(scene, topics):
    group = {"group_id": scene.group, "topics": topics}
    return group | {"groups": [group]}


def marker(scene):
    topics = partitions(scene, "partition_indexes")
    return {"markers": [{"producer_id": scene.producer_id, "topics": topics}]}


def coordinator(key, key_type):
    return {"key": key, "key_type": key_type, "coordinator_keys": [key]}


def member(scene):
    return scene.seat | {"generation_id": scene.generation}


def subscribe(scene):
    return scene.seat | {"subscribed_topic_names": [scene.topic]}


def acknowledge(scene):
    topics = by_topic({(scene.topic_id, 0): [(0, 0, ACCEPT)]})
    return scene.seat | {"share_session_epoch": 1 + scene.answered, "topics": topics}


def share_offsets(scene, topics):
    return {"groups": [{"group_id": scene.group, "topics": topics}]}


def settings(name, kind, changes):
    return {"resources": [resource(name, kind, configs=config_list(changes))]}


def acl_filter(scene):
    anything = dict.fromkeys(("resource_type_filter", "pattern_type_filter", "operation"), 1)
    return anything | {"permission_type": 1, "principal_filter": f"User:{scene.user}"}
