"""The doctor's findings."""

from fastapi import APIRouter, Request, Response

from siltmq._broker.core import BrokerCore
from siltmq._http.admission.rules import needs_login
from siltmq._http.dashboard.frame import page_router, render
from siltmq._http.routes.doctor import examine_while_wanted


def doctor_pages(core: BrokerCore) -> APIRouter:
    router = page_router()

    @router.get("/doctor")
    @needs_login
    async def doctor_page(request: Request) -> Response:
        report = await examine_while_wanted(core, request)
        return await render(request, "doctor.html", report=report)

    return router
