"""Asks a running broker, over its HTTP API."""

import json
import os
import ssl
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from ipaddress import ip_address
from typing import Any
from urllib.parse import quote, unquote, urlencode, urlsplit

from siltmq._cli.client.login import authorization, tls_context
from siltmq._cli.client.options import DEFAULT_ADDRESS, Target
from siltmq._cli.status import CommandError, Status

_CONNECT_TIMEOUT_S = 5
# Longer than the broker takes to give up, so that its reason arrives.
_REPLY_TIMEOUT_S = 60
_SUCCESSES = HTTPStatus.OK, HTTPStatus.CREATED


class RefusalError(CommandError):
    """The broker has answered with an error."""

    def __init__(self, http_status: int, reply: dict[str, Any], retry_after: str) -> None:
        is_damage = http_status == HTTPStatus.INTERNAL_SERVER_ERROR
        super().__init__(str(reply["detail"]), Status.DAMAGE if is_damage else Status.REFUSED)
        self.http_status = http_status
        self.reply = reply
        self.retry_after_s = int(retry_after) if retry_after.isdecimal() else 1

    @property
    def is_passing(self) -> bool:
        return self.http_status in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE)


class UnreachableError(CommandError):
    """There was no connection, so the request was not made."""


class _SecureConnection(HTTPSConnection):
    """Its handshake may take as long as a reply: a broker loads its web server at first use."""

    def __init__(
        self, host: str, port: int, connect_s: float, handshake_s: float, context: ssl.SSLContext
    ) -> None:
        super().__init__(host, port, timeout=connect_s, context=context)
        self._handshake_s = handshake_s
        self._tls = context

    def connect(self) -> None:
        HTTPConnection.connect(self)
        self.sock.settimeout(self._handshake_s)
        self.sock = self._tls.wrap_socket(self.sock, server_hostname=self.host)


class Remote:
    def __init__(
        self, target: Target, *, patience_s: int = _REPLY_TIMEOUT_S, is_silent: bool = False
    ) -> None:
        """A silent one neither asks for a password nor warns."""
        self._patience_s = patience_s
        server = DEFAULT_ADDRESS if target.server is None else target.server
        scheme = "https" if target.ca_file or target.cert_file or target.key_file else "http"
        self._server = server if "://" in server else f"{scheme}://{server}"
        try:
            url = urlsplit(self._server)
            has_more = "@" in url.netloc or url.query  # errors would repeat a password
            if url.scheme not in ("http", "https") or not url.hostname or has_more:
                raise ValueError(server)
            host, timeout = url.hostname, min(patience_s, _CONNECT_TIMEOUT_S)
            self._connection = (
                _SecureConnection(host, url.port or 443, timeout, patience_s, tls_context(target))
                if url.scheme == "https"
                else HTTPConnection(host, url.port or 80, timeout=timeout)
            )
        except (ValueError, HTTPException):
            raise CommandError("--server: expected a URL such as http://127.0.0.1:9080") from None
        self._prefix = quote(url.path.rstrip("/"), safe="/%", errors="surrogateescape")
        self._headers: dict[str, str] = {}
        if login := authorization(target, may_ask=not is_silent):
            self._headers["Authorization"] = login
            if url.scheme == "http" and not (is_silent or _is_loopback(host)):
                print(f"siltmq: warning: the login goes to {host} unencrypted", file=sys.stderr)
        self.act_in(target.tenant)

    def act_in(self, tenant: str | None) -> None:
        if tenant is not None:
            self._headers["Siltmq-Tenant"] = segment(tenant, "the tenant's name")

    def get(self, path: str, parameters: Mapping[str, object] = {}) -> dict[str, Any]:
        """Leaves out the parameters that are None."""
        given = {name: value for name, value in parameters.items() if value is not None}
        query = urlencode(given, doseq=True, errors="surrogateescape")
        return self._ask("GET", f"{path}?{query}", None)

    def post(self, path: str, fields: Mapping[str, object]) -> dict[str, Any]:
        return self._ask("POST", path, json.dumps(fields))

    def post_encoded(self, path: str, body: str) -> dict[str, Any]:
        return self._ask("POST", path, body)

    def patch(self, path: str, fields: Mapping[str, object]) -> dict[str, Any]:
        return self._ask("PATCH", path, json.dumps(fields))

    def delete(self, path: str) -> dict[str, Any]:
        return self._ask("DELETE", path, None)

    @contextmanager
    def stream(
        self, path: str, fields: Mapping[str, object], media_type: str
    ) -> Iterator[HTTPResponse]:
        """Posts, and yields a reply of that type, which is too long to be held in memory."""
        try:
            with self._explaining():
                response = self._begin("POST", path, json.dumps(fields))
                if (
                    response.status != HTTPStatus.OK
                    or response.getheader("content-type") != media_type
                ):
                    self._judge(response, response.read())
                    raise self.stranger(f"its reply is not {media_type}")
            yield response
        finally:
            self.hang_up()

    def hang_up(self) -> None:
        self._connection.close()

    def metrics(self) -> str:
        try:
            with self._explaining():
                response = self._begin("GET", "metrics", None, under="/")
                status, body = response.status, response.read()
        finally:
            self.hang_up()
        if status == HTTPStatus.UNAUTHORIZED:
            raise CommandError(f"{self._server} needs a valid --user, --token or --cert-file")
        if status != HTTPStatus.OK:
            raise self.stranger(f"/metrics answered {status}")
        return body.decode(errors="replace")

    def stranger(self, evidence: str) -> CommandError:
        return CommandError(f"{self._server} doesn't look like a broker's HTTP port: {evidence}")

    def _ask(self, method: str, path: str, request: str | None) -> dict[str, Any]:
        try:
            with self._explaining():
                response = self._begin(method, path, request)
                body = response.read()
        finally:
            self.hang_up()
        try:
            return self._judge(response, body)
        except RefusalError as refusal:
            if refusal.http_status == HTTPStatus.NOT_FOUND:
                refusal.args = (self._name_missing(str(refusal), path),)
            raise

    def _name_missing(self, detail: str, path: str) -> str:
        """The broker doesn't repeat what it was asked for, and a script's log needs that."""
        if detail == HTTPStatus.NOT_FOUND.phrase:
            advice = "give --server without a path" if self._prefix else "is it an older siltmq?"
            return f"{self._server} has no {self._prefix}/api/v1/{urlsplit(path).path}; {advice}"
        kind, _, rest = urlsplit(path).path.partition("/")
        if kind == "topics" and detail == "the topic does not exist":
            name = unquote(rest.partition("/")[0])
            return f"topic {name!r} does not exist; `siltmq topic list` shows those that do"
        return detail

    def _judge(self, response: HTTPResponse, body: bytes) -> dict[str, Any]:
        status = response.status
        try:
            reply = json.loads(body)
        except (ValueError, RecursionError):
            reply = None
        if reply is None and status == HTTPStatus.BAD_REQUEST and b"https" in body.lower():
            raise CommandError(f"{self._server} needs TLS; give --ca-file, or https:// in --server")
        if not isinstance(reply, dict) or (status not in _SUCCESSES and "detail" not in reply):
            raise self.stranger(f"it answered {status}")
        if status == HTTPStatus.UNAUTHORIZED and "Authorization" not in self._headers:
            raise CommandError("the broker needs a login; give --user, --token or --cert-file")
        if status not in _SUCCESSES:
            raise RefusalError(status, reply, response.getheader("retry-after", ""))
        return reply

    def _begin(
        self, method: str, path: str, request: str | None, under: str = "/api/v1/"
    ) -> HTTPResponse:
        connection = self._connection
        self._connect()
        connection.sock.settimeout(self._patience_s)
        kind = {} if request is None else {"Content-Type": "application/json"}
        # A broker that refuses a large body closes at once, and its reason can still be read.
        with suppress(BrokenPipeError, ConnectionResetError):
            connection.request(
                method, f"{self._prefix}{under}{path}", request, self._headers | kind
            )
        return connection.getresponse()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except TimeoutError:
            raise CommandError(f"{self._server} gave no answer in {self._patience_s} s") from None
        except (OSError, HTTPException):
            is_secure = isinstance(self._connection, HTTPSConnection)
            raise CommandError(
                f"{self._server} broke off. Is it a broker's HTTP port, and not its Kafka port? "
                + ("Does it need another --cert-file?" if is_secure else "Does it need https://?")
            ) from None

    def _connect(self) -> None:
        try:
            self._connection.connect()
        except ssl.SSLCertVerificationError as error:
            raise CommandError(
                f"the certificate of {self._server} is not trusted: {error.verify_message}."
                " Give its authority as --ca-file, and a name that it has as --server"
            ) from None
        except ssl.SSLError as error:
            raise CommandError(f"{self._server} has no TLS, or refuses: {error.reason}") from None
        except (OSError, UnicodeError) as error:
            reason = getattr(error, "strerror", None) or error
            raise UnreachableError(
                f"cannot reach a broker at {self._server}: {reason}. Start one, or give --server"
            ) from None


@contextmanager
def asking(target: Target, subject: str) -> Iterator[Remote]:
    """A reply that lacks what the block looks for is blamed on the server."""
    remote = Remote(target)
    try:
        yield remote
    except (KeyError, TypeError, ValueError):
        raise remote.stranger(f"its reply is not about {subject}") from None


def segment(name: str, what: str) -> str:
    """A name as one step of a path."""
    if name in ("", ".", "..") or "/" in name:
        raise CommandError(f"{what} can't be {name!r}")
    return quote(os.fsencode(name), safe="")


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
