"""One message with its headers and its trace, its bytes as a download, and traces by key."""

from http import HTTPStatus
from typing import Literal

from fastapi import APIRouter, Request, Response

from siltmq._broker.access.caller import Caller, Operation, Resource
from siltmq._broker.core import BrokerCore
from siltmq._broker.holding import STATE_NAMES, Held
from siltmq._broker.messages.lookup import Content
from siltmq._broker.topics.topic import Topic
from siltmq._broker.tracing.traces import DEFAULT_LIMIT, Trace
from siltmq._errors import ErrorCode, RefusedError, reason_for_client
from siltmq._http.admission.rates import check_fetch_rate
from siltmq._http.admission.rules import Calling, needs
from siltmq._http.dashboard.contents import Form
from siltmq._http.dashboard.frame import page_router, render
from siltmq._http.dashboard.topics import TopicHead
from siltmq._http.dashboard.typed import KeyForm, mistake_in, typed_key
from siltmq._http.pages import Outbox
from siltmq._http.routes.holding import read_id
from siltmq._http.routes.traces import trace_for

_EVENT_BYTES = 128
"""About what one costs in the JSON route's reply, for the caller's rate."""


def message_pages(core: BrokerCore, outbox: Outbox) -> APIRouter:
    router = page_router()

    @router.get("/topics/{topic}/messages/{message_id}")
    @needs(Operation.READ, Resource.TOPIC)
    async def message_page(
        topic: str, message_id: str, request: Request, caller: Calling, form: Form | None = None
    ) -> Response:
        found = core.topics.require(caller.qualify(topic))
        head, (partition, offset) = TopicHead.of(caller, found), read_id(message_id)
        trace, trace_trouble = None, ""
        check_fetch_rate(core, caller)
        try:
            if head.may_trace:
                trace = await trace_for(core, caller, topic, None, message_id, 1)
        except RefusedError as refusal:
            trace_trouble = caller.strip_text(reason_for_client(refusal))
        reading = await core.inventory.read(caller, topic, partition, offset=offset, limit=1)
        content = next((each for place, each in reading.messages if place.offset == offset), None)
        held = None if content else await _held_at(core, caller, found, partition, offset)
        if trace:
            _charge(core, caller, trace)
        return await render(
            request,
            "message.html",
            HTTPStatus.OK
            if content or held or (trace and trace.journeys)
            else HTTPStatus.NOT_FOUND,
            topic=head,
            partition=partition,
            offset=offset,
            content=_content_of(held) if held else content,
            held=held,
            states=STATE_NAMES,
            reading=reading,
            form=form,
            trace=trace,
            trace_trouble=trace_trouble,
        )

    @router.get("/topics/{topic}/messages/{message_id}/download")
    @needs(Operation.READ, Resource.TOPIC)
    async def download(
        topic: str, message_id: str, caller: Calling, part: Literal["value", "key"] = "value"
    ) -> Response:
        partition, offset = read_id(message_id)
        whole = await core.inventory.follow(
            caller, topic, positions={partition: offset}, partitions=[partition], limit=1
        )
        if not whole.is_complete:
            raise RefusedError(
                ErrorCode.LEADER_NOT_AVAILABLE, "its partition has no leader for now"
            )
        found = core.topics.require(caller.qualify(topic))
        content = next((each for place, each in whole.messages if place.offset == offset), None)
        message = content or await _held_at(core, caller, found, partition, offset)
        if message is None or (data := getattr(message, part)) is None:
            why = f"there is no message {partition}-{offset} with a {part}"
            raise RefusedError(ErrorCode.RESOURCE_NOT_FOUND, why)
        return outbox.send_file(data, f"{topic}-{partition}-{offset}-{part}.bin")

    @router.get("/topics/{topic}/traces")
    @needs(Operation.READ, Resource.TOPIC)
    async def traces_page(
        topic: str, request: Request, caller: Calling, key: str = "", key_as: KeyForm = "text"
    ) -> Response:
        found, trace, mistake = core.topics.require(caller.qualify(topic)), None, ""
        try:
            if (wanted := typed_key(key, key_as)) is not None:
                trace = await trace_for(core, caller, topic, wanted, None, DEFAULT_LIMIT)
                _charge(core, caller, trace)
        except RefusedError as refusal:
            mistake = caller.strip_text(mistake_in(refusal))
        return await render(
            request,
            "traces.html",
            HTTPStatus.BAD_REQUEST if mistake else HTTPStatus.OK,
            topic=TopicHead.of(caller, found),
            trace=trace,
            mistake=mistake,
        )

    return router


async def _held_at(
    core: BrokerCore, caller: Caller, topic: Topic, partition: int, offset: int
) -> Held | None:
    """A view shows nothing of what its source holds back."""
    is_view = topic.source.name != topic.name
    held = None if is_view else await core.holding.find(topic, partition, offset)
    if held:
        core.limits.note_fetched(caller, held.size_bytes, 1)
    return held


def _content_of(held: Held) -> Content:
    size_bytes = len(held.value or b"")
    return Content(held.sent_ms, held.key, held.value, list(held.headers), size_bytes, True)


def _charge(core: BrokerCore, caller: Caller, trace: Trace) -> None:
    events = sum(len(journey.happenings) for journey in trace.journeys)
    core.limits.note_fetched(caller, events * _EVENT_BYTES, 0)
