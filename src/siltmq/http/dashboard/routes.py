"""All of the dashboard's routes."""

from fastapi import APIRouter

from siltmq.broker.core import BrokerCore
from siltmq.http.dashboard.assets import asset_routes


def dashboard_routes(core: BrokerCore) -> list[APIRouter]:
    return [
        asset_routes(),
    ]
