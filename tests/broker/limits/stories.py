"""What the tests of limits share."""

import asyncio

import pytest

from siltmq._errors import RefusedError
from tests.support.access import admin_of, make_tenant
from tests.support.simulation import SimulatedDisk, open_broker

KB = 1000
T = "@acme:t"


async def with_tenant(disk=None, settings=None, **limits):
    """A broker, and a caller in tenant acme."""
    broker = await open_broker(disk or SimulatedDisk(seed=1), settings)
    await make_tenant(broker, "acme", **limits)
    return broker, admin_of(broker, "acme")


async def usage_of(broker, tenant="acme"):
    await asyncio.sleep(0.2)  # a count rests that long
    return (await broker.limits.usage.everywhere(tenant))[0][tenant]


async def refusal_of(work):
    with pytest.raises(RefusedError) as caught:
        await work
    return caught.value


async def flood(note, seconds, size_bytes=10 * KB):
    """As a client that obeys. Returns how many bytes it got through."""
    loop, sent = asyncio.get_running_loop(), 0
    end_s = loop.time() + seconds
    while loop.time() < end_s:
        sent += size_bytes
        await asyncio.sleep(max(note(size_bytes), 5) / 1000)
    return sent
