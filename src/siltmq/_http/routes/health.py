"""The routes for probes and scrapers."""

from http import HTTPStatus

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from siltmq._broker.access.caller import Operation
from siltmq._broker.core import BrokerCore
from siltmq._http.admission.login import HEALTH_PATH
from siltmq._http.admission.rules import Calling, needs_login
from siltmq._http.metrics.queues import PARAMETERS, read_topics
from siltmq._http.metrics.requests import FrontEnds
from siltmq._http.metrics.scrape import render_metrics
from siltmq._http.queries import describe_parameters


def health_routes(core: BrokerCore, front_ends: FrontEnds) -> APIRouter:
    router = APIRouter()

    @router.get(HEALTH_PATH, responses={503: {"description": "The broker has problems"}})
    @router.head(HEALTH_PATH, include_in_schema=False)
    @needs_login
    async def health(caller: Calling) -> JSONResponse:
        """200 while the broker can do all of its work, else 503. It needs no login.

        The reasons are given to those who may describe the cluster.
        """
        problems = core.problems()
        shown = problems if caller.may_on_broker(Operation.DESCRIBE) else []
        return JSONResponse(
            {"status": "failing" if problems else "ok", "problems": shown},
            HTTPStatus.SERVICE_UNAVAILABLE if problems else HTTPStatus.OK,
            # Or a probe's connection would be cut when its time to log in is over.
            None if caller.is_valid else {"connection": "close"},
        )

    @router.get(
        "/metrics",
        response_class=PlainTextResponse,
        openapi_extra={"parameters": describe_parameters(PARAMETERS)},
    )
    @needs_login
    async def metrics(request: Request, caller: Calling) -> PlainTextResponse:
        """Prometheus's text format, of what the caller may describe."""
        topics = read_topics(request.scope["query_string"])
        text = await render_metrics(core, front_ends, caller, topics)
        return PlainTextResponse(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return router
