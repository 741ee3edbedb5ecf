"""The routes that stream a backup, and say what became of it."""

import asyncio
from contextlib import aclosing
from http import HTTPStatus

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field
from starlette.types import Message, Receive, Scope, Send

from siltmq._broker.access.caller import Caller
from siltmq._broker.backup.archive import Archive
from siltmq._broker.backup.service import ACTION, DEFAULT_BYTES_PER_S, BackupProgress, Backups
from siltmq._broker.core import BrokerCore
from siltmq._errors import ErrorCode, RefusedError
from siltmq._http.admission.rules import Calling, needs_admin
from siltmq._http.admission.visits import VISIT_KEY
from siltmq._http.bodies import Body
from siltmq._http.polls import until_gone
from siltmq._http.refusals import REFUSALS, refuse

STALL_S = 60.0
_MEDIA_TYPE = "application/x-tar"


class Wanted(Body):
    bytes_per_s: int = Field(
        DEFAULT_BYTES_PER_S, ge=1000, le=10**12, description="The most that the broker sends."
    )


class Latest(BaseModel):
    latest: BackupProgress | None


def backup_routes(core: BrokerCore, closing: asyncio.Event) -> APIRouter:
    router = APIRouter(prefix="/api/v1/backup", responses=REFUSALS)

    @router.post("", response_class=Response, responses={200: {"content": {_MEDIA_TYPE: {}}}})
    @needs_admin(ACTION)
    async def take_backup(wanted: Wanted, caller: Calling) -> Response:
        """A consistent copy of the broker or cluster. If it fails, the reply is cut short."""
        return _Download(core.backups, caller, wanted.bytes_per_s, closing)

    @router.get("")
    @needs_admin(ACTION)
    async def latest_backup(caller: Calling) -> Latest:
        """How far the last backup from this node has got, or why it failed."""
        return Latest(latest=core.backups.latest(caller))

    return router


class _Download(Response):
    """It takes the backup only as it is sent, so that none is ever left without a reader."""

    def __init__(
        self, backups: Backups, caller: Caller, bytes_per_s: int, closing: asyncio.Event
    ) -> None:
        super().__init__()
        self._backups = backups
        self._caller = caller
        self._bytes_per_s = bytes_per_s
        self._closing = closing

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        archive, leaving = None, asyncio.create_task(until_gone(receive))
        try:
            async with self._backups.take(self._caller, self._bytes_per_s) as archive:
                await self._send_all(archive, send, leaving)
            await send({"type": "http.response.body"})
        except RefusedError as refusal:
            if archive is None:  # only an administrator gets so far as to hear of a file
                await refuse(refusal, detail=str(refusal))(scope, receive, send)
            else:
                scope["state"][VISIT_KEY].close()
                await leaving  # or the server would log a reply that was left unfinished
        finally:
            leaving.cancel()

    async def _send_all(self, archive: Archive, send: Send, leaving: asyncio.Task[None]) -> None:
        async def deliver(message: Message) -> None:
            self._caller.require_admin(ACTION)
            if self._closing.is_set():
                raise RefusedError(ErrorCode.REQUEST_TIMED_OUT, "the broker is stopping")
            if leaving.done():
                raise RefusedError(ErrorCode.REQUEST_TIMED_OUT, "its client has left")
            try:
                async with asyncio.timeout(STALL_S):
                    await send(message)
            except TimeoutError:
                why = f"its client took nothing for {STALL_S:g} s"
                raise RefusedError(ErrorCode.REQUEST_TIMED_OUT, why) from None

        headers = {
            "content-type": _MEDIA_TYPE,
            "content-length": str(archive.size_bytes),
            "cache-control": "no-store",
            "siltmq-backup-id": archive.description.id,
        }
        encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
        await deliver({"type": "http.response.start", "status": HTTPStatus.OK, "headers": encoded})
        async with aclosing(archive.chunks()) as chunks:
            async for chunk in chunks:
                await deliver({"type": "http.response.body", "body": chunk, "more_body": True})
