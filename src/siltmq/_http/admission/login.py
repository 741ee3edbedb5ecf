"""Gives each request its caller, or answers it, before any route or body is looked at."""

import base64
from http import HTTPStatus

from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from siltmq._broker.access.caller import Caller
from siltmq._broker.access.logins import Logins
from siltmq._broker.limits.priorities import Priorities
from siltmq._errors import ErrorCode, RefusedError
from siltmq._http.admission.rules import CALLER_KEY, NO_RULE, is_checked
from siltmq._http.admission.visits import VISIT_KEY, Visit
from siltmq._http.refusals import refuse
from siltmq._tls.secrecy import secrecy_in

HEALTH_PATH = "/healthz"
"""The one that a stranger may ask for."""
TENANT_HEADER = "Siltmq-Tenant"
_CHALLENGES = 'Basic realm="siltmq", charset="UTF-8"', 'Bearer realm="siltmq"'
_HOW = "log in with HTTP Basic, with Authorization: Bearer and a token, or with a certificate"


class Login:
    def __init__(self, app: ASGIApp, logins: Logins, priorities: Priorities) -> None:
        self._priorities = priorities
        self._app = app
        self._logins = logins

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        visit: Visit = scope["state"][VISIT_KEY]
        headers = Headers(scope=scope)
        try:
            caller = await self._identify(scope, headers, visit)
            if caller.is_valid:
                visit.seat(caller)
                caller = caller.acting_in(headers.get(TENANT_HEADER))
            elif scope["path"] != HEALTH_PATH:
                raise _unproven(visit, _HOW)
        except TimeoutError:
            return  # the client has left
        except RefusedError as refusal:
            if refusal.code == ErrorCode.SASL_AUTHENTICATION_FAILED:
                visit.unseat()
            await _refusing(refusal)(scope, receive, send)
            return
        scope[CALLER_KEY] = caller
        await self._priorities.run(caller, self._answer(scope, receive, send))

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, _OnlyIfChecked(scope, receive, send))

    async def _identify(self, scope: Scope, headers: Headers, visit: Visit) -> Caller:
        """A header counts before a certificate, which may be that of a proxy."""
        if given := headers.getlist("authorization"):
            if len(given) > 1:
                raise _unproven(visit, "Authorization is given twice")
            async with visit.logging_in():
                return await self._check(given[0], visit)
        name = secrecy_in(scope).certificate_name
        return (
            self._logins.with_certificate(name, visit.host) if name else None
        ) or visit.anonymous

    async def _check(self, authorization: str, visit: Visit) -> Caller:
        scheme, _, credentials = authorization.partition(" ")
        match scheme.lower():
            case "bearer":
                return await self._logins.with_token(credentials.strip(), visit.host)
            case "basic":
                name, password = _read_basic(credentials.strip(), visit)
                return await self._logins.with_password(name, password, visit.host)
        raise _unproven(visit, _HOW)


class _OnlyIfChecked:
    """Withholds the reply of anything that no rule has allowed, such as a mounted application."""

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._scope = scope
        self._receive = receive
        self._send = send
        self._is_denied = False

    async def __call__(self, message: Message) -> None:
        if self._is_denied:
            return
        if message.get("status", 300) < HTTPStatus.MULTIPLE_CHOICES and not is_checked(self._scope):
            self._is_denied = True
            denial = JSONResponse({"detail": NO_RULE}, HTTPStatus.FORBIDDEN)
            await denial(self._scope, self._receive, self._send)
        else:
            await self._send(message)


def _read_basic(encoded: str, visit: Visit) -> tuple[str, str]:
    try:
        name, password = base64.b64decode(encoded, validate=True).decode().split(":", 1)
    except ValueError:
        raise _unproven(visit, "Basic takes name:password, as UTF-8 in base64") from None
    return name, password


def _unproven(visit: Visit, why: str) -> RefusedError:
    """Record a request that has no credential to judge. Returns what to raise."""
    visit.anonymous.deny("login", why)
    return RefusedError(ErrorCode.SASL_AUTHENTICATION_FAILED, why)


def _refusing(refusal: RefusedError) -> Response:
    response = refuse(refusal)
    if response.status_code == HTTPStatus.UNAUTHORIZED:
        for challenge in _CHALLENGES:
            response.headers.append("www-authenticate", challenge)
    return response
