"""What a node can say of itself: its recent figures, its disks, its machine and its limits."""

import asyncio
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from siltmq._broker.doctor.evidence import (
    WINDOW_S,
    Device,
    Disk,
    NodeEvidence,
    Setup,
    Step,
    Throttle,
)
from siltmq._broker.doctor.gathering.machine import read_open_files, read_swap
from siltmq._broker.doctor.sight import Purview
from siltmq._broker.history.reading import Reading
from siltmq._broker.history.window import Window
from siltmq._loop.turns import Turns

if TYPE_CHECKING:
    from siltmq._broker.core import BrokerCore

_MAX_STEPS = 30
_MAX_FAULTS = 20
_MAX_THROTTLES = 20


async def describe_node(core: "BrokerCore", root: Path) -> NodeEvidence:
    settings, environment = core.settings, core.shards.environment
    readings = core.history.readings(WINDOW_S, _MAX_STEPS)
    steps = [_step(before, after, readings[-1].at_s) for before, after in pairwise(readings)]
    tiers = {"warm": settings.tier_warm_dir, "cold": settings.tier_cold_url}
    is_braking = environment.brake.is_on
    return NodeEvidence(
        node=core.node_id,
        setup=Setup(
            settings.max_open_files,
            settings.max_connections,
            settings.log_hot_window_bytes,
            settings.cache_bytes,
            [tier for tier, place in tiers.items() if place],
        ),
        open_files=await read_open_files(root),
        swap=read_swap(root),
        faults=core.faults()[:_MAX_FAULTS],
        steps=steps,
        disks=await _disks(core, readings),
        braking_bytes=core.housekeeping.upkeep.unsettled_bytes() if is_braking else None,
    )


def _step(before: Reading, after: Reading, now_s: float) -> Step:
    window = Window.between(0, before, after)
    return Step(
        ended_s_ago=now_s - after.at_s,
        duration_s=window.duration_s,
        loop_busy_s=window.loop_busy_s,
        loop_denied_s=max(0, window.loop_denied_s),
        messages_in=window.messages_in,
        bytes_in=window.bytes_in,
        bytes_out=window.bytes_out,
        cold_read_bytes=window.cold_read_bytes,
        produce=window.produce,
        produce_own_s=window.produce_queue.total_s + window.produce_local.total_s,
        fetch=window.fetch,
        fsync=window.fsync,
        cold_reads=window.cold_reads,
        devices=[
            Device(disk.directory, disk.utilisation, disk.latency_s)
            for disk in window.disks
            if disk.utilisation is not None and disk.latency_s is not None
        ],
    )


async def _disks(core: "BrokerCore", readings: Sequence[Reading]) -> list[Disk]:
    spaces = core.shards.environment.spaces.values()
    reserves = {str(space.directory): space.reserve_bytes for space in spaces}
    first = next((each for each in readings if each.disks), readings[-1])
    free_before = {disk.directory: disk.free_bytes for disk in first.disks}
    written_bytes = readings[-1].counts.disk_write_bytes - first.counts.disk_write_bytes
    disks = []
    for forecast in await core.history.own_forecasts():
        directory, free_bytes = forecast.directory, forecast.free_bytes
        taken_bytes = free_before.get(directory, free_bytes) - free_bytes
        disk = Disk(
            directory=directory,
            total_bytes=forecast.total_bytes,
            room_bytes=max(0, free_bytes - reserves.get(directory, 0)),
            own_bytes=forecast.own_bytes,
            is_full=forecast.outlook == "full",
            lately_taken_bytes=max(0, min(taken_bytes, written_bytes)),
            growth_bytes_per_day=forecast.growth_bytes_per_day,
            days_until_full=forecast.days_until_full,
            observed_s=forecast.observed_s,
        )
        disks.append(disk)
    return disks


async def list_throttles(core: "BrokerCore", sight: Purview) -> list[Throttle]:
    now_s, found, turns = asyncio.get_running_loop().time(), [], Turns(1024)
    for tenant, account in core.limits.accounts():
        for direction, flow in (("produce", account.produced), ("fetch", account.fetched)):
            if now_s - flow.throttled_until_s < WINDOW_S and sight.has_tenant(tenant):
                throttle = Throttle(
                    tenant,
                    direction,
                    held_s=flow.spell_throttled_s,
                    lasted_s=flow.throttled_until_s - flow.spell_began_s,
                    ended_s_ago=max(0, now_s - flow.throttled_until_s),
                    bytes_per_s=flow.rate.bytes_per_s if flow.rate else None,
                )
                found.append(throttle)
        await turns.step()
    return sorted(found, key=lambda each: -each.held_s)[:_MAX_THROTTLES]
