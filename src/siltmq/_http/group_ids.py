"""A group's id in a path. It may hold any character, and the router would split it at `%2F`."""

from http import HTTPStatus
from typing import Annotated
from urllib.parse import unquote

from fastapi import HTTPException, Path
from pydantic import AfterValidator
from starlette.types import ASGIApp, Receive, Scope, Send

from siltmq._broker.groups.limits import MAX_ID_BYTES

# A browser takes "." and ".." in a path for steps, even as %2E. No id in UTF-8 begins with %FE.
STAND_INS = {"": "%FE", ".": "%FE.", "..": "%FE.."}
_STOOD_FOR = {encoded: group_id for group_id, encoded in STAND_INS.items()}


class EncodedGroupIds:
    """Leaves the part of a path that follows `groups/` or `…-groups/` for `GroupId` to decode."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if b"%" in scope["raw_path"]:
            parts = scope["raw_path"].decode("latin-1").split("/")
            scope["path"] = "/".join(
                part if before.endswith("groups") else unquote(part)
                for before, part in zip(["", *parts], parts, strict=False)
            )
        await self._app(scope, receive, send)


def decode_group_id(encoded: str) -> str:
    if encoded in _STOOD_FOR:
        return _STOOD_FOR[encoded]
    try:
        group_id = unquote(encoded, errors="strict")
    except UnicodeDecodeError:
        raise HTTPException(
            HTTPStatus.BAD_REQUEST, "group: it is not percent-encoded UTF-8"
        ) from None
    if len(group_id.encode()) > MAX_ID_BYTES:
        raise HTTPException(
            HTTPStatus.BAD_REQUEST, f"group: an id has at most {MAX_ID_BYTES} bytes"
        )
    return group_id


GroupId = Annotated[
    str, Path(description="Percent-encoded, so a slash is `%2F`."), AfterValidator(decode_group_id)
]
