import asyncio
import json
import select
import subprocess
from contextlib import ExitStack, suppress

import pytest

from siltmq._broker.access.rules import Operation, Resource, allow
from siltmq._broker.core import BrokerCore
from siltmq._http.admission import visits
from tests.http.locked import ADMIN, Locked, until
from tests.http.test_metrics import samples
from tests.support import access, programs
from tests.support.access import LOCKED, deny, password_of
from tests.support.certificates import Authority
from tests.support.rest import Api, basic, bearer

MAX_STRANGERS = 8


@pytest.fixture(scope="module")
def locked():
    with Locked(LOCKED | {"auth.max.pending.logins.per.ip": MAX_STRANGERS}) as locked:
        locked.user("ann").post("topics/orders/messages", value="of acme")
        yield locked


def is_closed(connection):
    with suppress(ConnectionResetError):
        while connection.recv(4096):
            pass
    return True


def test_curl_logs_in_with_a_password_or_a_token_and_when_it_is_challenged(locked):
    token, password = locked.run(access.make_token, "ann"), f"ann:{password_of('ann')}"
    url = f"{locked.broker.http_url}/api/v1/topics/orders/messages"
    curl = [programs.require(programs.curl), "-q", "--noproxy", "*", "-sSf", url]
    for login in (
        ["-u", password],
        ["--anyauth", "--no-ntlm", "-u", password],
        ["-u", f"ann:{token}"],
        ["-H", f"Authorization: Bearer {token}"],
        ["--oauth2-bearer", token],
    ):
        reply = subprocess.run([*curl, *login], capture_output=True, check=True, timeout=60)
        assert json.loads(reply.stdout)["messages"][0]["value"] == "of acme"


def test_every_wrong_login_gets_a_challenge_and_no_secret_is_repeated_or_logged(locked, caplog):
    caplog.set_level("DEBUG")
    details = []
    for headers in (
        basic("ann", "a-wrong-secret"),
        basic("a-wrong-secret", "a-wrong-secret"),
        bearer("silt_a-wrong-secret"),
        *({"Authorization": text} for text in ("Basic a-wrong-secret", "Basic /w==", "Basic")),
        *({"Authorization": text} for text in ("Digest a-wrong-secret", "Bearer \xff", "")),
        {},
    ):
        status, replied, text = locked.api(headers).exchange("GET", "/nowhere")
        challenges = [each.split()[0] for each in replied.get_all("WWW-Authenticate")]
        assert (status, challenges) == (401, ["Basic", "Bearer"])
        details.append(text)
    assert details[0] == details[1] == details[2]
    assert '"action": "login", "outcome": "failed"' in caplog.text
    assert "a-wrong-secret" not in caplog.text + "".join(details)


@pytest.mark.parametrize(("user", "status"), [(None, b"401"), ("reader", b"403")])
def test_the_answer_comes_before_the_body_is_asked_for(locked, user, status):
    login = ""
    if user:
        locked.user(user, acls=[allow(user, Operation.READ, Resource.TOPIC)])
        login = f"Authorization: {basic(user, password_of(user))['Authorization']}\r\n"
    with locked.api().connect() as client:
        head = "POST /api/v1/topics/orders/messages HTTP/1.1\r\nHost: localhost\r\n"
        head += "Content-Type: application/json\r\nContent-Length: 99999\r\n"
        client.sendall(f"{head}{login}Expect: 100-continue\r\n\r\n".encode())
        assert client.recv(12) == b"HTTP/1.1 " + status


def test_a_login_does_not_outlast_its_request(locked):
    with locked.api().connect() as client:
        head = "GET /openapi.json HTTP/1.1\r\nHost: localhost\r\n"
        login = f"Authorization: {ADMIN['Authorization']}\r\n"
        client.sendall(f"{head}{login}\r\n{head}Connection: close\r\n\r\n".encode())
        replies = client.makefile("rb").read()
    assert replies.startswith(b"HTTP/1.1 200")
    assert replies.count(b"HTTP/1.1 401") == 1


def test_strangers_displace_each_other_and_never_a_user(locked):
    ann = locked.api(basic("ann", password_of("ann")))
    ann.post("topics", name="awaited")
    poll = ann.begin("POST", "groups/patient/receive", {"topic": "awaited", "wait": "60s"})
    until(lambda: ann.ask("GET", "groups/patient")[0] == 200)
    with ExitStack() as stack:
        idle = [stack.enter_context(ann.connect()) for _ in range(visits.MAX_SEATS + 50)]
        assert all(map(is_closed, idle[:-MAX_STRANGERS]))
        ann.post("topics/awaited/messages", value="at last")
    assert ann.finish(poll)[1]["messages"][0]["value"] == "at last"


def test_a_stranger_has_little_room_for_headers(locked):
    with locked.api().connect() as client:
        client.sendall(b"GET /healthz HTTP/1.1\r\nX: " + b"x" * 17_000)
        assert client.recv(12) == b"HTTP/1.1 400"


def test_a_stranger_has_little_time_and_a_slowed_login_ends_with_its_connection():
    settings = {"auth.login.timeout.ms": 300, "auth.failure.delay.ms": "60s"}

    async def count_tasks(core):
        return sum("run_asgi" in repr(task) for task in asyncio.all_tasks())

    with Locked(LOCKED | settings) as locked, locked.api().connect() as silent:
        with pytest.raises(ConnectionError):
            locked.api(basic("ann", "wrong")).exchange("GET", "/metrics")
        assert is_closed(silent)
        until(lambda: locked.run(count_tasks) == 0)


@pytest.mark.parametrize("loss", ["user", "token", "right"])
def test_a_poll_ends_with_its_user_token_or_right_and_takes_nothing(locked, loss):
    name = f"loses-{loss}"
    locked.user(name).post("topics", name=name)
    token = locked.run(access.make_token, name)
    api, admin = locked.api(bearer(token)), locked.api(ADMIN | {"Siltmq-Tenant": "acme"})
    poll = api.begin("POST", f"groups/{name}/receive", {"topic": name, "wait": "60s"})
    until(lambda: admin.ask("GET", f"groups/{name}")[0] == 200)

    async def lose(core):
        if loss == "user":
            await core.access.users.remove(access.admin_of(core), name)
        elif loss == "token":
            (token_id,) = core.catalog.access.users[name].tokens
            await core.access.credentials.remove_token(access.admin_of(core), name, token_id)
        else:
            await access.add_acls(core, "acme", deny(name, Operation.READ, Resource.TOPIC, name))

    locked.run(lose)
    admin.post(f"topics/{name}/messages", value="too late")
    assert api.finish(poll) == (200, {"messages": []})
    assert api.ask("GET", f"topics/{name}/messages")[0] == (403 if loss == "right" else 401)


def test_a_body_that_arrives_after_its_right_has_gone_is_not_stored(locked):
    locked.user("slow").post("topics", name="slow")
    with locked.api().connect() as client:
        head = "POST /api/v1/topics/slow/messages HTTP/1.1\r\nHost: localhost\r\n"
        head += f"Authorization: {basic('slow', password_of('slow'))['Authorization']}\r\n"
        head += "Content-Type: application/json\r\nContent-Length: 14\r\n"
        client.sendall(f"{head}Expect: 100-continue\r\n\r\n".encode())
        assert client.recv(100).startswith(b"HTTP/1.1 100")
        locked.run(access.add_acls, "acme", deny("slow", Operation.WRITE, Resource.TOPIC))
        client.sendall(b'{"value": "x"}')
        assert client.recv(12) == b"HTTP/1.1 403"


def test_only_an_administrator_acts_in_another_tenant(locked):
    def status(login, tenant):
        return locked.api(login | {"Siltmq-Tenant": tenant}).ask("GET", "topics/orders")[0]

    ann = basic("ann", password_of("ann"))
    assert [status(ADMIN, tenant) for tenant in ("acme", "default", "none")] == [200, 404, 404]
    assert [status(ann, tenant) for tenant in ("acme", "default", "none")] == [200, 403, 403]


def test_health_is_told_to_anybody_and_its_reasons_only_to_operators(locked, monkeypatch):
    monkeypatch.setattr(BrokerCore, "problems", lambda core: ["@zeta:secret-0 is offline"])
    describing = [allow("watcher", Operation.DESCRIBE, Resource.CLUSTER)]
    of_tenant = locked.user("chief", acls=[allow("chief", Operation.ALL, Resource.CLUSTER)])
    for api in locked.api(), of_tenant:
        assert api.ask("GET", "/healthz") == (503, {"status": "failing", "problems": []})
    assert locked.user("watcher", "default", describing).ask("GET", "/healthz")[1]["problems"]


def test_metrics_show_a_user_what_it_may_describe_and_a_scraper_all(locked, monkeypatch):
    for tenant, topic, group in (
        ("m1", "a", "a"),
        ("m1", "a", "b"),
        ("m1", "b", "a"),
        ("m2", "a", "a"),
    ):
        locked.run(access.make_tenant, tenant)
        admin = locked.api(ADMIN | {"Siltmq-Tenant": tenant})
        admin.post(f"topics/{topic}/messages", messages=[{"value": "x"}] * int(tenant[1]) * 9)
        admin.post(f"groups/{group}/reset", topic=topic, to="start", create_as="consumer")

    def lags(api):
        found = samples(api.exchange("GET", "/metrics")[2])
        named = {key[1:] for key in found if key[0] == "siltmq_consumer_lag_messages"}
        return {key for key in named if key[1] in ("m1", "m2")}, "siltmq_topics" in found

    narrow = [
        allow("narrow", Operation.DESCRIBE, each, "a") for each in (Resource.TOPIC, Resource.GROUP)
    ]
    scraper = locked.user(
        "scraper", "default", [allow("scraper", Operation.DESCRIBE, Resource.CLUSTER)]
    )
    of_m1 = {("a", "m1", "a"), ("b", "m1", "a"), ("a", "m1", "b")}
    assert lags(scraper) == ({*of_m1, ("a", "m2", "a")}, True)
    assert lags(locked.user("narrow", "m1", narrow)) == ({("a", "m1", "a")}, False)
    assert lags(locked.user("plain", "default")) == (set(), False)
    monkeypatch.setattr("siltmq._http.metrics.scrape.MAX_LAG_SERIES", 3)  # and m2 has the largest
    assert lags(locked.user("wide", "m1")) == (of_m1, False)


def test_only_administrators_reach_the_topic_that_has_all_tenants_traces(locked):
    ann, user = locked.api(basic("ann", password_of("ann"))), locked.user("curious", "default")
    ann.post("topics", name="traced", settings={"trace.enable": True})
    ann.post("topics/traced/messages", key="k", value="x")
    assert ann.get("topics/traced/traces?key=k")["messages"][0]["topic"] == "traced"
    assert locked.api(ADMIN).get("topics/__silt_traces/messages")["messages"]
    assert ann.ask("GET", "topics/__silt_traces/messages")[0] in (403, 404)
    for asked in (
        ("GET", "topics/__silt_traces/messages"),
        ("POST", "groups/g/receive", {"topic": "__silt_traces"}),
        ("POST", "topics", {"name": "peek", "settings": {"view.source": "__silt_traces"}}),
        ("PATCH", "topics/__silt_traces/settings", {"retention.ms": 1}),
    ):
        assert user.ask(*asked)[0] == 403


def test_a_tenant_over_its_rates_or_connections_is_told_when_to_come_back(locked):
    api = locked.user("hasty", "slowed")
    locked.run(access.make_tenant, "slowed", produce_bytes_per_s=1000, fetch_bytes_per_s=1000)
    api.post("topics/t/messages", value="x" * 100_000)
    assert len(api.get("topics/t/messages")["messages"]) == 1
    for asked in (
        ("POST", "topics/t/messages", {"value": "x"}),
        ("POST", "topics/t/half", {"value": "x", "group": "p"}),
        ("POST", "groups/g/receive", {"topic": "t"}),
        *(("GET", f"topics/t/{what}") for what in ("messages", "delayed", "traces?id=0-0")),
    ):
        status, headers, _ = api.exchange(*asked)
        assert (status, int(headers["Retry-After"]) > 1) == (429, True)
    unlimited = {"produce_bytes_per_s": None, "fetch_bytes_per_s": None}
    locked.run(access.make_tenant, "slowed", max_connections=1, **unlimited)
    until(lambda: api.ask("GET", "topics/t")[0] == 200)
    holder = api.begin("GET", "topics/t/messages")
    until(lambda: api.ask("GET", "topics/t")[0] == 429)
    assert api.finish(holder)[0] in (200, 429)


def test_administrative_acts_and_denials_are_audited(locked, caplog):
    caplog.set_level("INFO", "siltmq.audit")
    api = locked.user("audited")
    api.post("topics", name="noted")
    api.patch("topics/noted/settings", {"retention.ms": 5000})
    api.patch("groups/noted/settings", {"share.ordered": True})
    api.post("groups/noted/reset", topic="noted", to="end", create_as="share")
    api.post("groups/noted/dead-letters/resend")
    assert api.ask("POST", "cluster/rebalance")[0] == 403
    events = [json.loads(each.message) for each in caplog.records if each.name == "siltmq.audit"]
    told = [(e["action"], e["outcome"]) for e in events if e["user"] == "audited"]
    acts = "create topic", "change topic settings", "change group settings", "reset group"
    assert [each for each in told if each[1] != "allowed"] == [
        *((act, "done") for act in (*acts, "resend dead letters")),
        ("alter cluster", "denied"),
    ]
    counted = samples(locked.api(ADMIN).exchange("GET", "/metrics")[2])
    assert counted["siltmq_audit_events_total", "denied"] >= 1


def test_an_open_broker_takes_a_login_for_what_it_is():
    with Locked(access.QUICK) as open_broker:
        open_broker.user("ann").post("topics", name="orders")
        assert open_broker.api().ask("GET", "topics/orders")[0] == 404
        assert open_broker.api({"Siltmq-Tenant": "acme"}).ask("GET", "topics/orders")[0] == 200
        assert open_broker.api(basic("ann", "wrong")).ask("GET", "topics/orders")[0] == 401


def test_a_client_certificate_logs_in_unless_a_header_does(tmp_path):
    authority = Authority(tmp_path)
    with Locked(
        LOCKED | authority.broker_settings("optional"), authority.client_context()
    ) as locked:
        locked.run(access.make_user, "ann", "acme")

        def status(name, headers=None):
            context = authority.client_context(name and authority.issue(name))
            return Api(locked.broker, headers, context).ask("GET", "cluster")[0]

        assert [status(name) for name in ("ann", "admin", "nobody", None)] == [403, 409, 401, 401]
        assert status("admin", basic("ann", password_of("ann"))) == 403
        assert status("admin", basic("ann", "wrong")) == 401


@pytest.mark.parametrize(
    ("limit", "status"), [("admission.visits.MAX_SEATS", 503), ("polls.MAX_WAITING", 429)]
)
def test_a_tenant_that_holds_every_place_yields_one_to_another(monkeypatch, limit, status):
    monkeypatch.setattr(f"siltmq._http.{limit}", 4)
    waiting = "POST", "groups/g/receive", {"topic": "t", "wait": "60s"}
    with Locked(LOCKED) as locked:
        loud, quiet = locked.user("loud"), locked.user("quiet", "zeta")
        for tenant in "acme", "zeta":
            locked.run(lambda core, name: core.topics.create(name, 1, None, {}), f"@{tenant}:t")
        held = [loud.begin(*waiting) for _ in range(5)]
        (refused,) = select.select([each.sock for each in held], [], [], 60)[0]
        held.sort(key=lambda each: each.sock is refused)
        assert loud.finish(held.pop())[0] == status
        poll = quiet.begin(*waiting)
        assert len(select.select([each.sock for each in held], [], [], 60)[0]) == 1
        quiet.post("topics/t/messages", value="served")
        assert quiet.finish(poll)[1]["messages"][0]["value"] == "served"
        for each in held:
            each.close()


def test_a_tenant_can_be_emptied_over_http_and_views_are_named_to_who_may_list_them(locked):
    deleting = [allow("dee", Operation.DELETE, Resource.TOPIC, "t")]
    dee, admin = locked.user("dee", "brief", deleting), locked.api(ADMIN)
    inside = locked.api(ADMIN | {"Siltmq-Tenant": "brief"})
    view = {"name": "hidden", "settings": {"view.source": "t", "view.filter": "a"}}
    for body in {"name": "t"}, view:
        assert inside.ask("POST", "topics", body)[0] == 201
    assert dee.ask("DELETE", "topics/t") == (409, {"detail": "delete the topic's views first"})
    assert inside.ask("DELETE", "topics/t")[1] == {"detail": "delete the views of t first: hidden"}
    assert admin.ask("DELETE", "topics/hidden")[0] == 404
    assert inside.ask("DELETE", "topics/hidden") == (200, {"deleted": "hidden"})
    assert [dee.ask("DELETE", "topics/t")[0] for _ in range(2)] == [200, 404]
    assert [admin.ask("DELETE", path)[0] for path in ("users/dee", "tenants/brief")] == [200, 200]


@pytest.mark.parametrize("login", [None, "Basic !", "Digest x"])
def test_a_request_that_offers_no_credential_to_judge_is_audited(locked, login):
    totals = locked.core.access.audit.totals
    before, headers = totals["denied"], {"Authorization": login} if login else {}
    assert locked.api(headers).ask("GET", "topics/orders")[0] == 401
    assert locked.api().ask("GET", "/healthz")[0] == 200
    assert totals["denied"] == before + 1
