"""A client of the HTTP API."""

import json
import socket
from http.client import HTTPConnection
from urllib.parse import urlsplit


class Api:
    """Paths are relative to /api/v1. `ask` gives the status and the reply; the rest demand 2xx."""

    def __init__(self, broker):
        self._url = urlsplit(broker.http_url)

    def ask(self, method, path, body=None, headers=None):
        return self.finish(self.begin(method, path, body, headers))

    def begin(self, method, path, body=None, headers=None):
        connection = HTTPConnection(self._url.netloc, timeout=60)
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"Content-Type": "application/json"} | (headers or {})
        connection.request(method, f"/api/v1/{path}", data, headers)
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
        return socket.create_connection((self._url.hostname, self._url.port), timeout=60)

    def _demand(self, method, path, body):
        status, reply = self.ask(method, path, body)
        assert status in (200, 201), (status, reply)
        return reply
