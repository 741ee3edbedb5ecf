"""The routes that show a cluster, and move its shards. Any node answers them."""

from dataclasses import replace
from http import HTTPStatus
from typing import TYPE_CHECKING, Annotated, Literal

from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import BaseModel, ConfigDict, Field, with_config

from siltmq._broker.access.caller import Operation
from siltmq._broker.clustered.status import ClusterStatus, NodeStatus, ShardStatus
from siltmq._broker.core import BrokerCore
from siltmq._http.admission.rules import Calling, needs_on_broker
from siltmq._http.bodies import Body
from siltmq._http.listing import respond
from siltmq._http.refusals import Refusal

if TYPE_CHECKING:
    from siltmq._broker.clustered.operations import Operations

_MAX_BYTES_PER_S = 10**12
_REFUSALS = (
    "400: a bad or impossible request. 403: not allowed. 404: no such node."
    " 409: the broker is a single node. 415: a POST without Content-Type: application/json."
)

for described in (ClusterStatus, NodeStatus, ShardStatus):
    with_config(ConfigDict(use_attribute_docstrings=True))(described)


class Replication(Body):
    factor: int = Field(description="The least number of replicas.")


class Throttle(Body):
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
    @needs_on_broker(Operation.DESCRIBE)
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
        return await respond(status)

    @router.post("/rebalance")
    @needs_on_broker(Operation.ALTER)
    async def rebalance(caller: Calling) -> Moves:
        """Spread replicas evenly over the racks and the nodes that are up."""
        with caller.act("rebalance"):
            return Moves(shards=await _operations(core).rebalance())

    @router.post("/replicate")
    @needs_on_broker(Operation.ALTER)
    async def replicate(wanted: Replication, caller: Calling) -> Moves:
        """Give every shard of messages at least so many replicas."""
        with caller.act("replicate", str(wanted.factor)):
            return Moves(shards=await _operations(core).replicate(wanted.factor))

    @router.post("/nodes/{node}/drain")
    @needs_on_broker(Operation.ALTER)
    async def drain(node: int, caller: Calling) -> Moves:
        """Move every replica off a node, and give it no new ones."""
        with caller.act("drain node", str(node)):
            return Moves(shards=await _operations(core, node).drain(node))

    @router.post("/nodes/{node}/undrain")
    @needs_on_broker(Operation.ALTER)
    async def undrain(node: int, caller: Calling) -> Moves:
        """Let a node keep the replicas that it still has, and take new ones again."""
        with caller.act("undrain node", str(node)):
            return Moves(shards=await _operations(core, node).drain(node, is_draining=False))

    @router.post("/throttle")
    @needs_on_broker(Operation.ALTER)
    async def throttle(wanted: Throttle, caller: Calling) -> Throttle:
        """Limit the moves that are under way, and all later ones."""
        with caller.act("throttle moves", str(wanted.bytes_per_s)):
            await _operations(core).throttle(wanted.bytes_per_s)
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
