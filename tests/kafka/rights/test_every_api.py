"""Tries each row of the table on a real listener, as everyone who could send it."""

import dataclasses
from typing import NamedTuple

import pytest
from kio.schema.errors import ErrorCode

from siltmq._broker.access.caller import Caller
from siltmq._broker.access.rules import Operation, Resource, allow
from siltmq._kafka import api as declaring
from siltmq._kafka import rights
from siltmq._kafka.dispatch import APIS
from tests.kafka.locked import boss_rights
from tests.kafka.rights.scenes import OFFSET, SECRET, Scene, picture, with_topic
from tests.kafka.rights.sites import TENANTS, running_site
from tests.kafka.rights.table import BEFORE_LOGIN, ROWS
from tests.support.access import deny
from tests.support.data_requests import FOREVER_MS, fetch_request
from tests.support.wire import WireClient, request

KINDS = dict.fromkeys(("topic", "fresh", "letters"), Resource.TOPIC) | {
    "group": Resource.GROUP,
    "transaction": Resource.TRANSACTIONAL_ID,
    "cluster": Resource.CLUSTER,
    "broker": Resource.CLUSTER,
}
BY_NAME = {api.name.lower(): api for api in APIS.values()}


class Right(NamedTuple):
    operation: Operation
    on: str
    only_filters: bool

    @classmethod
    def listed(cls, text):
        pairs = (each.split() for each in text.split(",") if each)
        return [cls(Operation[op.upper()], on.rstrip("?"), on.endswith("?")) for op, on in pairs]

    @property
    def kind(self):
        return KINDS[self.on]

    @property
    def refusal(self):
        return f"{self.kind.name.lower()}_authorization_failed"


def api_of(row):
    return BY_NAME[row.api.replace("_", "")]


def errors_in(part, field=""):
    """At any depth of a reply. Who may only create a topic is not told its settings."""
    if field.endswith("error_code") and field != "topic_config_error_code":
        return {ErrorCode(part).name} - {"none"}
    if dataclasses.is_dataclass(part):
        names = [each.name for each in dataclasses.fields(part)]
        return set().union(*(errors_in(getattr(part, name), name) for name in names))
    return set().union(*map(errors_in, part)) if isinstance(part, tuple) else set()


class Trial:
    def __init__(self, site, row, version):
        self.site, self.row, self.version = site, row, version
        self.needs, self.instead = Right.listed(row.needs), Right.listed(row.instead)
        self.is_on_broker = any(need.on == "broker" for need in self.needs)
        self.user = "dan" if self.is_on_broker else "ann"
        self.tenant = TENANTS[self.user]
        self.scene = Scene.unstaged()
        site.grant(self.user, boss_rights(self.user))
        for stage in filter(None, (with_topic, row.stage)):
            stage(site.client(self.user), self.scene)
        self.before = self.picture()

    def picture(self):
        return self.site.run(picture(self.site.core, self.tenant, self.scene))

    def message(self, scene):
        return request(self.row.api, self.version, **self.row.fields(scene))

    def attempt(self, user, scene):
        """It must change nothing, and learn nothing that it didn't send."""
        message = self.message(scene)
        reply = self.site.client(user).call(message)
        sent, told = repr(message), repr(reply)
        hidden = [mark for mark in self.scene.marks() if mark not in sent]
        assert [mark for mark in hidden if mark in told] == [], f"{user} sees too much"
        assert self.picture() == self.before, f"{user} has changed something"
        return reply

    def as_nobody(self):
        with WireClient(self.site.address) as client:
            client.send(self.message(self.scene))
            assert client.was_closed()
        assert self.picture() == self.before

    def as_outsider(self, user):
        """With all rights in its own tenant, it is answered as about things that don't exist."""
        for spell in (lambda scene: scene), (lambda scene: scene.spelled_for(self.tenant)):
            errors = errors_in(self.attempt(user, spell(self.scene)))
            if self.is_on_broker:
                assert errors == {"cluster_authorization_failed"}
            elif not self.row.has_global_name:
                assert errors == errors_in(self.attempt(user, spell(Scene.unstaged())))

    def without(self, need):
        """With every other right."""
        lacking = [need, *self.instead] if need == self.needs[0] else [need]
        denials = [deny(self.user, each.operation, each.kind) for each in lacking]
        self.site.grant(self.user, boss_rights(self.user) + denials)
        reply = self.attempt(self.user, self.scene)
        self.scene.answered += getattr(reply, "error_code", None) == 0
        assert errors_in(reply) == (set() if need.only_filters else {need.refusal})
        if need.kind is Resource.TOPIC and self.version < self.row.by_id_from:
            unknown = dataclasses.replace(self.scene, topic=Scene.unstaged().topic)
            assert errors_in(self.attempt(self.user, unknown)) == errors_in(reply)

    def with_only(self, needs):
        scene, row = self.scene, self.row
        names = {need: getattr(scene, need.on, "") for need in needs}
        self.site.grant(self.user, [allow(self.user, n.operation, n.kind, names[n]) for n in needs])
        reply = self.site.client(self.user).call(self.message(scene))
        assert errors_in(reply) == {row.outcome} - {"none"}
        assert f"@{self.tenant}:" not in repr(reply)
        assert (self.picture() != self.before) == row.changes
        if row.shows:
            marks = vars(scene) | {
                "secret": SECRET.decode(),
                "offset": OFFSET,
                "id": scene.topic_id,
            }
            assert str(marks[row.shows]) in repr(reply)


def try_row(site, row, version):
    trial = Trial(site, row, version)
    trial.as_nobody()
    for outsider in ("eve",) if trial.is_on_broker else ("eve", "dora"):
        trial.as_outsider(outsider)
    for need in trial.needs:
        trial.without(need)
    trial.with_only(trial.needs)
    if trial.instead:
        Trial(site, row, version).with_only(trial.instead + trial.needs[1:])


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with running_site(tmp_path_factory.mktemp("rights")) as site:
        yield site


def cases(rows):
    return [
        pytest.param(row, version, id="-".join(filter(None, (row.api, row.case, f"v{version}"))))
        for row in rows
        for version in (*row.older, api_of(row).max_version)
    ]


@pytest.mark.parametrize(("row", "version"), cases(ROWS))
def test_a_request_works_with_just_its_rights_and_for_nobody_else(site, row, version):
    try_row(site, row, version)


@pytest.mark.parametrize(("row", "version"), cases(BEFORE_LOGIN))
def test_what_a_login_takes_is_answered_before_it(site, row, version):
    with WireClient(site.address) as client:
        assert client.ask(row.api, version, **row.fields(None)).error_code.name == row.outcome


@pytest.mark.parametrize("api", APIS.values(), ids=lambda api: api.name)
def test_every_api_has_rows_that_try_all_of_its_rule(api):
    rows = [row for row in (ROWS if api.rule.needs_login else BEFORE_LOGIN) if api_of(row) is api]
    assert rows, f"add {api.name} to the table"
    needs = [need for row in rows for need in Right.listed(row.needs)]
    tried = {rights.Need(need.operation, need.kind, need.on == "broker") for need in needs}
    if api.name == "CreateTopics":  # its lack refuses nothing; see test_tenants.py
        tried.add(rights.on_topic(Operation.DESCRIBE_CONFIGS))
    assert tried == {*api.rule.whole, *api.rule.each}


def test_an_api_cannot_be_declared_without_a_rule():
    with pytest.raises(TypeError, match="rule"):
        declaring.api(999, "New", versions=(0, 0), flexible_from=0, request=int, response=int)
    with pytest.raises(TypeError, match="rule"):
        declaring.Api(999, "New", 0, 0, flexible_from=0, handle=None)


@pytest.mark.parametrize(
    ("api", "owner", "check", "stand_in"),
    [
        ("leave_group", declaring, "require_whole", lambda *_: None),
        ("create_partitions", rights, "require", lambda *_: None),
        ("list_transactions", rights, "may", lambda *_: True),
        ("fetch", Caller, "allows", lambda *_: True),
    ],
)
def test_a_row_fails_when_its_check_is_taken_out(site, monkeypatch, api, owner, check, stand_in):
    row = next(row for row in ROWS if row.api == api)
    monkeypatch.setattr(owner, check, stand_in)
    with pytest.raises(AssertionError, match=r"sees too much|has changed something"):
        try_row(site, row, api_of(row).max_version)


def test_long_polls_end_when_their_right_is_taken_away(site):
    rows = {row.api: row for row in ROWS}
    scene, forever = Trial(site, rows["share_acknowledge"], 2).scene, {"max_wait": FOREVER_MS}
    fetching, sharing = site.connect("ann"), site.connect("ann")
    fetching.send(fetch_request({0: 1}, scene.topic, min_bytes=1, **forever))
    sharing.send(request("share_fetch", 2, **scene.share_fetch() | forever | {"member_id": "new"}))
    site.grant("ann", [allow("ann", Operation.READ, Resource.GROUP)])
    for client in fetching, sharing:
        assert errors_in(client.receive()) == {"topic_authorization_failed"}
