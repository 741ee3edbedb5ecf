"""The layer rules see only imports, and an attribute of the core would get around them."""

import ast
from pathlib import Path

import pytest

import siltmq

_CORE_NAMES = {"core", "_core", "broker", "_broker"}
_BELOW_THE_BROKER = {"shards", "housekeeping", "catalog_writer"}


def _name_of(node):
    return getattr(node, "attr", None) or getattr(node, "id", None)


def _reaches_below(node):
    holder = _name_of(node.value)
    is_storage = holder in _CORE_NAMES and node.attr in _BELOW_THE_BROKER
    return is_storage or (holder in ("member", "_member") and node.attr == "cluster")


@pytest.mark.parametrize("front_end", ["_kafka", "_rocketmq", "_http", "_serving"])
def test_a_front_end_takes_nothing_of_storage_or_the_cluster_from_the_core(front_end):
    paths = list((Path(siltmq.__file__).parent / front_end).rglob("*.py"))
    reaches = [
        f"{path.name}:{node.lineno}"
        for path in paths
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute) and _reaches_below(node)
    ]
    assert paths
    assert reaches == []
