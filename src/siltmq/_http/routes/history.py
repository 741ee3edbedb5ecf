"""The routes that give recent figures for charts, and when each disk will be full."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from pydantic import ConfigDict, with_config

from siltmq._broker.access.caller import Operation
from siltmq._broker.core import BrokerCore
from siltmq._broker.history import Forecast, Forecasts, Series
from siltmq._config.units import HOUR_MS, SECOND_MS, TIME
from siltmq._errors import ErrorCode, RefusedError
from siltmq._http.admission.rules import Calling, needs_login, needs_on_broker
from siltmq._http.queries import describe_parameters, read_integer, read_parameters
from siltmq._http.refusals import REFUSALS

_PARAMETERS = {
    "span": ("string", "How far back, as in `90` (seconds) or `15m`: 1 h unless given, up to 24."),
    "node": ("integer", "Only this node. By default, the whole cluster."),
}

for described in (Series, Forecast, Forecasts):
    with_config(ConfigDict(use_attribute_docstrings=True))(described)


def history_routes(core: BrokerCore) -> APIRouter:
    router = APIRouter(prefix="/api/v1", responses=REFUSALS)

    @router.get(
        "/history",
        response_model=Series,
        openapi_extra={"parameters": describe_parameters(_PARAMETERS)},
    )
    @needs_login
    async def show_history(request: Request, caller: Calling) -> Response:
        """Recent throughput, latency, disk load, hit rates and lag, in up to 360 points.

        Without Describe on the broker, only the throughput and lag of the caller's tenant.
        """
        given = read_parameters(request.scope["query_string"], _PARAMETERS)
        span_ms = _read_span_ms(given["span"]) if given.get("span") else HOUR_MS
        node = read_integer("node", given["node"]) if given.get("node") else None
        return JSONResponse(vars(await core.history.series(caller, span_ms / 1000, node)))

    @router.get("/disks")
    @needs_on_broker(Operation.DESCRIBE)
    async def show_disks(caller: Calling) -> Forecasts:
        """Each node's disks, and when they will be full if traffic and retention stay the same."""
        return await core.history.forecasts(caller)

    return router


def _read_span_ms(text: str) -> int:
    try:
        return min(round(TIME.read(text, SECOND_MS)), 2**63)
    except ValueError:
        raise RefusedError(ErrorCode.INVALID_REQUEST, "span must be a time such as 15m") from None
