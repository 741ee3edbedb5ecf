"""The storage map: every node's disks, one node's shards, and one shard's files."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Path, Request, Response

from siltmq._broker.access.caller import Caller, Operation
from siltmq._broker.core import BrokerCore
from siltmq._broker.inventory.values import FileRow, ShardRow
from siltmq._errors import RefusedError
from siltmq._http.admission.rules import Calling, needs_on_broker
from siltmq._http.dashboard.frame import page_router, render
from siltmq._http.dashboard.storage_map import lay_out, parts_of
from siltmq._http.fields import MAX_INT32

_SHARDS_PER_PAGE = 24
_FILES_PER_PAGE = 200
_DRAWN_FILES = 600

_Id = Annotated[int, Path(ge=0, le=MAX_INT32)]


def storage_pages(core: BrokerCore) -> APIRouter:
    router = page_router()

    @router.get("/storage")
    @needs_on_broker(Operation.DESCRIBE)
    async def storage_page(
        request: Request, caller: Calling, node: int | None = None, after: str | None = None
    ) -> Response:
        node = core.node_id if node is None else node
        found = await core.inventory.storage(caller, node=node, after=after, limit=_SHARDS_PER_PAGE)
        shown, parts, plots = next(iter(found.nodes), None), {}, []
        if shown:
            parts = parts_of(shown.bytes_by_kind, shown.bytes_by_tier)
            files = await _some_files(core, caller, node, shown.shards)
            plots = await asyncio.to_thread(lay_out, shown.shards, files, sum(parts.values()))
        return await render(
            request,
            "storage.html",
            forecasts=await core.history.forecasts(caller),
            node_ids=sorted(each.id for each in (*core.nodes.alive(), *core.nodes.down())),
            node=node,
            shown=shown,
            parts=parts,
            plots=plots,
            parts_of=parts_of,
        )

    @router.get("/storage/nodes/{node}/shards/{shard}")
    @needs_on_broker(Operation.DESCRIBE)
    async def shard_page(
        node: _Id, shard: _Id, request: Request, caller: Calling, after: str | None = None
    ) -> Response:
        found = await core.inventory.shard_files(
            caller, node, shard, after=after, limit=_FILES_PER_PAGE
        )
        row = found.shard
        return await render(
            request,
            "shard.html",
            node=node,
            found=found,
            parts=parts_of(row.bytes_by_kind, row.bytes_by_tier),
            plots=await asyncio.to_thread(lay_out, [row], {row.id: found.files}, row.size_bytes),
        )

    return router


async def _some_files(
    core: BrokerCore, caller: Caller, node: int, shards: Sequence[ShardRow]
) -> dict[int, Sequence[FileRow]]:
    """As many of each shard as its share of the picture has room for."""
    files: dict[int, Sequence[FileRow]] = {}
    total_bytes = sum(shard.size_bytes for shard in shards) or 1

    async def ask(shard: ShardRow) -> None:
        if limit := _DRAWN_FILES * shard.size_bytes // total_bytes:
            with suppress(RefusedError):  # it has just moved or gone
                found = await core.inventory.shard_files(caller, node, shard.id, limit=limit)
                files[shard.id] = found.files

    await asyncio.gather(*map(ask, shards))
    return files
