"""The pages that list groups, show one, and preview a reset of its offsets."""

from http import HTTPStatus
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import ValidationError

from siltmq._broker.access.caller import Caller, Operation, Resource
from siltmq._broker.core import BrokerCore
from siltmq._broker.groups.offsets.bookmarks import MAX_PARTITIONS, SHARE, Standing, missing_group
from siltmq._broker.inventory.values import GroupOrder
from siltmq._errors import RefusedError
from siltmq._http.admission.rules import Calling, needs, needs_login
from siltmq._http.dashboard.frame import page_router, render
from siltmq._http.dashboard.topics import PAGE_ROWS
from siltmq._http.dashboard.typed import TypingError, mistake_in, typed_moment, typed_number
from siltmq._http.fields import MAX_INT32
from siltmq._http.group_ids import GroupId
from siltmq._http.routes.groups import Resetting, scope_of

_PARTITION_ROWS = 64
_PREVIEW_ROWS = 200
_DIGITS_OF_A_TIME = 10
"""In seconds since 1970. Any fewer would mean the start."""

RowCount = Annotated[int, Query(ge=0, le=MAX_INT32)]
Destination = Literal["start", "end", "time", "offset"]


def group_pages(core: BrokerCore) -> APIRouter:
    router = page_router()

    @router.get("/groups")
    @needs_login
    async def groups_page(
        request: Request,
        caller: Calling,
        search: str = "",
        order: GroupOrder = "lag",
        after: str | None = None,
        topic: str = "",
    ) -> Response:
        listing = await core.inventory.groups(
            caller, search=search, order=order, after=after, limit=PAGE_ROWS, topic=topic or None
        )
        return await render(
            request, "groups.html", listing=listing, order=order, search=search, topic=topic
        )

    @router.get("/groups/{group}")
    @needs(Operation.DESCRIBE, Resource.GROUP)
    async def group_page(
        group: GroupId,
        request: Request,
        caller: Calling,
        topic: str = "",
        order: Literal["partition", "lag"] = "partition",
        after: RowCount = 0,
        first: RowCount = 0,
        members_after: str | None = None,
    ) -> Response:
        span = _span_of(core, caller, topic, first) if topic else None
        scope = scope_of(caller, Operation.DESCRIBE, topic or None, list(span) if span else None)
        try:
            standing, is_too_wide = await core.bookmarks.of(caller.qualify(group), scope), False
        except RefusedError as refusal:
            mistake_in(refusal)
            standing, is_too_wide = await core.bookmarks.kind_of(caller.qualify(group)), True
        if not standing.type:
            raise missing_group(caller.qualify(group))
        rows = standing.bookmarks
        if order == "lag":
            rows = sorted(rows, key=lambda each: -(each.lag or 0))
        end = after + _PARTITION_ROWS
        return await render(
            request,
            "group.html",
            **group_head(core, caller, group, standing),
            standing=standing,
            rows=[each._replace(topic=caller.strip(each.topic)) for each in rows[after:end]],
            next=end if end < len(rows) else None,
            order=order,
            topic=topic,
            span=span,
            next_span=span.stop if span and len(span) == MAX_PARTITIONS else None,
            is_too_wide=is_too_wide,
            members=await core.inventory.members(
                caller, group, after=members_after, limit=PAGE_ROWS
            ),
        )

    @router.get("/groups/{group}/reset")
    @needs(Operation.READ, Resource.GROUP)
    async def reset_page(
        group: GroupId,
        request: Request,
        caller: Calling,
        topic: str = "",
        partitions: str = "",
        to: Destination | None = None,
        at: str = "",
    ) -> Response:
        """It only previews. Its button sends the same wish to the JSON route."""
        if not (standing := await core.bookmarks.kind_of(caller.qualify(group))).type:
            raise missing_group(caller.qualify(group))
        preview, mistake = None, ""
        try:
            if to:
                wanted = _resetting(topic.strip(), partitions, to, at)
                preview = await _preview(core, caller, group, wanted)
        except RefusedError as refusal:
            mistake = caller.strip_text(mistake_in(refusal))
        return await render(
            request,
            "reset.html",
            HTTPStatus.BAD_REQUEST if mistake else HTTPStatus.OK,
            **group_head(core, caller, group, standing),
            standing=standing,
            preview=preview,
            mistake=mistake,
        )

    return router


def group_head(
    core: BrokerCore, caller: Caller, group: str, standing: Standing
) -> dict[str, object]:
    """What all of a group's pages show at their top."""
    letters = caller.strip(core.work.dead_letter_topic(caller.qualify(group)))
    may_read_letters = caller.may(Operation.READ, Resource.TOPIC, letters)
    return {
        "group": group,
        "kind": standing.type,
        "may_move": caller.may(Operation.READ, Resource.GROUP, group),
        "letters_topic": letters if standing.type == SHARE and may_read_letters else None,
    }


def _span_of(core: BrokerCore, caller: Caller, topic: str, first: int) -> range | None:
    """The partitions to ask about, of a topic that has too many for one request."""
    caller.require(Operation.DESCRIBE, Resource.TOPIC, topic)
    count = core.topics.require(caller.qualify(topic)).partition_count
    if count <= MAX_PARTITIONS:
        return None
    return range(min(first, count - 1), min(first + MAX_PARTITIONS, count))


def _resetting(topic: str, partitions: str, to: Destination, at: str) -> Resetting:
    indexes = [typed_number("Partitions", each) for each in partitions.replace(",", " ").split()]
    target: dict[str, object] = {"to": to}
    if to == "time" and at.strip().isdigit() and len(at.strip()) < _DIGITS_OF_A_TIME:
        raise TypingError("Time", f"{at.strip()} looks like an offset; choose that under Move to")
    if to in ("time", "offset"):
        number = typed_moment("Time", at) if to == "time" else typed_number("Offset", at)
        if number is None:
            raise TypingError(to.capitalize(), "say which")
        target = {f"to_{to}": number}
    elif at.strip():
        raise TypingError("Time or offset", f"leave it empty to move to the {to}")
    try:
        return Resetting.model_validate(
            {"topic": topic or None, "partitions": indexes or None, **target}
        )
    except ValidationError as error:
        flaw = error.errors()[0]
        raise TypingError(str(flaw["loc"][0]), flaw["msg"]) from None


async def _preview(
    core: BrokerCore, caller: Caller, group: str, wanted: Resetting
) -> dict[str, object]:
    scope = scope_of(caller, Operation.READ, wanted.topic, wanted.partitions)
    done = await core.resetter.reset(caller.qualify(group), scope, wanted.target(), is_dry_run=True)
    steps = [
        each.new_offset - each.old_offset for each in done.moves if each.old_offset is not None
    ]
    moves = done.moves[:_PREVIEW_ROWS]
    return {
        "moves": [each._replace(topic=caller.strip(each.topic)) for each in moves],
        "count": len(done.moves),
        "replayed": -sum(step for step in steps if step < 0),
        "skipped": sum(step for step in steps if step > 0),
        "time_ms": wanted.to_time,
        # "2 hours ago" has become a fixed time, so the reset goes where the preview went.
        "body": wanted.model_dump(exclude_defaults=True),
    }
