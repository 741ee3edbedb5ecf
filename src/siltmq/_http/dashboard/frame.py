"""What every page shares: its router, the tenant that it shows, and its error page.

router = page_router()

@router.get("/topics/{topic}")
@needs(Operation.DESCRIBE, Resource.TOPIC)
async def topic_page(topic: str, request: Request, caller: Calling) -> Response:
    return await render(request, "topic.html", topic=topic)
"""

import asyncio
from collections.abc import Callable, Coroutine, Mapping
from http import HTTPStatus
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.exception_handlers import http_exception_handler
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException

from siltmq._errors import DamageError, RefusedError, reason_for_client
from siltmq._http.admission.rules import CALLER_KEY, caller_of
from siltmq._http.dashboard.links import TENANT_PARAMETER, Links
from siltmq._http.dashboard.navigation import Viewer
from siltmq._http.refusals import describe_flaws, refuse

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
    " form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {"content-security-policy": _POLICY, "x-frame-options": "DENY"}


class _PageRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        answer = super().get_route_handler()

        async def answer_with_a_page(request: Request) -> Response:
            try:
                # A link can't carry the header Siltmq-Tenant.
                tenant = request.query_params.get(TENANT_PARAMETER) or None
                request.scope[CALLER_KEY] = caller_of(request).acting_in(tenant)
                return await answer(request)
            except (RefusedError, DamageError) as error:
                detail = caller_of(request).strip_text(reason_for_client(error))
                return await _error_page(request, refuse(error).status_code, detail)
            except RequestValidationError as error:
                detail = describe_flaws(error.errors())
                return await _error_page(request, HTTPStatus.BAD_REQUEST, detail)
            except HTTPException as error:
                return await _error_page(request, error.status_code, error.detail)

        return answer_with_a_page


def page_router() -> APIRouter:
    return APIRouter(
        route_class=_PageRoute, include_in_schema=False, default_response_class=HTMLResponse
    )


async def render(
    request: Request, template: str, status: int = HTTPStatus.OK, /, **values: object
) -> Response:
    """On a thread, so `values` must be plain data, and never the broker's own state or a caller."""
    caller = caller_of(request)
    links = Links.of(request, caller)
    shared = {"viewer": Viewer.of(caller), "links": links, "link": links.to, "here": links.here}
    return HTMLResponse(await asyncio.to_thread(_fill, template, shared, values), status, _HEADERS)


async def explain_missing_page(request: Request, error: Exception) -> Response:
    """A browser gets a page for a wrong address, and a program gets JSON."""
    assert isinstance(error, HTTPException)
    wants_page = "text/html" in request.headers.get("accept", "")
    if wants_page and not request.url.path.startswith("/api/"):
        return await _error_page(request, error.status_code, "there is no page at this address")
    return await http_exception_handler(request, error)


async def _error_page(request: Request, status: int, detail: str) -> Response:
    return await render(request, "error.html", status, status=HTTPStatus(status), detail=detail)


def _fill(template: str, shared: Mapping[str, object], values: Mapping[str, object]) -> str:
    # A broker that is only scraped and probed never loads Jinja.
    from siltmq._http.dashboard.templating import ENVIRONMENT

    return ENVIRONMENT.get_template(template).render({**shared, **values})
