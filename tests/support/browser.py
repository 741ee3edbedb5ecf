"""Real Chromium on the dashboard. A test fails on any console error or foreign request.

def test_something(server):
    with visiting(server, login=("ann", "secret")) as page:
        page.goto("/topics")
        expect(page.get_by_role("heading", level=1)).to_have_text("Topics")
"""

import asyncio
import atexit
import functools
import re
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support import programs

PATIENCE_MS = 60_000
PHONE = {"viewport": {"width": 390, "height": 800}}
_QUIET = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)

expect.set_options(timeout=PATIENCE_MS)


@contextmanager
def _in_playwrights_loop(loop):
    """Playwright leaves its loop marked as running, which would break every later asyncio.run."""
    asyncio._set_running_loop(loop)
    try:
        yield
    finally:
        asyncio._set_running_loop(None)


@functools.cache
def _browser():
    """One for the whole session."""
    path = programs.require(programs.chromium)
    with _in_playwrights_loop(None):
        playwright = sync_playwright().start()
        browser = playwright.chromium.launch(executable_path=path, args=_QUIET)
        loop = asyncio.get_running_loop()

    @atexit.register
    def close():
        with _in_playwrights_loop(loop):
            browser.close()
            playwright.stop()

    return browser, loop


@contextmanager
def visiting(broker, login=None, statuses=(), **options):
    """A page in a context of its own, whose addresses are relative to the broker's HTTP port.

    `statuses` are the errors that the test provokes, such as 403 or "ERR_CONNECTION_REFUSED".
    `options` are those of Playwright's `new_context`: `java_script_enabled`, `color_scheme`, ...
    """
    browser, loop = _browser()
    origin, complaints = broker.http_url, []
    if login:
        options["http_credentials"] = {"username": login[0], "password": login[1]}

    def note_message(message):
        failure = re.match(r"Failed to load resource: .*?(\d{3}|ERR_\w+)", message.text)
        if message.type == "error" and not (failure and failure[1] in map(str, statuses)):
            complaints.append(f"{message.text} at {message.location['url']}")

    def note_request(request):
        if not request.url.startswith(f"{origin}/"):
            complaints.append(f"a request to {request.url}")

    def note_dialog(dialog):
        complaints.append(f"a script opened a dialog: {dialog.message}")
        dialog.dismiss()

    with _in_playwrights_loop(loop), browser.new_context(base_url=origin, **options) as context:
        context.set_default_timeout(PATIENCE_MS)
        context.on("console", note_message)  # Chromium reports violations of the CSP here
        context.on("weberror", lambda error: complaints.append(str(error.error)))
        context.on("request", note_request)
        context.on("dialog", note_dialog)
        yield context.new_page()
    assert not complaints, complaints


def is_wider_than_the_window(page):
    return page.evaluate("document.documentElement.scrollWidth > window.innerWidth")
