"""The style sheet, the script and the icons. Addresses carry a hash, so they can be cached."""

import asyncio
import hashlib
from functools import cache
from http import HTTPStatus
from importlib.resources import files
from typing import NamedTuple

from fastapi import APIRouter, HTTPException, Response

from siltmq import _charts as charts
from siltmq._http.admission.rules import needs_login

_SHARED_SHEETS = "base.css", "parts.css"
"""They come first, so that the sheet of a page can overrule them."""


class _Asset(NamedTuple):
    media_type: str
    content: bytes
    digest: str


def asset_routes() -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @router.get("/static/{asset}")
    @needs_login
    async def send_asset(asset: str, v: str = "") -> Response:
        if (found := (await asyncio.to_thread(_assets)).get(asset)) is None:
            raise HTTPException(HTTPStatus.NOT_FOUND, "there is no such file")
        caching = {"cache-control": "private, max-age=31536000, immutable"}
        return Response(
            found.content, HTTPStatus.OK, caching if v == found.digest else None, found.media_type
        )

    return router


def asset_path(name: str) -> str:
    return f"/static/{name}?v={_assets()[name].digest}"


@cache
def _assets() -> dict[str, _Asset]:
    stored = {file.name: file.read_bytes() for file in (files(__package__) / "static").iterdir()}
    own = sorted(name for name in stored if name.endswith(".css") and name not in _SHARED_SHEETS)
    sheets = [stored[name] for name in (*_SHARED_SHEETS, *own)]
    served = {
        "dashboard.css": ("text/css", b"\n".join([charts.STYLE.encode(), *sheets])),
        "dashboard.js": ("text/javascript", stored["dashboard.js"]),
        "icons.svg": ("image/svg+xml", stored["icons.svg"]),
        "logo.svg": ("image/svg+xml", stored["logo.svg"]),
    }
    return {
        name: _Asset(media_type, content, hashlib.sha256(content).hexdigest()[:12])
        for name, (media_type, content) in served.items()
    }
