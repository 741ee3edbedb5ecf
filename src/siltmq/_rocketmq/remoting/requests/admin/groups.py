"""mqadmin's updateSubGroup and deleteSubGroup, which change a group's `share.*` settings."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from siltmq._broker.access.caller import Operation, Resource
from siltmq._broker.core import BrokerCore
from siltmq._broker.groups.offsets.bookmarks import SHARE
from siltmq._errors import ErrorCode, RefusedError
from siltmq._rocketmq import names, rights
from siltmq._rocketmq.remoting.connection import Connection
from siltmq._rocketmq.remoting.wire import fastjson
from siltmq._rocketmq.remoting.wire.codes import invalid_parameter
from siltmq._rocketmq.remoting.wire.command import Command, Response

T = TypeVar("T")

_ORDERED, _LIMIT, _BACKOFF = "share.ordered", "share.delivery.count.limit", "share.retry.backoff.ms"
_USUAL_RETRIES = 16
_MAX_DOUBLINGS = 32
_FIXED: dict[str, tuple[object, str]] = {
    "consumeEnable": (True, "a group can't be disabled"),
    "retryQueueNums": (1, "a retry topic starts with one queue; updateTopic can add more"),
    "brokerId": (0, "consumers read from the leader"),
    "whichBrokerWhenConsumeSlowly": (1, "consumers read from the leader"),
    "notifyConsumerIdsChangedEnable": (True, "members are always told who comes and goes"),
    "groupSysFlag": (0, "groups have no system flags"),
    "attributes": ({}, "groups have no attributes"),
}


async def update_group(connection: Connection, request: Command) -> Response:
    config, caller = request.json(), request.caller
    group = rights.group_of(caller, _field(config, "groupName", str, ""))
    rights.require_group(caller, Operation.ALTER_CONFIGS, group)
    for key, (value, why) in _FIXED.items():
        if config.get(key) not in (None, value):
            raise invalid_parameter(f"{key} must be {fastjson.dumps(value).decode()}: {why}")
    new = {
        _ORDERED: str(_field(config, "consumeMessageOrderly", bool, False)).lower(),
        _LIMIT: str(_field(config, "retryMaxTimes", int, _USUAL_RETRIES) + 1),
    }
    if backoffs_ms := _backoffs_ms(_field(config, "groupRetryPolicy", dict, {})):
        new[_BACKOFF] = ",".join(map(str, backoffs_ms))
    with caller.act("configure group", caller.strip(group)):
        await connection.core.configure_group(group, lambda old: _others(old) | new, False)
    return Response()


async def delete_group(connection: Connection, request: Command) -> Response:
    """mqadmin goes on to delete the group's retry and dead-letter topics, unless this fails."""
    caller, group = request.caller, request.group("groupName")
    with caller.act("delete group", caller.strip(group)):
        await _delete(connection.core, group, request.boolean("cleanOffset"))
    return Response()


async def _delete(core: BrokerCore, group: str, with_offsets: bool) -> None:
    standing = await core.bookmarks.kind_of(group)
    if await core.pulling.members.of(group) or standing.members:
        raise RefusedError(ErrorCode.NON_EMPTY_GROUP, "the group has consumers; stop them first")
    if with_offsets and standing.type == SHARE:
        await core.work.forget(group)
    elif with_offsets and standing.type:
        await core.pulling.delete(group)
    await core.configure_group(group, _others, False)


async def get_group_config(connection: Connection, request: Command) -> Response:
    """Any group may be used, so any has settings."""
    return Response.of_json(_config_of(connection.core, request.group("group")))


async def list_group_configs(connection: Connection, request: Command) -> Response:
    """Of the groups that have settings of their own."""

    def items() -> Iterator[bytes]:
        for group in list(connection.core.catalog.group_overrides):
            name = request.caller.own_name(group)
            is_shown = name and request.caller.may(Operation.DESCRIBE_CONFIGS, Resource.GROUP, name)
            if is_shown and (wire_name := names.wire_group(group)):
                yield fastjson.dumps({wire_name: _config_of(connection.core, group)})[1:-1]

    opening = b'{"subscriptionGroupTable":{'
    return await connection.services.listings.reply(connection, opening, items, b"}}")


def _config_of(core: BrokerCore, group: str) -> dict[str, object]:
    rules = core.work.rules(group)
    policy = {"next": rules.for_receipts.backoffs_ms}
    return {key: value for key, (value, _) in _FIXED.items()} | {
        "consumeBroadcastEnable": True,
        "consumeMessageOrderly": rules.is_ordered,
        "groupName": names.wire_group(group),
        "groupRetryPolicy": {"customizedRetryPolicy": policy, "type": "CUSTOMIZED"},
        "retryMaxTimes": rules.for_receipts.max_deliveries - 1,
    }


def _backoffs_ms(policy: Mapping[Any, Any]) -> list[int]:
    """Empty if the policy is RocketMQ's usual one."""
    kind = _field(policy, "type", str, "CUSTOMIZED")
    if kind == "CUSTOMIZED":
        waits_ms = _field(_field(policy, "customizedRetryPolicy", dict, {}), "next", list, [])
        if any(type(each) is not int for each in waits_ms):
            raise invalid_parameter("a retry policy's waits are whole milliseconds")
        return waits_ms
    if kind != "EXPONENTIAL":
        raise invalid_parameter("a retry policy is CUSTOMIZED or EXPONENTIAL")
    terms = _field(policy, "exponentialRetryPolicy", dict, {})
    longest_ms, factor = _field(terms, "max", int, 7_200_000), _field(terms, "multiplier", int, 2)
    waits_ms = [min(_field(terms, "initial", int, 5000), longest_ms)]
    while factor > 1 and 0 < waits_ms[-1] < longest_ms and len(waits_ms) <= _MAX_DOUBLINGS:
        waits_ms.append(min(waits_ms[-1] * factor, longest_ms))
    return waits_ms


def _others(overrides: Mapping[str, str]) -> dict[str, str]:
    return {k: value for k, value in overrides.items() if k not in (_ORDERED, _LIMIT, _BACKOFF)}


def _field(config: Mapping[Any, Any], key: str, kind: type[T], default: T) -> T:
    value = config.get(key)
    if value is None:
        return default
    if type(value) is not kind or (isinstance(value, int) and abs(value) >= 1 << 63):
        raise invalid_parameter(f"{key} must be of the kind {kind.__name__}")
    return value
