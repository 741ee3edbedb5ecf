"""Decisions, against a plain model of Kafka's rules."""

from itertools import product

from hypothesis import given, settings
from hypothesis import strategies as st

from siltmq._broker.access import records
from siltmq._broker.access.caller import Caller, Realm
from siltmq._broker.access.model import Proof, Tenant, User
from siltmq._broker.access.rules import (
    OPERATIONS_OF,
    Acl,
    Operation,
    Pattern,
    Permission,
    Resource,
    allow,
)
from siltmq._broker.access.state import AccessState
from siltmq._errors import ErrorCode
from tests.broker.access.scenes import locked
from tests.support.access import HOST, add_acls, admin_of, caller_of, make_user
from tests.support.group_stories import refused
from tests.support.simulation import SimulatedDisk, open_broker, simulated

OPERATIONS = [each for each in Operation if Operation.ALL < each <= Operation.ALTER_CONFIGS]
KINDS = Resource.TOPIC, Resource.GROUP
RULE_NAMES = "a", "ab", "b", "*"
NAMES = *RULE_NAMES, "", "ac", "abc", "bc", "c", "*c"
ACLS = st.builds(
    Acl,
    st.sampled_from([Resource.TOPIC, *KINDS]),
    st.sampled_from(RULE_NAMES),
    st.sampled_from(Pattern),
    st.sampled_from(["User:ann", "User:ann", "User:*", "User:bob"]),
    st.sampled_from(["*", "*", HOST, "127.0.0.2"]),
    st.sampled_from([Operation.ALL, Operation.ALL, Operation.DESCRIBE, *OPERATIONS]),
    st.sampled_from(Permission),
)
IMPLYING = {
    Operation.DESCRIBE: {Operation.READ, Operation.WRITE, Operation.DELETE, Operation.ALTER},
    Operation.DESCRIBE_CONFIGS: {Operation.ALTER_CONFIGS},
}


def model(acls, operation, kind, name):
    applying = [
        (acl.permission, acl.operation)
        for acl in acls
        if acl.kind == kind and acl.principal in ("User:ann", "User:*") and acl.host in (HOST, "*")
        if (
            name.startswith(acl.name)
            if acl.pattern == Pattern.PREFIXED
            else acl.name in (name, "*")
        )
    ]
    if any((Permission.DENY, each) in applying for each in (operation, Operation.ALL)):
        return False
    enough = operation, Operation.ALL, *IMPLYING.get(operation, ())
    return any((Permission.ALLOW, each) in applying for each in enough)


def apply(state, *changes):
    for key, value in changes:
        state.apply(key.decode().removeprefix("access/"), value)


@settings(max_examples=80)
@given(st.lists(ACLS, min_size=2, max_size=12), st.lists(ACLS, max_size=2), st.integers(0, 4))
def test_decisions_follow_kafkas_rules_as_they_come_and_go(acls, foreign, removed):
    state, ann = AccessState(), User("ann", "acme", "1", 0)
    apply(state, records.tenant_record(Tenant("acme")), records.user_record(ann))
    apply(state, *(records.acl_record("default", acl) for acl in foreign))
    caller = Caller(Realm(state, None, None, False), HOST, ann, Proof("certificate"))
    present = set()
    for exists, changed in (True, acls), (False, acls[:removed]):
        apply(state, *(records.acl_record("acme", acl, exists) for acl in changed))
        present = present | set(changed) if exists else present - set(changed)
        assert state.acl_count == len(present) + len(set(foreign))
        for operation, kind in product(OPERATIONS, KINDS):
            expected = [model(present, operation, kind, name) for name in NAMES]
            assert [caller.may(operation, kind, name) for name in NAMES] == expected
            assert caller.may_all(operation, kind) == all(expected)
            assert caller.may_some(operation, kind) == any(expected)
            is_listed = expected[1] and operation in OPERATIONS_OF[kind]
            assert (operation in caller.operations(kind, NAMES[1])) == is_listed


@simulated
async def test_who_has_not_logged_in_may_do_all_on_an_open_broker_and_nothing_on_a_locked_one():
    nobody = (await open_broker(SimulatedDisk())).access.anonymous(HOST)
    assert nobody.is_admin
    assert nobody.may(Operation.DELETE, Resource.TOPIC, "t")
    core = await locked()
    await add_acls(
        core, "default", *(allow(n, Operation.ALL, Resource.TOPIC) for n in ("*", "ANONYMOUS"))
    )
    nobody = core.access.anonymous(HOST)
    assert (nobody.is_valid, nobody.is_admin) == (False, False)
    for kind in Resource.TOPIC, Resource.GROUP, Resource.CLUSTER, Resource.TRANSACTIONAL_ID:
        with refused(ErrorCode[f"{kind.name}_AUTHORIZATION_FAILED"]):
            nobody.require(Operation.DESCRIBE, kind, "t")


@simulated
async def test_what_tenants_share_is_beyond_a_tenants_own_rules():
    core = await locked()
    for name, tenant in ("ann", "acme"), ("bob", "default"):
        rights = [allow(name, Operation.ALL, kind) for kind in (Resource.CLUSTER, Resource.TOPIC)]
        caller = await make_user(core, name, tenant, rights)
        assert caller.may(Operation.ALTER, Resource.CLUSTER)
        assert caller.may_on_broker(Operation.ALTER) == (tenant == "default")
        with refused(ErrorCode.CLUSTER_AUTHORIZATION_FAILED):
            caller.acting_in("default" if name == "ann" else "acme")
    assert not caller.may(Operation.READ, Resource.TOPIC, "__silt_traces")
    assert admin_of(core).may(Operation.READ, Resource.TOPIC, "__silt_traces")


@simulated
async def test_an_administrator_in_another_tenant_loses_it_with_the_office_or_the_tenant():
    core = await locked()
    await make_user(core, "ann", "acme")
    await add_acls(core, "acme", allow("*", Operation.ALL, Resource.TOPIC))
    visitor = (await make_user(core, "eve", is_admin=True)).acting_in("acme")
    assert visitor.qualify("t") == "@acme:t"
    await core.access.users.change(admin_of(core), "eve", is_admin=False)
    assert not visitor.may(Operation.READ, Resource.TOPIC, "t")
    assert caller_of(core, "eve").is_valid
    visitor = admin_of(core, "acme")
    await core.access.users.remove(visitor, "ann")
    await core.access.tenants.remove(admin_of(core), "acme")
    await make_user(core, "ann", "acme")
    assert not visitor.is_valid


@simulated
async def test_a_rules_host_matches_however_the_address_is_spelled():
    core = await locked()
    rule = allow("ann", Operation.READ, Resource.TOPIC)
    await make_user(core, "ann", acls=[rule._replace(host=h) for h in ("0:0:0:0:0:0:0:1", HOST)])
    for host, expected in ("::1", True), ("::ffff:127.0.0.1", True), ("127.0.0.2", False):
        caller = core.access.logins.with_certificate("ann", host)
        assert caller.may(Operation.READ, Resource.TOPIC, "t") == expected
