"""The HTTP routes. Each is a coroutine, since only the event loop may touch the broker's state."""

import asyncio
from http import HTTPStatus

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from siltmq._broker.access.caller import Operation, Resource
from siltmq._broker.core import BrokerCore
from siltmq._errors import DamageError, RefusedError
from siltmq._http.acls import acl_routes
from siltmq._http.backup import backup_routes
from siltmq._http.bodies import Intake
from siltmq._http.browsing import browsing_routes
from siltmq._http.cluster import cluster_routes
from siltmq._http.dashboard.frame import explain_missing_page
from siltmq._http.dashboard.routes import dashboard_routes
from siltmq._http.doctor import doctor_routes
from siltmq._http.group_ids import EncodedGroupIds
from siltmq._http.group_list import group_list_routes
from siltmq._http.groups import group_routes
from siltmq._http.guard import Guard
from siltmq._http.history import history_routes
from siltmq._http.holding import holding_routes
from siltmq._http.login import HEALTH_PATH, Login
from siltmq._http.metrics import render_metrics
from siltmq._http.pages import FoundMessages, Outbox
from siltmq._http.plan import plan_routes
from siltmq._http.polls import LongPolls
from siltmq._http.queries import describe_parameters, read_query
from siltmq._http.queue_metrics import PARAMETERS, read_topics
from siltmq._http.rates import check_fetch_rate
from siltmq._http.refusals import Refusal, explain, explain_bad_input
from siltmq._http.request_metrics import FrontEnds
from siltmq._http.rules import Calling, enforce, needs, needs_login
from siltmq._http.sending import sending_routes
from siltmq._http.settings import settings_routes
from siltmq._http.storage import storage_routes
from siltmq._http.tenants import tenant_routes
from siltmq._http.topics import topic_routes
from siltmq._http.traces import trace_routes
from siltmq._http.users import user_routes
from siltmq._http.work import work_routes
from siltmq._version import VERSION


def create_app(core: BrokerCore, front_ends: FrontEnds, closing: asyncio.Event) -> FastAPI:
    # FastAPI's documentation pages load scripts from outside, so they stay off.
    app = FastAPI(
        title="siltmq", version=VERSION, openapi_url=None, dependencies=[Depends(enforce)]
    )
    outbox = Outbox()
    app.state.intake = Intake(core)
    app.state.polls = LongPolls(closing)
    core.access.on_change(app.state.polls.review)
    app.add_exception_handler(RefusedError, explain)
    app.add_exception_handler(DamageError, explain)
    app.add_exception_handler(RequestValidationError, explain_bad_input)
    app.add_exception_handler(HTTPStatus.NOT_FOUND, explain_missing_page)
    app.add_middleware(EncodedGroupIds)
    app.add_middleware(Login, logins=core.access.logins, priorities=core.priorities)
    app.add_middleware(Guard, settings=core.settings)  # the last one comes first

    @app.get("/openapi.json", include_in_schema=False)
    @needs_login
    async def describe_routes() -> JSONResponse:
        return JSONResponse(app.openapi() | _logins_described(app))

    @app.get(HEALTH_PATH, responses={503: {"description": "The broker has problems"}})
    @app.head(HEALTH_PATH, include_in_schema=False)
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

    @app.get(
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

    @app.get(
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

    app.include_router(sending_routes(core))
    app.include_router(holding_routes(core, app.state.polls, outbox))
    app.include_router(settings_routes(core))
    app.include_router(work_routes(core, app.state.polls, outbox))
    app.include_router(group_routes(core))
    app.include_router(topic_routes(core))
    app.include_router(browsing_routes(core, app.state.polls, outbox))
    app.include_router(group_list_routes(core))
    app.include_router(storage_routes(core))
    app.include_router(trace_routes(core))
    app.include_router(cluster_routes(core))
    app.include_router(history_routes(core))
    app.include_router(doctor_routes(core))
    app.include_router(tenant_routes(core))
    app.include_router(user_routes(core))
    app.include_router(acl_routes(core))
    app.include_router(plan_routes(core))
    for router in dashboard_routes(core, outbox):
        app.include_router(router)
    app.include_router(backup_routes(core, closing))
    return app


def _logins_described(app: FastAPI) -> dict[str, object]:
    schemes = {name: {"type": "http", "scheme": name} for name in ("basic", "bearer")}
    components = app.openapi()["components"] | {"securitySchemes": schemes}
    return {"components": components, "security": [{name: []} for name in schemes]}
