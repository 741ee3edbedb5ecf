"""The HTTP routes. Each is a coroutine, since only the event loop may touch the broker's state."""

import asyncio
from http import HTTPStatus

from fastapi import Depends, FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from siltmq._broker.core import BrokerCore
from siltmq._errors import DamageError, RefusedError
from siltmq._http.admission.guard import Guard
from siltmq._http.admission.login import Login
from siltmq._http.admission.rules import enforce, needs_login
from siltmq._http.bodies import Intake
from siltmq._http.dashboard.frame import explain_missing_page
from siltmq._http.dashboard.routes import dashboard_routes
from siltmq._http.group_ids import EncodedGroupIds
from siltmq._http.metrics.requests import FrontEnds
from siltmq._http.pages import Outbox
from siltmq._http.polls import LongPolls
from siltmq._http.refusals import explain, explain_bad_input
from siltmq._http.routes.acls import acl_routes
from siltmq._http.routes.backup import backup_routes
from siltmq._http.routes.browsing import browsing_routes
from siltmq._http.routes.cluster import cluster_routes
from siltmq._http.routes.doctor import doctor_routes
from siltmq._http.routes.group_list import group_list_routes
from siltmq._http.routes.groups import group_routes
from siltmq._http.routes.health import health_routes
from siltmq._http.routes.history import history_routes
from siltmq._http.routes.holding import holding_routes
from siltmq._http.routes.lookup import lookup_routes
from siltmq._http.routes.plan import plan_routes
from siltmq._http.routes.sending import sending_routes
from siltmq._http.routes.settings import settings_routes
from siltmq._http.routes.storage import storage_routes
from siltmq._http.routes.tenants import tenant_routes
from siltmq._http.routes.topics import topic_routes
from siltmq._http.routes.traces import trace_routes
from siltmq._http.routes.users import user_routes
from siltmq._http.routes.work import work_routes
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

    app.include_router(health_routes(core, front_ends))
    app.include_router(lookup_routes(core, outbox))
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
