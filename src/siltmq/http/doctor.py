"""The doctor's route. Any node answers it, for the whole cluster."""

from fastapi import APIRouter
from pydantic import ConfigDict, with_config

from siltmq.broker.core import BrokerCore
from siltmq.broker.doctor.report import Finding, Report, Skipped
from siltmq.http.rules import Calling, needs_login

for described in (Report, Finding, Skipped):
    with_config(ConfigDict(use_attribute_docstrings=True))(described)


def doctor_routes(core: BrokerCore) -> APIRouter:
    router = APIRouter(prefix="/api/v1")

    @router.get("/doctor")
    @needs_login
    async def examine(caller: Calling) -> Report:
        """The causes of slowness, with evidence and remedies, as far as the caller may see."""
        return await core.doctor.examine(caller)

    return router
