"""A page of messages as JSON. It is encoded piece by piece, as the client takes it."""

import asyncio
import base64
import codecs
import json
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import quote

from pydantic import BaseModel, Field
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from siltmq._broker.messages.lookup import PAGE_BYTES, Message, Page
from siltmq._errors import ErrorCode, RefusedError
from siltmq._http.queries import spell_place

_PIECE_CHARACTERS = 64 << 10
_SMALL_PAGE_BYTES = 256 << 10
_MAX_UNSENT_BYTES = 4 * PAGE_BYTES
SEND_TIMEOUT_S = 60
_JSON_HEADERS = {"content-type": "application/json"}


# These models only describe the reply. Building them for each message would hold the loop.
class Binary(BaseModel):
    """Bytes that are not UTF-8."""

    base64: str


class Header(BaseModel):
    name: str | Binary
    value: str | Binary | None


class RecordFields(BaseModel):
    key: str | Binary | None
    value: str | Binary | None
    headers: list[Header]


class FoundMessage(BaseModel):
    partition: int
    offset: int
    timestamp: int
    key: str | Binary | None
    value: str | Binary | None
    headers: list[Header]
    value_bytes: int = Field(description="The value's size before any cut.")
    truncated: bool = Field(description="The key, the value or the headers were cut short.")


class FoundMessages(BaseModel):
    messages: list[FoundMessage]
    next: str | None = Field(description="If there are more, pass this as `before`.")
    exhaustive: bool = Field(description="No late record can have been missed.")


class Outbox:
    """Bounds the memory of the pages that wait for slow clients."""

    def __init__(self) -> None:
        self.unsent_bytes = 0

    def respond(self, page: Page) -> Response:
        self.check_room(page.size_bytes)
        following = spell_place(page.messages[-1].place) if page.has_more else None
        more = {"next": following, "exhaustive": page.exhaustive}
        return self.list_messages(map(message_fields, page.messages), page.size_bytes, **more)

    def check_room(self, size_bytes: int) -> None:
        if size_bytes > max(_SMALL_PAGE_BYTES, _MAX_UNSENT_BYTES - self.unsent_bytes):
            raise RefusedError(
                ErrorCode.REQUEST_TIMED_OUT,
                "other clients have yet to read their replies; try again, or with a lower limit",
            )

    def list_messages(
        self, messages: Iterable[dict[str, object]], size_bytes: int, **more: object
    ) -> Response:
        """An object with `messages`, and then the fields of `more`."""
        return _PageResponse(_pieces(messages, more), size_bytes, self, _JSON_HEADERS)

    def send_file(self, data: bytes, name: str) -> Response:
        """A browser saves it, and never shows or runs it."""
        self.check_room(min(len(data), PAGE_BYTES))
        headers = {
            "content-type": "application/octet-stream",
            "content-length": str(len(data)),
            "content-disposition": f"attachment; filename={quote(name, safe='')}",
            "content-security-policy": "default-src 'none'; frame-ancestors 'none'; sandbox",
        }
        step, size = _PIECE_CHARACTERS, len(data)
        pieces = ((data[at : at + step], at + step < size) for at in range(0, size or 1, step))
        return _PageResponse(pieces, size, self, headers)


class _PageResponse(Response):
    def __init__(
        self,
        pieces: Iterator[tuple[bytes, bool]],
        size_bytes: int,
        outbox: Outbox,
        headers: Mapping[str, str],
    ) -> None:
        super().__init__()
        self._pieces = pieces
        self._size_bytes = size_bytes
        self._outbox = outbox
        self._own_headers = headers

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = [(name.encode(), value.encode()) for name, value in self._own_headers.items()]
        self._outbox.unsent_bytes += self._size_bytes
        try:
            async with asyncio.timeout(SEND_TIMEOUT_S):
                await send({"type": "http.response.start", "status": 200, "headers": headers})
                for piece, more in self._pieces:
                    await send({"type": "http.response.body", "body": piece, "more_body": more})
                    await asyncio.sleep(0)
        except TimeoutError:
            pass  # the server closes a connection whose reply is unfinished
        finally:
            self._outbox.unsent_bytes -= self._size_bytes


def _pieces(
    messages: Iterable[dict[str, object]], more: dict[str, object]
) -> Iterator[tuple[bytes, bool]]:
    """Each with whether more follow."""
    piece = '{"messages": ['
    for number, message in enumerate(messages):
        piece += (", " if number else "") + json.dumps(message)
        if len(piece) >= _PIECE_CHARACTERS:
            yield piece.encode(), True
            piece = ""
    ending = "".join(f', "{name}": {json.dumps(value)}' for name, value in more.items())
    yield f"{piece}]{ending}}}".encode(), False


def record_fields(
    key: bytes | None, value: bytes | None, headers: Iterable[tuple[str | bytes, bytes | None]]
) -> dict[str, object]:
    """What RecordFields describes."""
    listed = [
        {"name": name if isinstance(name, str) else _text(name), "value": _text(data)}
        for name, data in headers
    ]
    return {"key": _text(key), "value": _text(value), "headers": listed}


def message_fields(message: Message) -> dict[str, object]:
    place, content = message
    return {
        "partition": place.partition,
        "offset": place.offset,
        "timestamp": place.timestamp,
        "key": _text(content.key),
        "value": _text(content.value, is_cut=len(content.value or b"") < content.value_bytes),
        "headers": [{"name": _text(name), "value": _text(data)} for name, data in content.headers],
        "value_bytes": content.value_bytes,
        "truncated": not content.is_whole,
    }


def _text(data: bytes | None, *, is_cut: bool = False) -> object:
    if data is None:
        return None
    try:
        # A cut may fall inside a character, which is then left out.
        return codecs.getincrementaldecoder("utf-8")().decode(data) if is_cut else data.decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(data).decode()}
