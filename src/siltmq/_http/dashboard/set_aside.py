"""The pages of messages that wait: timers, half messages and dead letters."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response

from siltmq._broker.access.caller import Operation, Resource
from siltmq._broker.core import BrokerCore
from siltmq._broker.holding import STATE_NAMES, Kind
from siltmq._http.admission.rates import check_fetch_rate
from siltmq._http.admission.rules import Calling, needs, needs_login
from siltmq._http.dashboard.frame import page_router, render
from siltmq._http.dashboard.groups import group_head
from siltmq._http.dashboard.topics import PAGE_ROWS, TopicHead
from siltmq._http.group_ids import GroupId
from siltmq._http.routes.holding import AFTER_PATTERN, Paging
from siltmq._http.routes.work import open_letters, size_bytes_of

_TOP_ROWS = 100
_KINDS = {STATE_NAMES[kind]: kind for kind in (Kind.DELAYED, Kind.HALF, Kind.PARKED)}


def set_aside_pages(core: BrokerCore) -> APIRouter:
    router = page_router()

    @router.get("/held")
    @needs_login
    async def held_page(request: Request, caller: Calling) -> Response:
        listing = await core.inventory.held(caller, limit=_TOP_ROWS)
        return await render(request, "held.html", listing=listing, limit=_TOP_ROWS)

    @router.get("/topics/{topic}/held")
    @needs(Operation.READ, Resource.TOPIC)
    async def topic_held_page(
        topic: str,
        request: Request,
        caller: Calling,
        state: Literal["delayed", "prepared", "parked"] = "delayed",
        key: str = "",
        after: Annotated[str | None, Query(pattern=AFTER_PATTERN)] = None,
    ) -> Response:
        found = core.topics.require(caller.qualify(topic))
        paging = Paging.model_validate({"key": key or None, "after": after, "limit": PAGE_ROWS})
        check_fetch_rate(core, caller)
        listing, counts = await core.holding.select(found.name, paging.selection(_KINDS[state]))
        rows = listing.messages
        core.limits.note_fetched(caller, sum(each.size_bytes for each in rows), len(rows))
        return await render(
            request,
            "topic_held.html",
            topic=TopicHead.of(caller, found),
            state=state,
            totals={name: counts[kind] for name, kind in _KINDS.items()},
            rows=rows,
            next=".".join(map(str, rows[-1].rank)) if listing.has_more and rows else None,
        )

    @router.get("/dead-letters")
    @needs_login
    async def dead_letters_page(request: Request, caller: Calling) -> Response:
        listing = await core.inventory.dead_letters(caller, limit=_TOP_ROWS)
        return await render(request, "dead_letters.html", listing=listing, limit=_TOP_ROWS)

    @router.get("/groups/{group}/dead-letters")
    @needs(Operation.DESCRIBE, Resource.GROUP)
    async def group_letters_page(
        group: GroupId, request: Request, caller: Calling, after: str | None = None
    ) -> Response:
        await open_letters(core, caller, group_id := caller.qualify(group))
        check_fetch_rate(core, caller)
        rows = await core.work.dead_letters(group_id, PAGE_ROWS, after)
        core.limits.note_fetched(caller, size_bytes_of(rows), len(rows))
        # Large letters end a page early, so its length doesn't tell whether more follow.
        has_more = rows and await core.work.dead_letters(group_id, 1, rows[-1].id)
        return await render(
            request,
            "group_letters.html",
            **group_head(core, caller, group, await core.bookmarks.kind_of(group_id)),
            rows=rows,
            next=rows[-1].id if has_more else None,
        )

    return router
