"""Finds where two replies differ."""

from typing import NamedTuple

from tests.differential.side import identity

_ERROR_FIELDS = "error_code", "partition_error_code"


class Mismatch(NamedTuple):
    path: str
    """The names of the fields that lead to it, such as `topics.partitions.error_code`."""
    ours: object
    theirs: object
    within: dict
    """Kafka's structure that holds it."""


def mismatches(ours, theirs, path="", within=None):
    if isinstance(ours, dict) and isinstance(theirs, dict):
        yield from _in_structure(ours, theirs, path)
    elif _are_structures(ours) and _are_structures(theirs):
        if list(map(identity, ours)) != list(map(identity, theirs)):
            yield Mismatch(path, ours, theirs, within)
        else:
            for pair in zip(ours, theirs, strict=True):
                yield from mismatches(*pair, path, within)
    elif ours != theirs:
        yield Mismatch(path, ours, theirs, within)


def errors_in(reply):
    """The names of all error codes in a reply."""
    if isinstance(reply, dict):
        found = {reply[name] for name in _ERROR_FIELDS if name in reply}
        return found.union(*map(errors_in, reply.values()))
    return set().union(*map(errors_in, reply)) if isinstance(reply, list) else set()


def _in_structure(ours, theirs, path):
    error = next((name for name in _ERROR_FIELDS if name in ours or name in theirs), None)
    for name in [error] if error and ours.get(error) != theirs.get(error) else ours | theirs:
        yield from mismatches(
            ours.get(name), theirs.get(name), f"{path}.{name}".lstrip("."), theirs
        )


def _are_structures(value):
    return isinstance(value, list) and all(isinstance(each, dict) for each in value)
