"""The routes of the storage map."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Response

from siltmq._broker.access.caller import Operation
from siltmq._broker.core import BrokerCore
from siltmq._broker.inventory.paging import DEFAULT_LIMIT
from siltmq._broker.inventory.values import FileList, StorageMap
from siltmq._http.admission.rules import Calling, needs_on_broker
from siltmq._http.fields import MAX_INT32
from siltmq._http.listing import After, Limit, respond
from siltmq._http.refusals import REFUSALS

Id = Annotated[int, Path(ge=0, le=MAX_INT32)]


def storage_routes(core: BrokerCore) -> APIRouter:
    router = APIRouter(prefix="/api/v1/storage", responses=REFUSALS)

    @router.get("", response_model=StorageMap)
    @needs_on_broker(Operation.DESCRIBE)
    async def show_storage(
        caller: Calling,
        node: Annotated[int | None, Query(ge=0, le=MAX_INT32)] = None,
        after: After = None,
        limit: Limit = DEFAULT_LIMIT,
    ) -> Response:
        """Each node's disks and tiers, and a page of its shards, the largest first."""
        return await respond(
            await core.inventory.storage(caller, node=node, after=after, limit=limit)
        )

    @router.get("/nodes/{node}/shards/{shard}", response_model=FileList)
    @needs_on_broker(Operation.DESCRIBE)
    async def list_files(
        node: Id, shard: Id, caller: Calling, after: After = None, limit: Limit = DEFAULT_LIMIT
    ) -> Response:
        """The files that hold the messages of one replica of a shard."""
        return await respond(
            await core.inventory.shard_files(caller, node, shard, after=after, limit=limit)
        )

    return router
