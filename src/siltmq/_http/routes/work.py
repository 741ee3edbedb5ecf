"""The routes of work queues: receive, settle a lease, and see to dead letters."""

from collections.abc import Sequence
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from siltmq._broker.access.caller import Caller, Operation, Resource
from siltmq._broker.core import BrokerCore
from siltmq._broker.work import MAX_MESSAGES, DeadLetter, Delivery, Verdict
from siltmq._config.units import MIB
from siltmq._errors import ErrorCode, RefusedError, reason_for_client
from siltmq._http.admission.rates import check_fetch_rate, check_produce_rate
from siltmq._http.admission.rules import Calling, needs
from siltmq._http.bodies import Body, RoomyRoute
from siltmq._http.fields import SpanMs, Text
from siltmq._http.group_ids import GroupId
from siltmq._http.pages import Outbox, RecordFields, record_fields
from siltmq._http.polls import LongPolls
from siltmq._http.refusals import REFUSALS, Refusal, refuse

_REPLY_BYTES = MIB
_IN_DOUBT = (
    ErrorCode.REQUEST_TIMED_OUT,
    ErrorCode.KAFKA_STORAGE_ERROR,
    ErrorCode.NOT_ENOUGH_REPLICAS_AFTER_APPEND,
)


class Receiving(Body):
    topic: Text
    max_messages: int = Field(1, ge=1, le=MAX_MESSAGES, description="Fewer may come.")
    wait: SpanMs = Field(0, description="How long to wait for a first message, up to `60s`.")
    lease: SpanMs | None = Field(None, description="By default, share.record.lock.duration.ms.")
    filter: Text | None = Field(None, description="Tags, as in `a || b`, or SQL92 over headers.")
    start: Text | None = Field(
        None,
        max_length=100,
        description="Where the group starts, if this is its first use of the topic. By default"
        " its share.auto.offset.reset if that is set, and else `earliest`.",
    )
    client: Text = Field("", max_length=100, description="A name to show in traces.")


class ReceivedMessage(RecordFields):
    id: str
    partition: int
    offset: int
    timestamp: int
    deliveries: int = Field(description="With this one.")
    receipt: str = Field(description="It settles this delivery, on any node.")
    leased_until: int = Field(description="In ms since 1970.")


class ReceivedMessages(BaseModel):
    messages: list[ReceivedMessage]


class Settling(Body):
    receipts: list[Text] = Field(min_length=1, max_length=MAX_MESSAGES)


class Rejecting(Settling):
    reason: Text = Field("", description="For the dead letter and the trace. It is cut at 500.")


class Releasing(Rejecting):
    delay: SpanMs | None = Field(None, description="By default, the group's back-off.")


class Extending(Settling):
    lease: SpanMs | None = Field(None, description="From now. By default, the group's.")


class Result(BaseModel):
    outcome: Literal["done", "refused", "unknown"]
    detail: str | None = None


class Settled(BaseModel):
    results: list[Result] = Field(description="In the order of the receipts.")


class SettleRefusal(Refusal):
    results: list[Result] = Field([], description="If it is missing, nothing was done.")


class ListedDeadLetter(RecordFields):
    id: str = Field(description="Its partition and offset in the dead-letter topic.")
    timestamp: int = Field(description="When it was put there.")
    topic: str
    partition: int
    offset: int
    deliveries: int
    reason: str


class DeadLetters(BaseModel):
    messages: list[ListedDeadLetter]


class Resending(Body):
    ids: list[Text] | None = Field(None, max_length=MAX_MESSAGES, description="By default, all.")
    republish: bool = Field(False, description="If the original is gone, append a copy for all.")


class ResentLetters(BaseModel):
    resent: int = Field(description="They go to this group alone, with a new count of deliveries.")
    republished: int
    missing: int = Field(description="Their originals are gone or out of your reach, so they stay.")
    is_complete: bool = Field(description="If not, ask again later.")


def work_routes(core: BrokerCore, polls: LongPolls, outbox: Outbox) -> APIRouter:
    router = APIRouter(prefix="/api/v1/groups/{group}", route_class=RoomyRoute, responses=REFUSALS)

    @router.post("/receive", response_model=ReceivedMessages)
    @needs(Operation.READ, Resource.GROUP)
    async def receive(
        group: GroupId, wanted: Receiving, request: Request, caller: Calling
    ) -> Response:
        """Lease messages to this client. The group is created on first use."""
        caller.require(Operation.READ, Resource.TOPIC, wanted.topic)
        max_bytes = min(_REPLY_BYTES, check_fetch_rate(core, caller))
        # Whoever sends and then receives expects the message, which Kafka's default would skip.
        start = core.work.start_or(caller.qualify(group)) if wanted.start is None else wanted.start
        deliveries = await polls.poll(
            request,
            wanted.wait,
            lambda wait_ms: core.work.receive(
                caller.qualify(group),
                caller.qualify(wanted.topic),
                max_messages=wanted.max_messages,
                max_bytes=max_bytes,
                wait_ms=wait_ms,
                lease_ms=wanted.lease,
                matching=wanted.filter,
                client=wanted.client,
                host=caller.host,
                start=start,
            ),
            lambda: (
                caller.may(Operation.READ, Resource.GROUP, group)
                and caller.may(Operation.READ, Resource.TOPIC, wanted.topic)
            ),
        )
        core.limits.note_fetched(caller, size_bytes := size_bytes_of(deliveries), len(deliveries))
        return outbox.list_messages(map(_delivery_fields, deliveries), size_bytes)

    router.include_router(_dead_letter_routes(core, outbox))
    router.include_router(_settling_routes(core))
    return router


async def open_letters(core: BrokerCore, caller: Caller, group_id: str) -> None:
    topic = caller.strip(core.work.dead_letter_topic(group_id))
    caller.require(Operation.READ, Resource.TOPIC, topic)
    await core.bookmarks.require_share(group_id)


def _dead_letter_routes(core: BrokerCore, outbox: Outbox) -> APIRouter:
    router = APIRouter(route_class=RoomyRoute)

    @router.get("/dead-letters", response_model=DeadLetters)
    @needs(Operation.DESCRIBE, Resource.GROUP)
    async def list_dead_letters(
        group: GroupId,
        caller: Calling,
        limit: Annotated[int, Query(ge=1, le=MAX_MESSAGES, description="Fewer may come.")] = 100,
        after: Annotated[str | None, Query(description="The last id of the page before.")] = None,
    ) -> Response:
        """The group's dead letters that have not been resent."""
        await open_letters(core, caller, group_id := caller.qualify(group))
        check_fetch_rate(core, caller)
        letters = await core.work.dead_letters(group_id, limit, after)
        outbox.check_room(size_bytes := size_bytes_of(letters))
        core.limits.note_fetched(caller, size_bytes, len(letters))
        return outbox.list_messages(map(_letter_fields, letters), size_bytes)

    @router.post("/dead-letters/resend")
    @needs(Operation.READ, Resource.GROUP)
    async def resend_dead_letters(
        group: GroupId, wanted: Resending, caller: Calling
    ) -> ResentLetters:
        """Give dead letters back to the group."""
        await open_letters(core, caller, group_id := caller.qualify(group))
        if wanted.republish:
            if not caller.may_some(Operation.WRITE, Resource.TOPIC):
                raise caller.deny("republish", "this needs the right Write on their topics", group)
            check_produce_rate(core, caller)
        with caller.act("resend dead letters", group):
            resent = await core.work.resend(
                group_id,
                wanted.ids,
                republish=wanted.republish,
                readable=caller.reach(Operation.READ, Resource.TOPIC),
                writable=caller.reach(Operation.WRITE, Resource.TOPIC),
            )
        return ResentLetters(**resent._asdict())

    return router


def _settling_routes(core: BrokerCore) -> APIRouter:
    stale = {"model": SettleRefusal, "description": "A lease has ended, or was settled."}
    router = APIRouter(route_class=RoomyRoute, responses={409: stale})

    async def settle(
        caller: Caller,
        group: str,
        wanted: Settling,
        verdict: Verdict,
        delay_ms: int | None = None,
        reason: str = "",
    ) -> Response:
        group_id, receipts = caller.qualify(group), wanted.receipts
        if not caller.may_all(Operation.READ, Resource.TOPIC):
            topics = {core.work.topic_of_receipt(group_id, each) for each in receipts}
            for topic in filter(None, topics):
                caller.require(Operation.READ, Resource.TOPIC, caller.strip(topic))
        return _results(
            await core.work.settle(group_id, receipts, verdict, delay_ms=delay_ms, reason=reason)
        )

    @router.post("/acknowledge", response_model=Settled)
    @needs(Operation.READ, Resource.GROUP)
    async def acknowledge(group: GroupId, wanted: Settling, caller: Calling) -> Response:
        """The messages are done."""
        return await settle(caller, group, wanted, Verdict.ACCEPT)

    @router.post("/release", response_model=Settled)
    @needs(Operation.READ, Resource.GROUP)
    async def release(group: GroupId, wanted: Releasing, caller: Calling) -> Response:
        """The messages failed. They come again, or are dead letters after the last delivery."""
        return await settle(caller, group, wanted, Verdict.RELEASE, wanted.delay, wanted.reason)

    @router.post("/extend", response_model=Settled)
    @needs(Operation.READ, Resource.GROUP)
    async def extend(group: GroupId, wanted: Extending, caller: Calling) -> Response:
        """Keep the messages for longer. The receipts stay the same."""
        return await settle(caller, group, wanted, Verdict.RENEW, wanted.lease)

    @router.post("/reject", response_model=Settled)
    @needs(Operation.READ, Resource.GROUP)
    async def reject(group: GroupId, wanted: Rejecting, caller: Calling) -> Response:
        """The messages can never succeed, and are dead letters at once."""
        return await settle(caller, group, wanted, Verdict.REJECT, reason=wanted.reason)

    return router


def _results(outcomes: Sequence[RefusedError | None]) -> Response:
    results = [
        {"outcome": "done"}
        if each is None
        else {
            "outcome": "unknown" if each.code in _IN_DOUBT else "refused",
            "detail": reason_for_client(each),
        }
        for each in outcomes
    ]
    if not (refusals := list(filter(None, outcomes))):
        return JSONResponse({"results": results})
    done = len(outcomes) - len(refusals)
    note = f" ({done} of {len(outcomes)} receipts are done)" if done else ""
    return refuse(refusals[0], note, results=results)


def _delivery_fields(delivery: Delivery) -> dict[str, object]:
    return {
        "id": f"{delivery.partition}-{delivery.offset}",
        "partition": delivery.partition,
        "offset": delivery.offset,
        "timestamp": delivery.timestamp,
        **record_fields(delivery.key, delivery.value, delivery.headers),
        "deliveries": delivery.deliveries,
        "receipt": delivery.receipt,
        "leased_until": delivery.leased_until_ms,
    }


def _letter_fields(letter: DeadLetter) -> dict[str, object]:
    return letter._asdict() | record_fields(letter.key, letter.value, letter.headers)


def size_bytes_of(messages: Sequence[Delivery | DeadLetter]) -> int:
    return sum(
        len(each.key or b"")
        + len(each.value or b"")
        + sum(len(name) + len(value or b"") for name, value in each.headers)
        for each in messages
    )
