"""The doctor's route. Any node answers it, for the whole cluster."""

from http import HTTPStatus

from fastapi import APIRouter, HTTPException, Request
from pydantic import ConfigDict, with_config

from siltmq._broker.core import BrokerCore
from siltmq._broker.doctor.report import Finding, Report, Skipped
from siltmq._http.admission.rules import caller_of, needs_login
from siltmq._http.polls import LongPolls

for described in (Report, Finding, Skipped):
    with_config(ConfigDict(use_attribute_docstrings=True))(described)


async def examine_while_wanted(core: BrokerCore, request: Request) -> Report:
    """It may take seconds, so like a long poll it ends with its client or with the server."""
    caller = caller_of(request)
    polls: LongPolls = request.app.state.polls

    async def examine(_: int) -> list[Report]:
        return [await core.doctor.examine(caller)]

    for report in await polls.poll(request, 0, examine, lambda: True):
        return report
    raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, "the broker is stopping")


def doctor_routes(core: BrokerCore) -> APIRouter:
    router = APIRouter(prefix="/api/v1")

    @router.get("/doctor")
    @needs_login
    async def examine(request: Request) -> Report:
        """The causes of slowness, with evidence and remedies, as far as the caller may see."""
        return await examine_while_wanted(core, request)

    return router
