"""The route that finds messages by key and by time."""

from fastapi import APIRouter, Request, Response

from siltmq._broker.access.caller import Operation, Resource
from siltmq._broker.core import BrokerCore
from siltmq._http.admission.rates import check_fetch_rate
from siltmq._http.admission.rules import Calling, needs
from siltmq._http.pages import FoundMessages, Outbox
from siltmq._http.queries import describe_parameters, read_query
from siltmq._http.refusals import Refusal


def lookup_routes(core: BrokerCore, outbox: Outbox) -> APIRouter:
    router = APIRouter()

    @router.get(
        "/api/v1/topics/{topic}/messages",
        response_model=FoundMessages,
        responses={
            "4XX": {"model": Refusal, "description": "400: a bad parameter. 404: no such topic."},
            "5XX": {"model": Refusal, "description": "500: damaged data. 503: try again."},
        },
        openapi_extra={"parameters": describe_parameters()},
    )
    @needs(Operation.READ, Resource.TOPIC)
    async def find_messages(topic: str, request: Request, caller: Calling) -> Response:
        """A topic's messages by key, by time or by both, newest first."""
        query = read_query(request.scope["query_string"])
        check_fetch_rate(core, caller)
        page = await core.lookup.find(caller.qualify(topic), query)
        response = outbox.respond(page)
        core.limits.note_fetched(caller, page.size_bytes, len(page.messages))
        return response

    return router
