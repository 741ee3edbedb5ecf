"""All of the dashboard's routes."""

from fastapi import APIRouter

from siltmq._broker.core import BrokerCore
from siltmq._http.dashboard.assets import asset_routes
from siltmq._http.dashboard.browser import browser_pages
from siltmq._http.dashboard.doctor import doctor_pages
from siltmq._http.dashboard.groups import group_pages
from siltmq._http.dashboard.message import message_pages
from siltmq._http.dashboard.nodes import node_pages
from siltmq._http.dashboard.overview import overview_pages
from siltmq._http.dashboard.planner import planner_pages
from siltmq._http.dashboard.set_aside import set_aside_pages
from siltmq._http.dashboard.storage import storage_pages
from siltmq._http.dashboard.tenants import tenant_pages
from siltmq._http.dashboard.topics import topic_pages
from siltmq._http.pages import Outbox


def dashboard_routes(core: BrokerCore, outbox: Outbox) -> list[APIRouter]:
    return [
        asset_routes(),
        topic_pages(core),
        group_pages(core),
        browser_pages(core),
        message_pages(core, outbox),
        set_aside_pages(core),
        overview_pages(core),
        storage_pages(core),
        node_pages(core),
        tenant_pages(core),
        doctor_pages(core),
        planner_pages(core),
    ]
