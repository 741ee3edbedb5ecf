"""Tries every route as nobody, as other tenants, without each right, and with just the rights."""

import re

import pytest
from fastapi.routing import iter_route_contexts
from starlette.responses import PlainTextResponse

from siltmq._broker.access import names as spelling
from siltmq._broker.access.rules import Operation, Resource, allow, full_rights
from siltmq._http.admission import rules
from tests.http.locked import ADMIN, Locked
from tests.http.rights_scene import TENANT, Scene
from tests.http.rights_table import ROWS, SECRET
from tests.support.access import LOCKED, admin_of, deny, key_file, password_of
from tests.support.rest import basic

TENANT_OF = {
    "insider": TENANT,
    "operator": "default",
    "neighbour": "default",
    "rival": "zeta",
    "chief": TENANT,
}
"""The rights of the first two change with each try. The last two have all in their tenants."""


def login_of(user):
    return basic(user, password_of(user))


def every_right(user):
    return [*full_rights(user), allow(user, Operation.ALL, Resource.CLUSTER)]


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    keys = key_file(tmp_path_factory.mktemp("keys"))
    # A check that is not given is due again at once.
    with Locked(LOCKED | keys | {"half.check.interval.ms": 1}) as locked:
        for user, tenant in TENANT_OF.items():
            locked.user(user, tenant, every_right(user) if user in ("rival", "chief") else None)
        yield locked


class Trial:
    def __init__(self, locked, row):
        self._locked, self._row, self._scene = locked, row, Scene(locked, row.stage)
        self._names = self._scene.names
        self._user = "insider" if row.who == "user" else "operator"
        self._shown = None if row.shows is None else self._names.fill(row.shows)

    def run(self):
        before = self._scene.snapshot()
        if self._row.who != "anybody":
            self._as_nobody()
            for outsider in "rival", "neighbour":
                self._as_outsider(outsider)
            self._without_each_need()
            assert self._scene.snapshot() == before
            self._without_each_filter(before)
        self._with_just_the_rights(before)

    def _ask(self, headers, names=None):
        status, _, text = self._locked.api(headers).exchange(
            *(names or self._names).request(self._row)
        )
        assert status < 500, text
        return status, text

    def _give(self, rights):
        async def give(core):
            await core.access.users.change(admin_of(core), self._user, acls=rights)

        self._locked.run(give)

    def _rules(self, make, rights):
        return [make(self._user, *right[:2], self._names.fill(right[2])) for right in rights]

    def _assert_denied(self, headers, wanted):
        status, text = self._ask(headers)
        assert status == wanted, text
        assert not re.search(f"{SECRET}|real-", text)
        method, path, _ = self._names.request(self._row)
        if method == "GET":
            assert self._locked.api(headers).exchange("HEAD", path)[0] == wanted

    def _as_nobody(self):
        self._assert_denied({"Siltmq-Tenant": TENANT}, 401)

    def _as_outsider(self, user):
        """It may work in its own tenant, but can't tell acme's names from unused ones."""
        login = login_of(user)
        self._assert_denied(login | {"Siltmq-Tenant": TENANT}, 403)
        if self._row.who != "user":
            self._assert_denied(login, 403)
            return
        for names in self._names, self._names.qualified():
            real, fake = self._ask_in_one_moment(login, names)
            assert _blurred(real) == _blurred(fake)

    def _ask_in_one_moment(self, login, names):
        """With real and with unused names. A page's charts may gain a point between the two."""
        is_read = self._row.route.startswith("GET ")
        for _ in range(5):
            real, fake = self._ask(login, names), self._ask(login, names.unused())
            assert SECRET not in real[1]
            if not is_read or _blurred(self._ask(login, names)) == _blurred(real):
                break
        return real, fake

    def _without_each_need(self):
        row, login = self._row, login_of(self._user)
        if row.who != "user":
            self._assert_denied(login_of("chief"), 403)
        if row.who == "admin":
            self._give(every_right(self._user))
            self._assert_denied(login, 403)
        for need in row.needs:
            others = full_rights(self._user) + self._rules(allow, row.needs)
            self._give(others + self._rules(deny, [need]))
            self._assert_denied(login, 403)
        if row.needs:
            self._give([])
            self._assert_denied(login, 403)

    def _without_each_filter(self, before):
        for right in self._row.filters:
            self._give(full_rights(self._user) + self._rules(deny, [right]))
            text = self._ask(login_of(self._user))[1]
            assert self._shown not in text if self._shown else self._scene.snapshot() == before

    def _with_just_the_rights(self, before):
        row = self._row
        self._give(self._rules(allow, row.needs + row.filters))
        login = {"anybody": {}, "admin": ADMIN}.get(row.who, login_of(self._user))
        status, text = self._ask(login)
        assert status == row.status, text
        # A backup holds every tenant's names as they are stored.
        assert f"@{TENANT}:" not in text or row.route == "POST /api/v1/backup"
        assert self._scene.snapshot() != before if self._shown is None else self._shown in text


def _blurred(reply):
    return reply[0], re.sub(r"real|fake|[0-9]{13}", "", reply[1])


def routes_without_a_row(app):
    routes = {
        f"{method} {route.path}"
        for route in iter_route_contexts(app.routes)
        for method in route.methods or ["ANY"]
    }
    return routes ^ {row.route for row in ROWS}


def test_the_table_has_every_route_and_every_route_a_rule(locked):
    assert not routes_without_a_row(locked.app)
    assert all(rules.rule_of(route.endpoint) for route in iter_route_contexts(locked.app.routes))


@pytest.mark.parametrize("row", ROWS, ids=lambda row: f"{row.route} {row.stage}".strip())
def test_a_route_serves_those_with_its_rights_and_nobody_else(locked, row):
    Trial(locked, row).run()


def test_a_route_without_a_rule_is_denied_to_all_and_missed_in_the_table(locked):
    called, routes = [], list(locked.app.routes)

    async def forgetful():
        called.append(True)

    locked.app.post("/forgetful")(forgetful)
    locked.app.mount("/mounted", PlainTextResponse(SECRET))
    try:
        for asked in ("POST", "/forgetful"), ("GET", "/mounted/file"):
            assert locked.api(ADMIN).ask(*asked) == (403, {"detail": rules.NO_RULE})
        assert routes_without_a_row(locked.app) == {"POST /forgetful", "ANY /mounted"}
        assert not called
    finally:
        locked.app.routes[:] = routes


@pytest.mark.parametrize("fault", ["a lax rule", "a name that is taken as qualified"])
def test_the_table_notices(locked, monkeypatch, fault):
    row = next(row for row in ROWS if row.route == "GET /api/v1/topics/{topic}/messages")
    if fault == "a lax rule":
        (route,) = (r for r in iter_route_contexts(locked.app.routes) if r.name == "find_messages")
        monkeypatch.setattr(route.endpoint, "siltmq_rule", lambda caller, path: None)
    else:
        qualify = spelling.qualify
        monkeypatch.setattr(spelling, "qualify", lambda t, n: n if "@" in n else qualify(t, n))
    with pytest.raises(AssertionError, match=SECRET):
        Trial(locked, row).run()
