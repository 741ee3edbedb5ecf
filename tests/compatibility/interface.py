"""What programs may rely on, a line each. Run as a module, it adds new lines to interface.txt."""

import inspect
import json
import re
from pathlib import Path

import typer

import siltmq
from siltmq._cli.app import build_app
from siltmq._config.broker import BROKER_SETTINGS
from siltmq._config.group import GROUP_SETTINGS
from siltmq._config.topic import TOPIC_SETTINGS
from tests.support.probes import http_get

PROMISED = Path(__file__).with_name("interface.txt")


def offered():
    with siltmq.Broker(rocketmq=True, rocketmq_grpc=True) as broker:
        description = json.loads(http_get(f"{broker.http_url}/openapi.json")[1])
        metrics = http_get(f"{broker.http_url}/metrics")[1]
    return {
        *_python(),
        *_commands(typer.main.get_command(build_app()), "siltmq"),
        *_routes(description),
        *_settings(),
        *(f"metric {name}" for name in re.findall(r"^# TYPE (siltmq_\S+)", metrics, re.MULTILINE)),
    }


def _python():
    yield from (f"python siltmq.{name}" for name in siltmq.__all__)
    for name in vars(siltmq.Broker):
        if not name.startswith("_") or re.fullmatch("__a?(enter|exit)__", name):
            yield f"python siltmq.Broker.{name}"
    for place, each in enumerate(inspect.signature(siltmq.Broker).parameters.values()):
        where = "by name" if each.kind == each.KEYWORD_ONLY else f"at {place}"
        yield f"python siltmq.Broker({each.name}={each.default!r}) {where}"


def _commands(command, path):
    yield f"command {path}"
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    yield from (f"command {path} {n}:{each.name.upper()}" for n, each in enumerate(arguments))
    for option in (each for each in command.params if each not in arguments):
        yield from (f"command {path} {flag}" for flag in option.opts + option.secondary_opts)
    for name, each in getattr(command, "commands", {}).items():
        yield from _commands(each, f"{path} {name}")


def _routes(description):
    schemas = description["components"]["schemas"]
    for path, methods in description["paths"].items():
        for method, operation in methods.items():
            route = f"route {method.upper()} {path}"
            yield route
            for each in operation.get("parameters", ()):
                if each["in"] == "query":
                    yield f"{route} ?{each['name']}"
            replies = [reply for status, reply in operation["responses"].items() if status < "3"]
            for verb, body in ("takes", operation.get("requestBody", {})), ("gives", replies):
                yield from (f"{route} {verb} {field}" for field in _fields(body, schemas))


def _fields(node, schemas, prefix=""):
    """Such as `messages.offset`."""
    if isinstance(node, list):
        for each in node:
            yield from _fields(each, schemas, prefix)
    elif isinstance(node, dict) and "$ref" in node:
        yield from _fields(schemas[node["$ref"].rpartition("/")[2]], schemas, prefix)
    elif isinstance(node, dict) and "properties" in node:
        for name, each in node["properties"].items():
            yield prefix + name
            yield from _fields(each, schemas, f"{prefix}{name}.")
    elif isinstance(node, dict):
        yield from _fields(list(node.values()), schemas, prefix)


def _settings():
    for key, setting in BROKER_SETTINGS.items():
        yield from (f"setting broker {name}" for name in (key, *setting.aliases))
    yield from (f"setting topic {key}" for key in TOPIC_SETTINGS)
    yield from (f"setting group {key}" for key in GROUP_SETTINGS)


if __name__ == "__main__":
    lines = offered() | set(PROMISED.read_text().splitlines())
    PROMISED.write_text("".join(f"{line}\n" for line in sorted(lines)))
