"""What the benchmark asks of siltmq over HTTP."""

import json
import time
from contextlib import closing
from http.client import HTTPConnection
from typing import Any
from urllib.parse import urlencode

from prometheus_client.parser import text_string_to_metric_families

from bench.brokers import Launched
from bench.errors import BenchError

UNSETTLED_BYTES = "siltmq_unsettled_bytes"

_PATIENCE_SECONDS = 600


def connect(broker: Launched) -> closing[HTTPConnection]:
    broker.await_port(broker.ports.http)
    return closing(HTTPConnection("127.0.0.1", broker.ports.http, timeout=_PATIENCE_SECONDS))


def metrics(broker: Launched, *names: str) -> list[float]:
    """Each one summed over its labels."""
    with connect(broker) as connection:
        families = text_string_to_metric_families(_get(connection, "/metrics"))
    samples = [sample for family in families for sample in family.samples]
    if missing := set(names) - {sample.name for sample in samples}:
        raise BenchError(f"/metrics has no {', '.join(sorted(missing))}")
    return [sum(sample.value for sample in samples if sample.name == name) for name in names]


def await_settled(broker: Launched, calm_seconds: float = 0) -> None:
    """Wait until no sealed segment has been due for settling for `calm_seconds`."""
    start = last_due = time.monotonic()
    while True:
        asked = time.monotonic()
        if metrics(broker, UNSETTLED_BYTES)[0]:
            last_due = time.monotonic()
        elif asked - last_due >= calm_seconds:
            return
        if asked - start > _PATIENCE_SECONDS:
            raise BenchError(f"settling has not finished after {_PATIENCE_SECONDS} s")
        time.sleep(0.25)


def change(broker: Launched, method: str, path: str, body: dict[str, str]) -> None:
    with connect(broker) as connection:
        connection.request(method, path, json.dumps(body), {"Content-Type": "application/json"})
        response = connection.getresponse()
        if response.status >= 300:
            raise BenchError(f"{method} {path} gave {response.status}: {response.read(500)!r}")


def find(connection: HTTPConnection, topic: str, key: str) -> list[dict[str, Any]]:
    path = f"/api/v1/topics/{topic}/messages?{urlencode({'key': key})}"
    return list(json.loads(_get(connection, path))["messages"])


def trace(connection: HTTPConnection, topic: str, message_id: str) -> list[str]:
    path = f"/api/v1/topics/{topic}/traces?id={message_id}"
    (message,) = json.loads(_get(connection, path))["messages"]
    return [event["event"] for event in message["events"]]


def _get(connection: HTTPConnection, path: str) -> str:
    connection.request("GET", path)
    response = connection.getresponse()
    body = response.read().decode()
    if response.status != 200:
        raise BenchError(f"GET {path} gave {response.status}: {body[:500]}")
    return body
