"""The routes that list groups and their members, and delete a group."""

from fastapi import APIRouter, Response

from siltmq._broker.access.caller import Operation, Resource
from siltmq._broker.core import BrokerCore
from siltmq._broker.inventory.paging import DEFAULT_LIMIT
from siltmq._broker.inventory.values import DeadLetterList, GroupList, GroupOrder, MemberList
from siltmq._http.admission.rules import Calling, needs, needs_login
from siltmq._http.bodies import RoomyRoute
from siltmq._http.fields import Deleted
from siltmq._http.group_ids import GroupId
from siltmq._http.listing import After, Limit, Search, respond
from siltmq._http.refusals import REFUSALS


def group_list_routes(core: BrokerCore) -> APIRouter:
    router = APIRouter(prefix="/api/v1", route_class=RoomyRoute, responses=REFUSALS)

    @router.get("/groups", response_model=GroupList)
    @needs_login
    async def list_groups(
        caller: Calling,
        search: Search = "",
        order: GroupOrder = "name",
        after: After = None,
        limit: Limit = DEFAULT_LIMIT,
    ) -> Response:
        """The groups that the caller may describe, with their lag."""
        return await respond(
            await core.inventory.groups(
                caller, search=search, order=order, after=after, limit=limit
            )
        )

    @router.get("/topics/{topic}/groups", response_model=GroupList)
    @needs(Operation.DESCRIBE, Resource.TOPIC)
    async def list_groups_of_topic(
        topic: str,
        caller: Calling,
        search: Search = "",
        order: GroupOrder = "name",
        after: After = None,
        limit: Limit = DEFAULT_LIMIT,
    ) -> Response:
        """The groups that have an offset in a topic, with their lag there."""
        return await respond(
            await core.inventory.groups(
                caller, topic=topic, search=search, order=order, after=after, limit=limit
            )
        )

    @router.get("/groups/{group}/members", response_model=MemberList)
    @needs(Operation.DESCRIBE, Resource.GROUP)
    async def list_members(
        group: GroupId, caller: Calling, after: After = None, limit: Limit = DEFAULT_LIMIT
    ) -> Response:
        """A group's members, with their partitions."""
        return await respond(await core.inventory.members(caller, group, after=after, limit=limit))

    @router.delete("/groups/{group}")
    @needs(Operation.DELETE, Resource.GROUP)
    async def delete_group(group: GroupId, caller: Calling) -> Deleted:
        """Delete a group with its offsets. 409 while it has members."""
        await core.inventory.delete_group(caller, group)
        return Deleted(deleted=group)

    @router.get("/dead-letters", response_model=DeadLetterList)
    @needs_login
    async def list_groups_with_dead_letters(
        caller: Calling, limit: Limit = DEFAULT_LIMIT
    ) -> Response:
        """The groups with the most dead letters."""
        return await respond(await core.inventory.dead_letters(caller, limit=limit))

    return router
