"""The doctor's findings."""

from fastapi import APIRouter, Request, Response

from siltmq.broker.core import BrokerCore
from siltmq.http.dashboard.frame import page_router, render
from siltmq.http.rules import Calling, needs_login


def doctor_pages(core: BrokerCore) -> APIRouter:
    router = page_router()

    @router.get("/doctor")
    @needs_login
    async def doctor_page(request: Request, caller: Calling) -> Response:
        return await render(request, "doctor.html", report=await core.doctor.examine(caller))

    return router
