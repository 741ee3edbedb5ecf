from contextlib import contextmanager

import pytest

from siltmq._errors import RefusedError
from tests.support.access import admin_of
from tests.support.simulation import SimulatedDisk, open_broker


async def broker_with(settings=None, disk=None, **partitions):
    """The broker, its inventory and an administrator."""
    broker = await open_broker(disk or SimulatedDisk(), settings)
    for name, count in partitions.items():
        await broker.topics.create(name, count, None, {})
    return broker, broker.inventory, admin_of(broker)


@contextmanager
def refused(code, match=None):
    with pytest.raises(RefusedError, match=match) as caught:
        yield
    assert caught.value.code == code


async def pages_of(listing, field, *arguments, **options):
    pages, after = [], None
    while True:
        page = await listing(*arguments, after=after, **options)
        pages.append(getattr(page, field))
        if (after := page.next) is None:
            return pages


def names(rows):
    return [row.name for row in rows]


def values(found):
    return [message.content.value for message in found.messages]
