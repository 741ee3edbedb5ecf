"""All of the dashboard's routes."""

from fastapi import APIRouter

from siltmq.broker.core import BrokerCore
from siltmq.http.dashboard.assets import asset_routes
from siltmq.http.dashboard.browser import browser_pages
from siltmq.http.dashboard.doctor import doctor_pages
from siltmq.http.dashboard.groups import group_pages
from siltmq.http.dashboard.message import message_pages
from siltmq.http.dashboard.nodes import node_pages
from siltmq.http.dashboard.overview import overview_pages
from siltmq.http.dashboard.planner import planner_pages
from siltmq.http.dashboard.set_aside import set_aside_pages
from siltmq.http.dashboard.storage import storage_pages
from siltmq.http.dashboard.tenants import tenant_pages
from siltmq.http.dashboard.topics import topic_pages
from siltmq.http.pages import Outbox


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
