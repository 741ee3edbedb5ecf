"""The `siltmq_broker` fixture. pytest loads this on every run, so it imports the broker late."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from siltmq._embed.broker import Broker


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "siltmq(settings, rocketmq=False, rocketmq_grpc=False): sets up the siltmq_broker fixture",
    )


@pytest.fixture
def siltmq_broker(request: pytest.FixtureRequest) -> Iterator["Broker"]:
    """A running, empty broker for one test.

    Give it settings with `@pytest.mark.siltmq({"num.partitions": 3})` on a test, class or module.
    `rocketmq=True` and `rocketmq_grpc=True` in that marker turn those listeners on.
    """
    from siltmq._embed.broker import Broker

    settings: dict[str, object] = {}
    listeners: dict[str, bool] = {}
    for marker in reversed(list(request.node.iter_markers("siltmq"))):
        settings.update(*marker.args, **marker.kwargs.get("settings", {}))
        listeners.update({key: on for key, on in marker.kwargs.items() if key != "settings"})
    with Broker(None, settings, **listeners) as broker:
        yield broker
