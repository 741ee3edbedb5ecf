"""The message browser: a topic's newest messages by key and time, or a partition in order."""

from http import HTTPStatus
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from siltmq._broker.access.caller import Caller, Operation, Resource
from siltmq._broker.core import BrokerCore
from siltmq._broker.messages import lookup
from siltmq._errors import RefusedError
from siltmq._http.admission.rates import check_fetch_rate
from siltmq._http.admission.rules import Calling, needs, needs_login
from siltmq._http.dashboard.frame import page_router, render
from siltmq._http.dashboard.topics import PAGE_ROWS, TopicHead
from siltmq._http.dashboard.typed import (
    KeyForm,
    mistake_in,
    typed_key,
    typed_moment,
    typed_number,
)
from siltmq._http.queries import read_place, spell_place


class Search(BaseModel):
    """The fields of both forms, as typed. An offset implies the second."""

    by: Literal["key", "offset"] = "key"
    partition: str = ""
    key: str = ""
    key_as: KeyForm = "text"
    since: str = Field("", alias="from")
    to: str = ""
    before: str = ""
    offset: str = ""
    matching: str = Field("", alias="filter")


def browser_pages(core: BrokerCore) -> APIRouter:
    router = page_router()

    @router.get("/messages")
    @needs_login
    async def choose_topic_page(
        request: Request, caller: Calling, search: str = "", after: str | None = None
    ) -> Response:
        listing = await core.inventory.topics(
            caller, search=search.strip(), after=after, limit=PAGE_ROWS
        )
        rows = [
            row for row in listing.topics if caller.may(Operation.READ, Resource.TOPIC, row.name)
        ]
        return await render(request, "browse.html", listing=listing, rows=rows, search=search)

    @router.get("/topics/{topic}/messages")
    @needs(Operation.READ, Resource.TOPIC)
    async def messages_page(
        topic: str, search: Annotated[Search, Query()], request: Request, caller: Calling
    ) -> Response:
        head = TopicHead.of(caller, core.topics.require(caller.qualify(topic)))
        is_in_order, found, mistake = search.by == "offset" or bool(search.offset), None, ""
        try:
            found = await (_read if is_in_order else _look_up)(core, caller, topic, search)
        except RefusedError as refusal:
            mistake = caller.strip_text(mistake_in(refusal))
        return await render(
            request,
            "messages.html",
            HTTPStatus.BAD_REQUEST if mistake else HTTPStatus.OK,
            topic=head,
            is_in_order=is_in_order,
            found=found,
            mistake=mistake,
        )

    return router


async def _look_up(
    core: BrokerCore, caller: Caller, topic: str, search: Search
) -> dict[str, object]:
    from_ms = typed_moment("From", search.since)
    to_ms = typed_moment("To", search.to, is_end=True)
    query = lookup.Query(
        key=typed_key(search.key, search.key_as),
        from_ms=lookup.EARLIEST if from_ms is None else from_ms,
        to_ms=lookup.LATEST if to_ms is None else to_ms,
        partition=typed_number("Partition", search.partition),
        before=read_place(ascii(search.before)[1:-1]) if search.before else None,
        limit=PAGE_ROWS,
    )
    check_fetch_rate(core, caller)
    page = await core.lookup.find(caller.qualify(topic), query)
    core.limits.note_fetched(caller, page.size_bytes, len(page.messages))
    has_more = page.has_more and page.messages
    return {
        "messages": page.messages,
        "next": spell_place(page.messages[-1].place) if has_more else None,
        "is_exhaustive": page.exhaustive,
    }


async def _read(core: BrokerCore, caller: Caller, topic: str, search: Search) -> dict[str, object]:
    offset = typed_number("Offset", search.offset)
    partition = typed_number("Partition", search.partition) or 0
    reading = await core.inventory.read(
        caller,
        topic,
        partition,
        offset=offset,
        time_ms=typed_moment("Time", search.since),
        limit=PAGE_ROWS,
        matching=search.matching.strip() or None,
    )
    first = reading.messages[0].place.offset if reading.messages else reading.next_offset
    if offset is not None and offset >= 0:
        first = min(first, offset)  # or a gap of a page or more could never be crossed backwards
    start, end = reading.start_offset, reading.end_offset
    return {
        "messages": reading.messages,
        "partition": partition,
        "start": start,
        "end": end,
        "previous": max(start, first - PAGE_ROWS) if first > start else None,
        "next": reading.next_offset if reading.next_offset < end else None,
        "last": max(start, end - PAGE_ROWS),
    }
