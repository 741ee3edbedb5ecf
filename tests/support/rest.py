"""A client of the HTTP API."""

import json
import socket
from base64 import b64encode
from contextlib import closing
from functools import partial
from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import urlsplit


def basic(user, password):
    return {"Authorization": "Basic " + b64encode(f"{user}:{password}".encode()).decode()}


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


class Api:
    """Paths are relative to /api/v1. `ask` gives the status and the reply; the rest demand 2xx."""

    def __init__(self, broker, headers=None, tls=None, timeout_s=60):
        self._tls = tls
        self._timeout_s = timeout_s
        self._url = urlsplit(broker.http_url)
        self._headers = {"Content-Type": "application/json"} | (headers or {})

    def exchange(self, method, path, body=None, headers=None):
        """The status, the headers and the text. A path may also begin with a slash."""
        with closing(self.begin(method, path, body, headers)) as connection:
            response = connection.getresponse()
            return response.status, response.headers, response.read().decode(errors="replace")

    def ask(self, method, path, body=None, headers=None):
        return self.finish(self.begin(method, path, body, headers))

    def begin(self, method, path, body=None, headers=None):
        kind = partial(HTTPSConnection, context=self._tls) if self._tls else HTTPConnection
        connection = kind(self._url.netloc, timeout=self._timeout_s)
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        target = path if path.startswith("/") else f"/api/v1/{path}"
        connection.request(method, target, data, self._headers | (headers or {}))
        return connection

    def finish(self, connection):
        try:
            response = connection.getresponse()
            return response.status, json.load(response)
        finally:
            connection.close()

    def get(self, path):
        return self._demand("GET", path, None)

    def post(self, path, **fields):
        return self._demand("POST", path, fields)

    def patch(self, path, fields):
        return self._demand("PATCH", path, fields)

    def connect(self):
        return socket.create_connection((self._url.hostname, self._url.port), self._timeout_s)

    def _demand(self, method, path, body):
        status, reply = self.ask(method, path, body)
        assert status in (200, 201), (status, reply)
        return reply
