"""The routes of delayed and half messages."""

import re
from collections.abc import Sequence
from typing import Annotated, Literal, Self

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field, model_validator

from siltmq._broker.access.caller import Caller, Operation, Resource
from siltmq._broker.access.names import strip
from siltmq._broker.access.producer_groups import HALF_GROUP_HEADER
from siltmq._broker.core import BrokerCore
from siltmq._broker.holding import STATE_NAMES, Event, Held, HeldQuery, Kind
from siltmq._broker.holding.listing import DEFAULT_LIMIT, MAX_LIMIT
from siltmq._errors import ErrorCode, RefusedError
from siltmq._http.admission.rates import check_fetch_rate
from siltmq._http.admission.rules import Calling, needs
from siltmq._http.bodies import Body, MessagesRoute
from siltmq._http.fields import Bytes, MomentMs, SpanMs, Text
from siltmq._http.group_ids import GroupId
from siltmq._http.pages import Outbox, RecordFields, record_fields
from siltmq._http.polls import LongPolls
from siltmq._http.refusals import REFUSALS
from siltmq._http.routes.sending import NewMessage, SentMessages, send

_ID = re.compile(r"([0-9]{1,9})-([0-9]{1,18})")
AFTER_PATTERN = r"^[0-9]{1,18}\.[0-9]{1,9}\.[0-9]{1,18}$"


class NewHalfMessage(NewMessage):
    group: Text = Field(min_length=1, description="The producers that can be asked about it.")
    first_check: SpanMs | None = Field(None, description="By default, `half.first.check.ms`.")


class Cancellation(Body):
    id: Text | None = None
    key: Bytes | None = Field(None, description="Every delayed message with this key or word.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.id is None) == (self.key is None):
            raise ValueError("give either id or key")
        return self


class CheckRequest(Body):
    max_messages: int = Field(1, ge=1, le=MAX_LIMIT)
    wait: SpanMs = Field(0, description="For the first one.")


class Paging(BaseModel):
    model_config = ConfigDict(extra="forbid")

    key: str | None = Field(None, description="A record key, `silt-id` or word of `silt-keys`.")
    from_ms: MomentMs = Field(0, alias="from", description="The earliest `at`.")
    to: MomentMs | None = Field(None, description="The latest `at`.")
    after: str | None = Field(
        None, pattern=AFTER_PATTERN, description="The `next` of the last page."
    )
    limit: int = Field(DEFAULT_LIMIT, ge=1, le=MAX_LIMIT)

    def selection(self, *kinds: Kind) -> HeldQuery:
        after = self.from_ms, 0, -1
        if self.after:
            at_ms, partition, offset = map(int, self.after.split("."))
            after = max(after, (at_ms, partition, offset))
        chosen = HeldQuery(kinds, None if self.key is None else self.key.encode(), after)
        return chosen._replace(to_ms=chosen.to_ms if self.to is None else self.to, limit=self.limit)


class HalfPaging(Paging):
    state: Literal["prepared", "parked"] | None = None


class HeldMessage(RecordFields):
    topic: str
    id: str
    state: Literal["delayed", "prepared", "parked"]
    at: int = Field(description="When it is due, or its group may be asked, or it was parked.")
    timestamp: int
    checks: int = Field(description="How often its group has been asked.")


class HeldMessages(BaseModel):
    messages: list[HeldMessage]


class HeldPage(HeldMessages):
    next: str | None = Field(description="If there are more, pass this as `after`.")
    totals: dict[str, int] = Field(description="Of the whole topic, by state.")


class Cancelled(BaseModel):
    cancelled: int


class Resolved(BaseModel):
    id: str
    outcome: Literal["committed", "rolled back"]


def holding_routes(core: BrokerCore, polls: LongPolls, outbox: Outbox) -> APIRouter:
    router = APIRouter(prefix="/api/v1", route_class=MessagesRoute, responses=REFUSALS)

    async def page(caller: Caller, topic: str, selection: HeldQuery, *counted: Kind) -> Response:
        check_fetch_rate(core, caller)
        listing, counts = await core.holding.select(caller.qualify(topic), selection)
        is_cut = listing.has_more and listing.messages
        outbox.check_room(size_bytes := _size_bytes(listing.messages))
        core.limits.note_fetched(caller, size_bytes, len(listing.messages))
        return outbox.list_messages(
            map(_describe, listing.messages),
            size_bytes,
            next=".".join(map(str, listing.messages[-1].rank)) if is_cut else None,
            totals={STATE_NAMES[kind]: counts[kind] for kind in counted},
        )

    @router.get("/topics/{topic}/delayed", response_model=HeldPage)
    @needs(Operation.READ, Resource.TOPIC)
    async def list_delayed(
        topic: str, paging: Annotated[Paging, Query()], caller: Calling
    ) -> Response:
        """The messages that are not due yet, the soonest first."""
        return await page(caller, topic, paging.selection(Kind.DELAYED), Kind.DELAYED)

    @router.post("/topics/{topic}/delayed/cancel")
    @needs(Operation.WRITE, Resource.TOPIC)
    async def cancel_delayed(topic: str, body: Cancellation, caller: Calling) -> Cancelled:
        """One message by its id, or all that have a key. They will never be delivered."""
        if body.key is not None:
            return Cancelled(
                cancelled=await core.holding.cancel_key(caller.qualify(topic), body.key)
            )
        await core.holding.resolve(caller.qualify(topic), *read_id(body.id or ""), Event.CANCELLED)
        return Cancelled(cancelled=1)

    @router.post("/topics/{topic}/half", response_model=SentMessages)
    @needs(Operation.WRITE, Resource.TOPIC)
    async def prepare(topic: str, body: NewHalfMessage, caller: Calling) -> Response:
        """Store a message that no consumer sees until it is committed."""
        headers = [(HALF_GROUP_HEADER, body.group.encode())]
        if body.first_check is not None:
            headers.append((b"silt-half-check-ms", b"%d" % body.first_check))
        return await send(core, caller, topic, [body], headers)

    @router.get("/topics/{topic}/half", response_model=HeldPage)
    @needs(Operation.READ, Resource.TOPIC)
    async def list_half(
        topic: str, paging: Annotated[HalfPaging, Query()], caller: Calling
    ) -> Response:
        """The half messages that are neither committed nor rolled back."""
        both = Kind.HALF, Kind.PARKED
        kinds = [kind for kind in both if paging.state in (None, STATE_NAMES[kind])]
        return await page(caller, topic, paging.selection(*kinds), *both)

    @router.post("/topics/{topic}/half/{message_id}/commit")
    @needs(Operation.WRITE, Resource.TOPIC)
    async def commit(topic: str, message_id: str, caller: Calling) -> Resolved:
        """Deliver it, parked or not. Repeating this within an hour is harmless."""
        await core.holding.resolve(caller.qualify(topic), *read_id(message_id), Event.COMMITTED)
        return Resolved(id=message_id, outcome="committed")

    @router.post("/topics/{topic}/half/{message_id}/rollback")
    @needs(Operation.WRITE, Resource.TOPIC)
    async def roll_back(topic: str, message_id: str, caller: Calling) -> Resolved:
        """Discard it, parked or not. Repeating this within an hour is harmless."""
        await core.holding.resolve(caller.qualify(topic), *read_id(message_id), Event.ROLLED_BACK)
        return Resolved(id=message_id, outcome="rolled back")

    @router.post("/producer-groups/{group}/checks", response_model=HeldMessages)
    @needs(Operation.WRITE, Resource.TRANSACTIONAL_ID)
    async def take_checks(
        group: GroupId, body: CheckRequest, request: Request, caller: Calling
    ) -> Response:
        """The group's half messages that are in doubt. Commit or roll back those that you can."""
        check_fetch_rate(core, caller)
        name, writable = (
            caller.qualify(group).encode(),
            caller.reach(Operation.WRITE, Resource.TOPIC),
        )

        def is_allowed() -> bool:
            is_member = caller.may(Operation.WRITE, Resource.TRANSACTIONAL_ID, group)
            return is_member and caller.reach(Operation.WRITE, Resource.TOPIC) == writable

        checks = await polls.poll(
            request,
            body.wait,
            lambda wait_ms: core.holding.take_checks(name, body.max_messages, wait_ms, writable),
            is_allowed,
        )
        core.limits.note_fetched(caller, size_bytes := _size_bytes(checks), len(checks))
        return outbox.list_messages(map(_describe, checks), size_bytes)

    return router


def read_id(text: str) -> tuple[int, int]:
    if found := _ID.fullmatch(text):
        return int(found[1]), int(found[2])
    why = f"an id is a partition and an offset, such as 0-17, and not {text[:40]!r}"
    raise RefusedError(ErrorCode.INVALID_REQUEST, why)


def _size_bytes(messages: Sequence[Held]) -> int:
    return sum(message.size_bytes for message in messages)


def _describe(message: Held) -> dict[str, object]:
    return {
        "topic": strip(message.topic),
        "id": f"{message.partition}-{message.offset}",
        "state": STATE_NAMES[message.kind],
        "at": message.at_ms,
        "timestamp": message.sent_ms,
        "checks": message.checks,
        **record_fields(message.key, message.value, message.headers),
    }
