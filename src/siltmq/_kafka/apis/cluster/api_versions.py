"""ApiVersions: which APIs are served, in which versions, and with which features."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated

from siltmq._errors import ErrorCode
from siltmq._kafka.api import Api, Context, api
from siltmq._kafka.apis.cluster import features
from siltmq._kafka.apis.messages import produce
from siltmq._kafka.codec import Int16, Int32, Int64, Since, Tag, encode
from siltmq._kafka.rights import BEFORE_LOGIN

_SOFTWARE = re.compile(r"[a-zA-Z0-9](?:[a-zA-Z0-9.-]*[a-zA-Z0-9])?")


@dataclass(slots=True)
class Request:
    client_software_name: Annotated[str, Since(3)]
    client_software_version: Annotated[str, Since(3)]


@dataclass(slots=True)
class Versions:
    api_key: Int16
    min_version: Int16
    max_version: Int16


@dataclass(slots=True)
class Supported:
    name: str
    min_version: Int16
    max_version: Int16


@dataclass(slots=True)
class Finalized:
    name: str
    max_version_level: Int16
    min_version_level: Int16


@dataclass(slots=True)
class Response:
    error_code: ErrorCode
    api_keys: list[Versions]
    throttle_time_ms: Annotated[Int32, Since(1)] = 0
    supported_features: Annotated[list[Supported], Since(3), Tag(0)] = field(default_factory=list)
    finalized_features_epoch: Annotated[Int64, Since(3), Tag(1)] = -1
    finalized_features: Annotated[list[Finalized], Since(3), Tag(2)] = field(default_factory=list)


def advertising(others: Sequence[Api]) -> tuple[Api, Api]:
    """The API that lists itself and `others`, and its stand-in for versions that we don't know."""

    @api(
        18,
        "ApiVersions",
        versions=(0, 4),
        flexible_from=3,
        request=Request,
        response=Response,
        rule=BEFORE_LOGIN,
    )
    async def api_versions(context: Context, request: Request, version: int) -> Response:
        software = request.client_software_name, request.client_software_version
        if version >= 3 and not all(map(_SOFTWARE.fullmatch, software)):
            return Response(ErrorCode.INVALID_REQUEST, [])
        levels = features.LEVELS.items()
        return Response(
            ErrorCode.NONE,
            table,
            supported_features=[Supported(name, level, level) for name, level in levels],
            finalized_features_epoch=features.EPOCH,
            finalized_features=[Finalized(name, level, level) for name, level in levels],
        )

    async def too_new(context: Context, body: memoryview, version: int) -> bytes:
        # In the oldest layout, which every client can read before it asks again.
        return encode(Response(ErrorCode.UNSUPPORTED_VERSION, table), 0, False)

    # librdkafka before 2.11.1 silently stops compressing unless Produce 0 is on the list.
    table = [
        Versions(each.key, 0 if each is produce.API else each.min_version, each.max_version)
        for each in sorted((*others, api_versions), key=lambda each: each.key)
    ]
    return api_versions, replace(api_versions, handle=too_new, flexible_from=None)
