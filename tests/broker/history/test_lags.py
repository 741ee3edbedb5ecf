import asyncio

from siltmq._broker.history.lags import Lags
from siltmq._broker.statistics import data_ledgers
from siltmq._errors import ErrorCode, RefusedError
from tests.broker.inventory.scenes import broker_with
from tests.support.direct import commit_offset, produce
from tests.support.simulation import simulated


@simulated
async def test_lag_follows_the_coordinator_however_long_a_survey_rests(monkeypatch):
    broker, _, _ = await broker_with(t=1)
    await produce(broker, "t", [b"x"] * 5)
    await commit_offset(broker, "g", "t", 1)

    async def slow_ledgers():
        await asyncio.sleep(1)
        return await data_ledgers(broker.shards, None)

    def refuse():
        raise RefusedError(ErrorCode.NOT_COORDINATOR, "it has moved")

    lags = Lags(broker, broker.node_id, slow_ledgers)
    await lags.refresh(1000)
    assert lags.total == 4
    monkeypatch.setattr(broker.groups, "check_available", refuse)
    await lags.refresh(1000)
    assert lags.total is None
