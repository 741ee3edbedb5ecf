"""Nodes, and the replicas of each shard."""

from fastapi import APIRouter, Request, Response

from siltmq._broker.access.caller import Caller, Operation
from siltmq._broker.clustered.status import ShardStatus
from siltmq._broker.core import BrokerCore
from siltmq._http.admission.rules import Calling, needs_on_broker
from siltmq._http.dashboard.frame import page_router, render
from siltmq._http.dashboard.paging import Skipped, slice_of

_SHARDS_PER_PAGE = 50


def node_pages(core: BrokerCore) -> APIRouter:
    router = page_router()

    @router.get("/nodes")
    @needs_on_broker(Operation.DESCRIBE)
    async def nodes_page(
        request: Request, caller: Calling, search: str = "", after: Skipped = 0
    ) -> Response:
        if core.member is None:
            return await _single_node_page(core, request, caller, after)
        status = await core.member.operations.status()
        wanted = search.strip().casefold()
        shards = [shard for shard in status.shards if wanted in shard.name.casefold()]
        return await render(
            request,
            "nodes.html",
            cluster=status,
            shards=slice_of(sorted(shards, key=_worst_first), after, _SHARDS_PER_PAGE),
            may_alter=caller.may_on_broker(Operation.ALTER),
        )

    return router


async def _single_node_page(
    core: BrokerCore, request: Request, caller: Caller, after: int
) -> Response:
    found = await core.inventory.storage(caller, after=str(after), limit=_SHARDS_PER_PAGE)
    return await render(
        request,
        "single_node.html",
        cluster_id=core.cluster_id,
        node=found.nodes[0],
        rack=core.settings.broker_rack,
        problems=core.problems(),
    )


def _worst_first(shard: ShardStatus) -> tuple[bool, bool, bool]:
    return not shard.is_offline, not shard.is_under_replicated, not shard.is_moving
