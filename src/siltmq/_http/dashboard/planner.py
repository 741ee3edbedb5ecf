"""The planner's form."""

from http import HTTPStatus

from fastapi import APIRouter, Request, Response

from siltmq._broker.core import BrokerCore
from siltmq._broker.inventory import workload
from siltmq._http.admission.rules import Calling, needs_login
from siltmq._http.dashboard.frame import page_router, render
from siltmq._planning import FIELDS, InputError, plan, read_inputs


def planner_pages(core: BrokerCore) -> APIRouter:
    router = page_router()

    @router.get("/planner")
    @needs_login
    async def planner_page(request: Request, caller: Calling, observe: bool = False) -> Response:
        given = {name: text for name, text in request.query_params.items() if name in FIELDS}
        notes, planned, error = [], None, None
        if observe:
            seen = await workload.observe(core, caller)
            given, notes = {**seen.inputs, **given}, list(seen.notes)
        try:
            planned = plan(read_inputs(given)) if given else None
        except InputError as flaw:
            error = flaw
        return await render(
            request,
            "planner.html",
            HTTPStatus.BAD_REQUEST if error and not observe else HTTPStatus.OK,
            fields=FIELDS,
            given=given,
            notes=notes,
            plan=planned,
            error=error,
        )

    return router
