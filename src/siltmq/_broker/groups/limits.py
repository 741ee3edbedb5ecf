"""Bounds on what clients can make a group hold, beyond those that the settings give."""

from siltmq._broker.access.names import strip
from siltmq._errors import ErrorCode, RefusedError

MAX_ID_BYTES = 512
"""For a group id, an instance id, a protocol type and a protocol name."""
MAX_PROTOCOLS = 32
MAX_PENDING_MEMBERS = 1000
MAX_GROUP_BYTES = 16 << 20
"""For the metadata of all of a group's members together, and again for their assignments."""
MEMBER_OVERHEAD_BYTES = 1024


def check_group_id(group_id: str) -> None:
    if len(strip(group_id).encode()) > MAX_ID_BYTES:
        raise RefusedError(ErrorCode.INVALID_GROUP_ID)


def check_client_id(client_id: str) -> None:
    if not 0 < len(client_id.encode()) <= MAX_ID_BYTES:
        why = f"a client's id has 1 to {MAX_ID_BYTES} bytes"
        raise RefusedError(ErrorCode.INVALID_REQUEST, why)
