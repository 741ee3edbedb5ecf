"""This node's settings and figures, for mqadmin's getBrokerConfig, brokerStatus and clusterList."""

import json

from siltmq._config import describe_broker
from siltmq._config.units import MINUTE_MS
from siltmq._rocketmq.remoting.connection import Connection
from siltmq._rocketmq.remoting.node.meters import SAMPLE_MS, Flow
from siltmq._rocketmq.remoting.node.routes import CLUSTER_NAME
from siltmq._rocketmq.remoting.wire.command import Command, Response
from siltmq._version import VERSION

# clusterList shows these, and "N" is its own word for one that a broker doesn't have.
_THREAD_POOLS = [
    f"{pool}ThreadPoolQueue{figure}"
    for pool in ("send", "pull")
    for figure in ("Size", "HeadWaitTimeMills")
]


async def get_config(connection: Connection, request: Command) -> Response:
    """As Java's properties, whose escapes include JSON's. A secret has no value here."""
    values = {"brokerClusterName": CLUSTER_NAME, "brokerName": connection.services.routes.own_name}
    values |= {each.name: each.value or "" for each in describe_broker(connection.core.settings)}
    lines = [f"{key}={json.dumps(value)[1:-1]}\n" for key, value in values.items()]
    return Response(body="".join(lines).encode())


async def get_runtime_info(connection: Connection, request: Command) -> Response:
    core, meters = connection.core, connection.services.meters
    figures, now_ms = core.statistics(), core.clock()
    disks = [each for each in core.partitions.directories() if each.total_bytes > 0]
    table = {
        "bootTimestamp": meters.started_ms,
        "brokerActive": "true",
        "brokerVersionDesc": f"siltmq {VERSION}",
        "commitLogDiskRatio": max((1 - d.usable_bytes / d.total_bytes for d in disks), default=""),
        "getTransferredTps": _rates(meters.delivered),
        "partitions": figures.partitions,
        "problems": "; ".join(core.problems()) or "none",
        "putMessageSizeTotal": figures.bytes_in,
        "putTps": _rates(meters.received),
        "runtime": f"{(now_ms - meters.started_ms) // 1000} s",
        "topics": figures.topics,
        **_totals("Put", meters.received, figures.messages_in),
        **_totals("Get", meters.delivered, figures.messages_out),
        **{f"{state}Messages": count for state, count in figures.held_messages.items()},
        **{f"{tier}TierBytes": size for tier, size in figures.size_by_tier.items()},
        **dict.fromkeys([*_THREAD_POOLS, "pageCacheLockTimeMills"], "N"),
    }
    return Response.of_json({"table": {key: str(value) for key, value in table.items()}})


def _rates(flow: Flow) -> str:
    return " ".join(f"{flow.per_second(ms):.2f}" for ms in (SAMPLE_MS, MINUTE_MS, 10 * MINUTE_MS))


def _totals(direction: str, flow: Flow, total: int) -> dict[str, int]:
    return {
        f"msg{direction}TotalTodayMorning": flow.at_last_midnight,
        f"msg{direction}TotalTodayNow": total,
        f"msg{direction}TotalYesterdayMorning": flow.at_midnight_before,
    }
