"""What a join must be like, whichever group it is for."""

from siltmq._broker.groups.classic.messages import Join
from siltmq._broker.groups.limits import MAX_GROUP_BYTES, MAX_ID_BYTES, MAX_PROTOCOLS
from siltmq._config import Settings
from siltmq._errors import ErrorCode, RefusedError


def check_join(request: Join, settings: Settings) -> None:
    """Refuse a request that no group could accept, before a group is made for it."""
    profile = request.profile
    shortest_ms = settings.group_min_session_timeout_ms
    if not shortest_ms <= profile.session_timeout_ms <= settings.group_max_session_timeout_ms:
        raise RefusedError(ErrorCode.INVALID_SESSION_TIMEOUT)
    if not request.protocol_type or not profile.protocols:
        raise RefusedError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
    if len(profile.protocols) > MAX_PROTOCOLS or profile.size_bytes > MAX_GROUP_BYTES:
        raise RefusedError(ErrorCode.INVALID_REQUEST)
    names = (request.identity.instance_id or "", request.protocol_type, *profile.protocols)
    if any(len(name.encode()) > MAX_ID_BYTES for name in names):
        raise RefusedError(ErrorCode.INVALID_REQUEST)
