"""The journeys of a topic's messages, by key or by id."""

import asyncio

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from siltmq._broker.access.caller import Caller, Operation, Resource
from siltmq._broker.core import BrokerCore
from siltmq._broker.tracing import Step
from siltmq._broker.tracing.journeys import Happening, Journey
from siltmq._broker.tracing.showing import shown_to
from siltmq._broker.tracing.traces import DEFAULT_LIMIT, MAX_LIMIT, Trace
from siltmq._http.admission.rates import check_fetch_rate
from siltmq._http.admission.rules import Calling, needs
from siltmq._http.listing import respond
from siltmq._http.pages import Binary, record_fields
from siltmq._http.queries import describe_parameters, read_integer, read_parameters
from siltmq._http.refusals import REFUSALS

_PARAMETERS = {
    "key": (
        "string",
        "A record key, `silt-id` or word of `silt-keys`. Percent-encode any bytes.",
    ),
    "id": ("string", "A message's id, such as `0-17`. With a key, either may match."),
    "limit": ("integer", f"At most this many: {DEFAULT_LIMIT} unless given, up to {MAX_LIMIT}."),
}


# These models only describe the reply.
class MessageAddress(BaseModel):
    topic: str
    id: str


class TraceEvent(BaseModel):
    """What doesn't apply is left out."""

    time: int = Field(description="In ms since 1970, by the clock of `node`.")
    node: int
    event: Step
    at: MessageAddress | None = Field(None, description="Where the message was.")
    to: MessageAddress | None = Field(None, description="Where it went on.")
    group: str | None = None
    client: str | None = None
    host: str | None = None
    view: str | None = None
    attempt: int | None = None
    until: int | None = Field(None, description="When it is due, or when its lease ends.")
    reason: str | None = None


class TracedMessage(MessageAddress):
    """Its topic and id are those that its producer was told."""

    key: str | Binary | None
    events: list[TraceEvent]
    notes: list[str] = Field(description="What may be missing, or may mislead.")


class TracedMessages(BaseModel):
    messages: list[TracedMessage]
    more: bool = Field(description="Older messages have this key too.")
    notes: list[str]


def trace_routes(core: BrokerCore) -> APIRouter:
    router = APIRouter(responses=REFUSALS)

    @router.get(
        "/api/v1/topics/{topic}/traces",
        response_model=TracedMessages,
        openapi_extra={"parameters": describe_parameters(_PARAMETERS)},
    )
    @needs(Operation.READ, Resource.TOPIC)
    async def trace_messages(topic: str, request: Request, caller: Calling) -> Response:
        """What has happened to the messages with a key or an id, newest message first."""
        given = read_parameters(request.scope["query_string"], _PARAMETERS)
        key = given["key"].encode("latin-1") if "key" in given else None
        limit = read_integer("limit", given["limit"]) if given.get("limit") else DEFAULT_LIMIT
        trace = await trace_for(core, caller, topic, key, given.get("id"), limit)
        messages = map(_message, trace.journeys)
        found = {"messages": messages, "more": trace.has_more, "notes": trace.notes}
        response = await respond(found, rows_per_turn=1)
        core.limits.note_fetched(caller, len(response.body), 0)
        return response

    return router


async def trace_for(
    core: BrokerCore,
    caller: Caller,
    topic: str,
    key: bytes | None,
    message_id: str | None,
    limit: int,
) -> Trace:
    """Cut down to what the caller may know."""
    found = core.topics.require(caller.qualify(topic))
    # An id leads to any message of a view's source.
    caller.require(Operation.READ, Resource.TOPIC, caller.strip(found.source.name))
    check_fetch_rate(core, caller)
    trace, journeys = await core.traces.find(found.name, key, message_id, limit), []
    for journey in trace.journeys:
        journeys.append(shown_to(caller, journey, topic))
        await asyncio.sleep(0)
    return trace._replace(journeys=journeys)


def _message(journey: Journey) -> dict[str, object]:
    return {
        **journey.start._asdict(),
        "key": record_fields(journey.key, None, ())["key"],
        "events": list(map(_event, journey.happenings)),
        "notes": journey.notes,
    }


def _event(happening: Happening) -> dict[str, object]:
    time_ms, node, at, detail, to = happening
    optional = {
        "at": at and at._asdict(),
        "to": to and to._asdict(),
        "group": detail.group,
        "client": detail.client,
        "host": detail.host,
        "view": detail.view,
        "attempt": detail.attempt,
        "until": detail.until_ms,
        "reason": detail.reason,
    }
    given = {name: value for name, value in optional.items() if value}
    return {"time": time_ms, "node": node, "event": detail.step, **given}
