"""The frame, the overview and the pages under Operations, in Chromium, on a locked broker."""

import re
from dataclasses import replace

import pytest

from tests.http.locked import ADMIN, Locked, until
from tests.support import access
from tests.support.browser import expect, visiting
from tests.support.rest import basic

AS_ADMIN = access.ADMIN, access.ADMIN_PASSWORD
AS_ANN = "ann", access.password_of("ann")
HOSTILE = "<img src=x onerror=alert(1)>"
REFRESH_MS = 5000


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    settings = {
        "history.interval.ms": 200,
        "log.segment.bytes": "64KiB",
        "settle.after.ms": "1d",
        "tier.warm.dir": tmp_path_factory.mktemp("warm") / HOSTILE,
    }
    with Locked(access.LOCKED | settings) as locked:
        admin = locked.api(ADMIN)
        admin.post("tenants", name="acme", max_queues=4)
        ann = locked.user("ann", "acme")
        ann.post("topics", name="invoices", partitions=3)
        ann.post("topics/invoices/messages", value="one")
        assert ann.ask("POST", "topics", {"name": "more", "partitions": 2})[0] == 409
        admin.post("topics", name="idle")
        until(lambda: 0 in admin.get("history?span=5m")["series"]["messages_in_per_s"])
        for _ in range(4):
            admin.post("topics/orders/messages", messages=[{"value": "x" * 5000}] * 10)
        until(lambda: any(admin.get("history?span=5m")["series"]["produce_p99_s"]))
        yield locked


def navigation(page):
    return page.get_by_role("navigation", name="Pages").get_by_role("link")


def chart(page, title):
    return page.locator(".chart", has=page.get_by_text(title, exact=True))


def topics(page):
    return page.locator("tbody td:first-child a")


def test_the_overview_has_its_charts_and_the_busiest_topics_without_a_script(locked):
    with visiting(locked.broker, AS_ADMIN, java_script_enabled=False) as page:
        page.goto("/")
        expect(topics(page)).to_have_text(["orders", "idle"])
        expect(page.locator(".health h2")).to_have_text("Healthy")
        expect(page.locator("#theme")).to_be_hidden()
        page.get_by_role("link", name="5m", exact=True).click()
        expect(page.locator(".choices [aria-current]")).to_have_text("5m")
        expect(page.locator(".chart")).to_have_count(9)
        for title in "Messages", "Throughput", "Produce latency", "Fsync time", "Utilisation":
            peak = chart(page, title).get_by_role("img")
            expect(peak).to_have_attribute("aria-label", re.compile(r"at most .*[1-9]"))


def test_a_tenants_user_sees_only_its_own_and_no_page_that_it_may_not_use(locked):
    with visiting(locked.broker, AS_ANN, statuses=[403]) as page:
        page.goto("/")
        expect(topics(page)).to_have_text(["invoices"])
        expect(page.locator(".chart-title")).to_have_text(["Messages", "Throughput", "Lag"])
        assert not {"Storage", "Nodes"} & set(navigation(page).all_inner_texts())
        page.goto("/tenants")
        expect(page.get_by_role("heading", level=2)).to_have_text(["acme"])
        expect(page.get_by_role("meter", name="Queues")).to_have_attribute("aria-valuenow", "75.0")
        expect(page.get_by_text("1 refusal")).to_be_visible()
        assert page.goto("/?tenant=default").status == 403
        expect(page.get_by_role("alert")).to_contain_text("only an administrator")


def test_an_administrator_looks_at_a_tenant_until_it_leaves(locked):
    with visiting(locked.broker, AS_ADMIN) as page:
        page.goto("/tenants?search=ACM")
        page.get_by_role("link", name="Look at this tenant").click()
        expect(topics(page)).to_have_text(["invoices"])
        expect(page.locator(".chart")).to_have_count(3)
        for link in navigation(page).all():
            assert link.get_attribute("href").endswith("?tenant=acme")
        page.get_by_role("link", name="Leave it").click()
        expect(page.get_by_role("heading", level=2)).to_have_text(["acme", "default"])


def test_the_storage_map_draws_each_file_and_leads_to_its_shard(locked):
    (node,) = locked.api(ADMIN).get("storage")["nodes"]
    largest = node["shards"][0]
    files = locked.api(ADMIN).get(f"storage/nodes/1/shards/{largest['id']}")["files"]
    assert len(files) > 1
    with visiting(locked.broker, AS_ADMIN) as page:
        page.goto("/storage")
        expect(page.locator(".disk h2")).to_have_text(["Hot disk", "Warm disk"])
        expect(page.locator(".disk").last).to_contain_text(HOSTILE)
        plot = page.locator(".map").get_by_label(largest["name"])
        expect(plot.locator("rect")).to_have_count(sum(each["size_bytes"] > 0 for each in files))
        part, whole = plot.bounding_box(), page.locator(".map").bounding_box()
        share = part["width"] * part["height"] / (whole["width"] * whole["height"])
        stored_bytes = sum(node["bytes_by_tier"].values())
        assert share == pytest.approx(largest["size_bytes"] / stored_bytes, abs=0.02)
        plot.locator("rect").last.click()
        expect(page.locator("tbody td:first-child")).to_have_text([each["name"] for each in files])


def test_the_disk_that_fills_first_is_on_the_overview(locked, monkeypatch):
    own_forecasts = locked.core.history.own_forecasts

    async def with_a_filling_disk():
        hot, warm = await own_forecasts()
        return [hot, replace(warm, outlook="fills", days_until_full=2.5)]

    monkeypatch.setattr(locked.core.history, "own_forecasts", with_a_filling_disk)
    for path in "/", "/storage":
        assert 'warn">Full in 2.5 d<' in locked.api(ADMIN).exchange("GET", path)[2]


def test_tenants_come_in_pages(locked, monkeypatch):
    monkeypatch.setattr("siltmq._http.dashboard.tenants._TENANTS_PER_PAGE", 1)
    path, names = ["/tenants"], []
    while path:
        text = locked.api(ADMIN).exchange("GET", path[0])[2]
        names.append(re.findall(r"<h2><bdi>(\w+)", text))
        path = re.findall(r'rel="next" href="([^"]+)', text)
    assert names == [["acme"], ["default"]]


def test_the_planner_names_a_wrong_field_plans_and_takes_the_brokers_figures(locked):
    with visiting(locked.broker, AS_ADMIN, statuses=[400], java_script_enabled=False) as page:
        page.goto("/planner")
        for name, text in {"size": "4 kb", "rate": "20,000", "retention": HOSTILE}.items():
            page.fill(f"[name={name}]", text)
        page.get_by_role("button", name="Plan").click()
        expect(page.get_by_role("alert")).to_contain_text(HOSTILE)
        page.fill("[aria-invalid]", "3 days")
        page.keyboard.press("Enter")
        expect(page.locator(".stat", has_text="Written a day")).to_contain_text("6.91 TB")
        page.get_by_role("link", name="Fill in from this broker").click()
        expect(page.locator("[name=retention]")).to_have_value("7d")
        assert 4000 < int(page.input_value("[name=size]")) < 5100


def test_a_finding_is_on_the_overview_and_with_its_remedy_on_the_doctors_page(locked, monkeypatch):
    monkeypatch.setattr(locked.core.shards, "problems", lambda: [f"{HOSTILE} is damaged"])
    fault = locked.api(ADMIN).get("doctor")["findings"][0]
    with visiting(locked.broker, AS_ADMIN) as page:
        page.goto("/")
        expect(page.locator(".health")).to_contain_text(f"1 problem {HOSTILE} is damaged")
        expect(page.locator("#findings")).to_contain_text(fault["summary"])
        page.get_by_role("link", name="Ask the doctor").click()
        finding = page.get_by_role("article").first
        expect(finding.get_by_role("listitem")).to_have_text(fault["evidence"])
        expect(finding).to_contain_text(fault["remedy"].replace("`", ""))


def test_the_theme_follows_the_system_until_it_is_switched(locked):
    light, dark = "rgb(246, 245, 241)", "rgb(15, 19, 23)"
    with visiting(locked.broker, AS_ADMIN, color_scheme="dark") as page:
        page.goto("/planner")
        expect(page.locator("body")).to_have_css("background-color", dark)
        page.click("#theme")
        page.reload()
        expect(page.locator("body")).to_have_css("background-color", light)


def test_a_refresh_spares_typing_scrolling_and_a_selection_and_tells_of_silence(locked):
    admin, options = locked.api(ADMIN), {"viewport": {"width": 900, "height": 300}}
    with visiting(locked.broker, AS_ADMIN, ["ERR_CONNECTION_REFUSED"], **options) as page:
        loading = set()
        page.on("request", lambda request: loading.add(request))
        for ending in "requestfinished", "requestfailed":
            page.on(ending, lambda request: loading.discard(request))

        def advance():
            if not loading:  # or the page would give up on a reply that takes a moment
                page.clock.fast_forward(REFRESH_MS)

        def refresh_until(is_so):
            until(lambda: advance() or is_so())

        page.clock.install()
        page.goto("/tenants")
        search, fresh = page.get_by_role("searchbox"), page.get_by_role("region", name="zeta")
        search.fill("half a na")
        page.evaluate(
            "scrollTo(0, 120); getSelection().selectAllChildren(main.querySelector('h2'))"
        )
        admin.post("tenants", name="zeta")
        page.evaluate("refresh()")
        assert (page.evaluate("String(getSelection())"), fresh.count()) == ("acme", 0)

        page.evaluate(
            "getSelection().empty(); main.querySelector('input').focus({preventScroll: true})"
        )
        refresh_until(fresh.count)
        expect(search).to_have_value("half a na")
        expect(search).to_be_focused()
        assert page.evaluate("scrollY") == 120
        admin.ask("DELETE", "tenants/zeta")
        refresh_until(lambda: not fresh.count())

        page.route("**/tenants", lambda route: route.abort("connectionrefused"))
        refresh_until(page.get_by_text("The broker doesn't answer").is_visible)
        page.unroute("**/tenants")
        refresh_until(page.get_by_role("alert").is_hidden)


@pytest.mark.parametrize(
    ("path", "status", "detail"),
    [
        ("/nowhere", 404, "there is no page at this address"),
        ("/?span=year", 400, "span: "),
        ("/?node=7", 404, "there is no node 7"),
        ("/?tenant=nobody", 404, "the tenant does not exist"),
        ("/tenants?after=-1", 400, "after: "),
        ("/storage?after=%3Cb%3E", 400, "&lt;b&gt;"),
        ("/storage/nodes/1/shards/999", 404, "no shard 999"),
    ],
)
def test_a_bad_address_gets_a_page_that_says_why(locked, path, status, detail):
    got, headers, text = locked.api(ADMIN | {"Accept": "text/html"}).exchange("GET", path)
    assert (got, headers.get_content_type()) == (status, "text/html")
    assert detail in text


def test_the_api_still_refuses_in_json_and_a_stranger_is_asked_to_log_in(locked):
    assert locked.api(ADMIN | {"Accept": "text/html"}).ask("GET", "nowhere")[0] == 404
    for login in {}, basic("ann", "wrong"):
        status, headers, _ = locked.api(login).exchange("GET", "/")
        assert (status, headers["WWW-Authenticate"].split()[0]) == (401, "Basic")


def test_only_a_file_of_the_current_version_may_be_cached(locked):
    _, headers, text = locked.api(ADMIN).exchange("GET", "/planner")
    assert (headers["Cache-Control"], headers["X-Content-Type-Options"]) == ("no-store", "nosniff")
    assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]
    sheet = re.search(r"/static/dashboard.css\?v=\w+", text)[0]
    assert "immutable" in locked.api(ADMIN).exchange("GET", sheet)[1]["Cache-Control"]
    assert locked.api(ADMIN).exchange("GET", f"{sheet}0")[1]["Cache-Control"] == "no-store"


def test_markup_that_got_into_a_page_could_not_run_and_would_fail_its_test(locked):
    def smuggle():
        with visiting(locked.broker, AS_ADMIN) as page:
            page.goto("/planner")
            with page.expect_console_message():
                page.evaluate(
                    "main.innerHTML = '<p onclick=\"main.id = 1\"></p>'; main.firstChild.click()"
                )
            assert page.locator("#main").count()

    with pytest.raises(AssertionError, match="Content Security Policy"):
        smuggle()
