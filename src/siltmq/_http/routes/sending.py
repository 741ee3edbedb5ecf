"""The route that sends messages, and the form in which a client writes them."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, BeforeValidator, Discriminator, Field, Tag, model_validator

from siltmq._broker.access.caller import Caller, Operation, Resource
from siltmq._broker.access.producer_groups import require_producer_groups
from siltmq._broker.core import BrokerCore
from siltmq._broker.messages.dealing import Fate, Outgoing, send_all
from siltmq._errors import reason_for_client
from siltmq._http.admission.rates import check_produce_rate
from siltmq._http.admission.rules import caller_of, needs, require_create
from siltmq._http.bodies import Body, MessagesRoute
from siltmq._http.fields import MAX_INT32, Bytes, MomentMs, SpanMs, Text
from siltmq._http.refusals import Refusal, refuse
from siltmq._kernels.stopwatch import Stopwatch
from siltmq._loop.turns import Turns
from siltmq._records.batch import NewRecord, most_bytes_of

MAX_MESSAGES = 1000
_MAX_HEADERS = 1000
Headers = Sequence[tuple[bytes, bytes | None]]


class NewHeader(Body):
    name: Text
    value: Bytes | None


def _listed(headers: object) -> object:
    if isinstance(headers, dict):
        return [{"name": name, "value": value} for name, value in headers.items()]
    return headers


class NewMessage(Body):
    value: Bytes | None
    key: Bytes | None = None
    headers: Annotated[
        list[NewHeader],
        BeforeValidator(_listed, json_schema_input_type=list[NewHeader] | dict[str, Bytes | None]),
    ] = Field(
        default_factory=list,
        max_length=_MAX_HEADERS,
        description="An object, or a list if a name repeats.",
    )
    tag: Text | None = Field(None, description="The header `silt-tag`.")
    keys: list[Text] = Field(
        default_factory=list,
        max_length=_MAX_HEADERS,
        description="More words to find it by: the header `silt-keys`.",
    )
    partition: int | None = Field(None, ge=0, le=MAX_INT32, description="By default, by its key.")
    timestamp: MomentMs | None = Field(None, description="By default, now.")
    delay: SpanMs | None = Field(None, description="Milliseconds, or like `30s` or `2 days`.")
    deliver_at: MomentMs | None = Field(None, description="In ms since 1970, or ISO 8601.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.delay is not None and self.deliver_at is not None:
            raise ValueError("give delay or deliver_at, not both")
        if any(len(word.split()) != 1 for word in self.keys):
            raise ValueError("each of keys is one word, without spaces")
        if twice := self._own_headers().keys() & {header.name for header in self.headers}:
            raise ValueError(f"{min(twice)} is given both as a header and by its own field")
        return self

    def outgoing(self, now_ms: int, more_headers: Headers = ()) -> Outgoing:
        headers = [(header.name.encode(), header.value) for header in self.headers]
        headers += [(name.encode(), text.encode()) for name, text in self._own_headers().items()]
        timestamp = now_ms if self.timestamp is None else self.timestamp
        record = NewRecord(timestamp, self.key, self.value, [*headers, *more_headers])
        return Outgoing(record, self.partition)

    def _own_headers(self) -> dict[str, str]:
        given = {
            "silt-tag": self.tag,
            "silt-keys": " ".join(self.keys) or None,
            "silt-delay-ms": self.delay,
            "silt-deliver-at": self.deliver_at,
        }
        return {name: str(value) for name, value in given.items() if value is not None}


class NewMessages(Body):
    messages: list[NewMessage] = Field(min_length=1, max_length=MAX_MESSAGES, fail_fast=True)


def _form(body: object) -> str:
    is_several = "messages" in body if isinstance(body, dict) else isinstance(body, NewMessages)
    return "(several)" if is_several else "(one)"


OneOrSeveral = Annotated[
    Annotated[NewMessage, Tag("(one)")] | Annotated[NewMessages, Tag("(several)")],
    Discriminator(_form),
]


class SentMessage(BaseModel):
    outcome: Literal["stored", "refused", "unknown"]
    id: str | None = Field(description="`<partition>-<offset>`, if it is stored.")
    partition: int
    offset: int | None
    detail: str | None = Field(None, description="Why it is not stored, or may not be.")


class SentMessages(BaseModel):
    messages: list[SentMessage] = Field(description="In the order of the request.")


class SendRefusal(Refusal):
    messages: list[SentMessage] = Field([], description="If it is missing, nothing was stored.")


def sending_routes(core: BrokerCore) -> APIRouter:
    router = APIRouter(route_class=MessagesRoute)

    @router.post(
        "/api/v1/topics/{topic}/messages",
        response_model=SentMessages,
        responses={
            "4XX": {"model": SendRefusal, "description": "400: bad input. 413: too large."},
            "5XX": {"model": SendRefusal, "description": "503: try again."},
        },
    )
    @needs(Operation.WRITE, Resource.TOPIC)
    async def send_messages(topic: str, body: OneOrSeveral, request: Request) -> Response:
        """Store one message or several, as with `acks=all`. The topic is created on first use."""
        messages = body.messages if isinstance(body, NewMessages) else [body]
        return await send(core, caller_of(request), topic, messages)

    return router


async def send(
    core: BrokerCore,
    caller: Caller,
    topic_name: str,
    messages: Sequence[NewMessage],
    more_headers: Headers = (),
) -> Response:
    """SentMessages if all were stored, and else a SendRefusal."""
    stopwatch = Stopwatch.paused()
    response = await stopwatch.run(_send(core, caller, topic_name, messages, more_headers))
    stopwatch.stop(core.history.requests.http_sends)
    return response


async def _send(
    core: BrokerCore,
    caller: Caller,
    topic_name: str,
    messages: Sequence[NewMessage],
    more_headers: Headers,
) -> Response:
    check_produce_rate(core, caller)
    now_ms, outgoing, turns, size_bytes = core.clock(), [], Turns(256), 0
    for message in messages:
        outgoing.append(message.outgoing(now_ms, more_headers))
        size_bytes += most_bytes_of(outgoing[-1].record)
        await turns.step(1 + len(message.headers))
    require_producer_groups(caller, (each.record for each in outgoing))
    name = caller.qualify(topic_name)
    if core.settings.auto_create_topics_enable and not core.topics.get(name):
        require_create(caller, topic_name)
    topic = await core.topics.auto_create(name)
    # Before they are stored, or requests that come meanwhile would all find the rate unspent.
    core.limits.note_produced(caller, size_bytes)
    fates = await send_all(core.sender, topic, outgoing)
    described = list(map(_describe, fates))
    refusals = [fate.refusal for fate in fates if fate.refusal]
    if not refusals:
        return JSONResponse({"messages": described})
    stored = len(fates) - len(refusals)
    note = f" ({stored} of {len(fates)} messages are stored)" if stored else ""
    return refuse(refusals[0], note, messages=described)


def _describe(fate: Fate) -> dict[str, object]:
    partition, offset, refusal = fate
    place = {"partition": partition, "offset": offset}
    if refusal is None:
        return {"outcome": "stored", "id": f"{partition}-{offset}", **place}
    outcome = "unknown" if fate.is_in_doubt else "refused"
    return {"outcome": outcome, "id": None, **place, "detail": reason_for_client(refusal)}
