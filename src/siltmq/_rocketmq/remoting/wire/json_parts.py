"""Takes the parts out of a request's JSON body. One of the wrong kind raises RemotingError."""

from typing import Any

from siltmq._rocketmq.remoting.wire.codes import invalid_parameter

_MAX_OBJECTS = 100_000


def text_in(found: dict[Any, Any], name: str, default: str | None = None) -> str:
    value = found.get(name)
    value = default if value is None else value
    if not isinstance(value, str) or not _is_unicode(value):
        raise invalid_parameter(f"{name} must be a text")
    return value


def objects_in(found: dict[Any, Any], name: str, limit: int = _MAX_OBJECTS) -> list[dict[Any, Any]]:
    items = found.get(name) or []
    if not isinstance(items, list) or not all(isinstance(each, dict) for each in items):
        raise invalid_parameter(f"{name} must be a list of objects")
    if len(items) > limit:
        raise invalid_parameter(f"{name} has over {limit:,} entries")
    return items


def _is_unicode(text: str) -> bool:
    """JSON can spell half a surrogate pair, which nothing can store."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True
