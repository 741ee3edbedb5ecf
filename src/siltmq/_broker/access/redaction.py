"""Hides what the catalog's records hold of credentials, for `siltmq dump`."""

import json

from siltmq._broker.record_format import to_json

_HIDDEN = "redacted"
_SECRET_KEYS = b"access/pepper/", b"access/seeds/"
_SHOWN_FIELDS = {"verifiers": 2, "tokens": 4, "keys": 2}
"""How many of each entry's fields are no secret."""


def redacted(key: bytes, value: bytes) -> bytes:
    """It goes by the key alone, since a file may have been copied anywhere."""
    if key in _SECRET_KEYS:
        return to_json(_HIDDEN)
    if not key.startswith(b"access/user/"):
        return value
    try:
        fields = json.loads(value)
        for name, count in _SHOWN_FIELDS.items():
            fields[name] = [[*entry[:count], _HIDDEN] for entry in fields[name]]
    except (ValueError, LookupError, TypeError, RecursionError):
        return to_json(_HIDDEN)
    return to_json(fields)
