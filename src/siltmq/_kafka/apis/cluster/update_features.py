"""UpdateFeatures: the levels are fixed, so only a change that changes nothing is accepted."""

from dataclasses import dataclass, field
from typing import Annotated

from siltmq._broker.access.caller import Operation
from siltmq._errors import ErrorCode
from siltmq._kafka.api import Context, api
from siltmq._kafka.apis.cluster import features
from siltmq._kafka.codec import Int8, Int16, Int32, Since, Until
from siltmq._kafka.rights import Rule, on_broker

_UPGRADE = 1
_UPGRADE_TYPES = _UPGRADE, 2, 3  # and the safe and the unsafe downgrade


@dataclass(slots=True, kw_only=True)
class Update:
    feature: str
    max_version_level: Int16
    allow_downgrade: Annotated[bool, Until(0)] = False
    upgrade_type: Annotated[Int8, Since(1)] = _UPGRADE


@dataclass(slots=True, kw_only=True)
class Request:
    timeout_ms: Int32
    feature_updates: list[Update]
    validate_only: Annotated[bool, Since(1)] = False


@dataclass(slots=True)
class Result:
    feature: str
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Int32 = 0
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None
    results: Annotated[list[Result], Until(1)] = field(default_factory=list)


@api(
    57,
    "UpdateFeatures",
    versions=(0, 2),
    flexible_from=0,
    request=Request,
    response=Response,
    rule=Rule(whole=[on_broker(Operation.ALTER)]),
)
async def update_features(context: Context, request: Request, version: int) -> Response:
    if objection := next(filter(None, map(_objection, request.feature_updates)), None):
        return Response(error_code=ErrorCode.INVALID_UPDATE_VERSION, error_message=objection)
    names = dict.fromkeys(each.feature for each in request.feature_updates)
    return Response(results=list(map(Result, names)))


def _objection(update: Update) -> str | None:
    level = features.LEVELS.get(update.feature, 0)
    if update.upgrade_type not in _UPGRADE_TYPES:
        return f"there is no upgrade type {update.upgrade_type}"
    if update.max_version_level == level:
        return None
    if level == 0:
        return f"siltmq has no feature {update.feature}"
    return f"{update.feature} is fixed at level {level}; clients choose which protocol they speak"


API = update_features
