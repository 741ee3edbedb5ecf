"""The dashboard's buttons, for users with different rights and tenants."""

import pytest
from playwright.sync_api import expect

from siltmq._broker.access.rules import Operation, Resource, allow
from tests.http.locked import ADMIN, Locked
from tests.support import access
from tests.support.browser import visiting

pytestmark = pytest.mark.long


def test_a_reader_gets_no_button_and_an_administrators_acts_in_the_tenant_that_it_looks_at():
    with Locked(access.LOCKED) as locked:
        locked.user("ann", "acme", [allow("ann", Operation.READ, Resource.TOPIC, "orders")])
        apis = {name: locked.api(ADMIN | {"Siltmq-Tenant": name}) for name in ("acme", "default")}
        for name, api in apis.items():
            api.post("topics/orders/messages", value=f"timer of {name}", delay="1d")

        with visiting(locked.broker, ("ann", access.password_of("ann"))) as page:
            page.goto("/topics/orders/held")
            expect(page.locator("tbody")).to_contain_text("timer of acme")
            assert page.locator("form.action").count() == 0

        with visiting(locked.broker, (access.ADMIN, access.ADMIN_PASSWORD)) as page:
            page.goto("/held?tenant=acme")
            page.get_by_role("link", name="orders").click()
            page.get_by_role("link", name="0-0").click()
            expect(page.locator("#value")).to_have_text("timer of acme")
            page.locator("main").get_by_role("button", name="Cancel timer").click()
            page.get_by_role("dialog").get_by_role("button", name="Cancel timer").click()
            expect(page.locator("main")).to_contain_text("None are held")
        left = {
            name: len(api.get("topics/orders/delayed")["messages"]) for name, api in apis.items()
        }
        assert left == {"acme": 0, "default": 1}
