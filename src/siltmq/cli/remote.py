"""Asks a running broker, over its HTTP API."""

import json
from collections.abc import Mapping
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from siltmq.cli.status import CommandError, Status

_CONNECT_TIMEOUT_S = 5
# Longer than the broker takes to give up, so that its reason arrives.
_REPLY_TIMEOUT_S = 60
_KINDS: dict[str, type[HTTPConnection]] = {"http": HTTPConnection, "https": HTTPSConnection}


class Remote:
    def __init__(self, server: str) -> None:
        self._server = server if "://" in server else f"http://{server}"
        try:
            url = urlsplit(self._server)
            kind = _KINDS[url.scheme]
            if not url.hostname or url.username or url.query:
                raise ValueError(server)
            port = url.port or kind.default_port
            self._connection = kind(url.hostname, port, timeout=_CONNECT_TIMEOUT_S)
        except (KeyError, ValueError, HTTPException):
            raise CommandError("--server: expected a URL such as http://127.0.0.1:9080") from None
        self._prefix = quote(url.path.rstrip("/"), safe="/%", errors="surrogateescape")

    def get(self, path: str, parameters: Mapping[str, object]) -> dict[str, Any]:
        """Leaves out the parameters that are None."""
        query = urlencode({name: value for name, value in parameters.items() if value is not None})
        return self._ask(f"{path}?{query}", None)

    def post(self, path: str, fields: Mapping[str, object]) -> dict[str, Any]:
        return self._ask(path, json.dumps(fields))

    def stranger(self, evidence: str) -> CommandError:
        return CommandError(f"{self._server} doesn't look like a broker's HTTP port: {evidence}")

    def _ask(self, path: str, request: str | None) -> dict[str, Any]:
        status, body = self._exchange(f"{self._prefix}/api/v1/{path}", request)
        try:
            reply = json.loads(body)
        except (ValueError, RecursionError):
            reply = None
        if not isinstance(reply, dict) or (status != HTTPStatus.OK and "detail" not in reply):
            raise self.stranger(f"it answered {status}")
        if status != HTTPStatus.OK:
            is_damage = status == HTTPStatus.INTERNAL_SERVER_ERROR
            raise CommandError(str(reply["detail"]), Status.DAMAGE if is_damage else Status.REFUSED)
        return reply

    def _exchange(self, target: str, request: str | None) -> tuple[int, bytes]:
        connection = self._connection
        try:
            connection.connect()
        except (OSError, UnicodeError) as error:
            reason = getattr(error, "strerror", None) or error
            raise CommandError(
                f"cannot reach a broker at {self._server}: {reason}. Start one, or give --server"
            ) from None
        try:
            connection.sock.settimeout(_REPLY_TIMEOUT_S)
            if request is None:
                connection.request("GET", target)
            else:
                connection.request("POST", target, request, {"Content-Type": "application/json"})
            response = connection.getresponse()
            return response.status, response.read()
        except TimeoutError:
            raise CommandError(f"{self._server} gave no answer in {_REPLY_TIMEOUT_S} s") from None
        except (OSError, HTTPException):
            raise CommandError(
                f"{self._server} broke off. Is it a broker's HTTP port, and not its Kafka port?"
            ) from None
        finally:
            connection.close()
