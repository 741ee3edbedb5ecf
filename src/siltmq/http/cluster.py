"""The routes that show a cluster, and move its shards. Any node answers them."""

import asyncio
import json
from dataclasses import replace
from http import HTTPStatus
from typing import TYPE_CHECKING, Annotated, Literal

from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import BaseModel, ConfigDict, Field, with_config

from siltmq.broker.clustered.status import ClusterStatus, NodeStatus, ShardStatus
from siltmq.broker.core import BrokerCore
from siltmq.http.refusals import Refusal

if TYPE_CHECKING:
    from siltmq.broker.clustered.operations import Operations

_MAX_BYTES_PER_S = 10**12
_REFUSALS = (
    "400: a bad or impossible request. 403: it came from a web page. 404: no such node."
    " 409: the broker is a single node. 415: a POST without Content-Type: application/json."
)

for described in (ClusterStatus, NodeStatus, ShardStatus):
    with_config(ConfigDict(use_attribute_docstrings=True))(described)


class _Body(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")


class Replication(_Body):
    factor: int = Field(description="The least number of replicas.")


class Throttle(_Body):
    bytes_per_s: int = Field(
        ge=1, le=_MAX_BYTES_PER_S, description="The most that each node sends to new replicas."
    )


class Moves(BaseModel):
    shards: int = Field(description="How many are to move. GET /api/v1/cluster shows the progress.")


def cluster_routes(core: BrokerCore) -> APIRouter:
    router = APIRouter(
        prefix="/api/v1/cluster",
        responses={
            "4XX": {"model": Refusal, "description": _REFUSALS},
            "5XX": {"model": Refusal, "description": "503: etcd doesn't answer. Try again."},
        },
    )

    @router.get("", response_model=ClusterStatus)
    async def cluster_status(
        shards: Annotated[
            Literal["all", "notable"],
            Query(description="Notable ones are offline, under-replicated or moving."),
        ] = "all",
    ) -> Response:
        """The nodes and the shards, with what lags and what is moving."""
        status = await _operations(core).status()
        if shards == "notable":
            status = replace(status, shards=list(filter(_is_notable, status.shards)))
        return Response(await asyncio.to_thread(_encode, status), media_type="application/json")

    @router.post("/rebalance")
    async def rebalance() -> Moves:
        """Spread replicas evenly over the racks and the nodes that are up."""
        return Moves(shards=await _operations(core).steward.rebalance())

    @router.post("/replicate")
    async def replicate(wanted: Replication) -> Moves:
        """Give every shard of messages at least so many replicas."""
        return Moves(shards=await _operations(core).steward.replicate(wanted.factor))

    @router.post("/nodes/{node}/drain")
    async def drain(node: int) -> Moves:
        """Move every replica off a node, and give it no new ones."""
        return Moves(shards=await _operations(core, node).steward.drain(node))

    @router.post("/nodes/{node}/undrain")
    async def undrain(node: int) -> Moves:
        """Let a node keep the replicas that it still has, and take new ones again."""
        return Moves(shards=await _operations(core, node).steward.drain(node, is_draining=False))

    @router.post("/throttle")
    async def throttle(wanted: Throttle) -> Throttle:
        """Limit the moves that are under way, and all later ones."""
        await _operations(core).steward.throttle(wanted.bytes_per_s)
        return wanted

    return router


def _operations(core: BrokerCore, node: int | None = None) -> "Operations":
    if core.member is None:
        detail = "this broker is a single node; start it with --etcd to make it a cluster's first"
        raise HTTPException(HTTPStatus.CONFLICT, detail)
    operations = core.member.operations
    if node is not None and node not in operations.node_ids:
        known = ", ".join(map(str, operations.node_ids))
        raise HTTPException(HTTPStatus.NOT_FOUND, f"there is no node {node}, only {known}")
    return operations


def _is_notable(shard: ShardStatus) -> bool:
    return shard.is_offline or shard.is_under_replicated or shard.is_moving


def _encode(status: ClusterStatus) -> str:
    """A shard at a time, since one call for thousands would keep the GIL from the loop."""
    head = json.dumps(replace(status, shards=[]), default=vars).removesuffix("]}")
    return f"{head}{', '.join([json.dumps(vars(shard)) for shard in status.shards])}]}}"
