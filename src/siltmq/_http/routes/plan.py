"""The planner."""

from fastapi import APIRouter, Request

from siltmq._broker.access.caller import Operation
from siltmq._broker.core import BrokerCore
from siltmq._broker.inventory.workload import Workload, observe
from siltmq._errors import ErrorCode, RefusedError
from siltmq._http.admission.rules import Calling, needs_login, needs_on_broker
from siltmq._http.queries import describe_parameters, read_parameters
from siltmq._http.refusals import Refusal
from siltmq._planning import FIELDS, InputError, Plan, plan, read_inputs

_PARAMETERS = {
    name: ("string", f"{field.description} Such as `{field.example}`.")
    for name, field in FIELDS.items()
}


def plan_routes(core: BrokerCore) -> APIRouter:
    router = APIRouter(prefix="/api/v1", responses={"4XX": {"model": Refusal}})

    @router.get("/plan", openapi_extra={"parameters": describe_parameters(_PARAMETERS)})
    @needs_login
    async def plan_capacity(request: Request) -> Plan:
        """Disk, network, memory and partitions for a workload. It reads nothing of this broker."""
        try:
            return plan(read_inputs(read_parameters(request.scope["query_string"], _PARAMETERS)))
        except InputError as error:
            raise RefusedError(ErrorCode.INVALID_REQUEST, str(error)) from None

    @router.get("/plan/inputs")
    @needs_on_broker(Operation.DESCRIBE)
    async def observe_workload(caller: Calling) -> Workload:
        """This broker's traffic and settings, as the parameters of a plan."""
        return await observe(core, caller)

    return router
