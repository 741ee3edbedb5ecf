from contextlib import suppress

import pytest

import siltmq
from siltmq._kafka.dispatch import APIS
from siltmq._serving.lobby import MAX_REQUEST_BYTES
from tests.kafka.locked import locked_broker
from tests.support.access import ADMIN, LOCKED, QUICK, password_of
from tests.support.admin_requests import codes, create_topic, partition_counts
from tests.support.batches import build_batch
from tests.support.certificates import Authority
from tests.support.data_requests import FOREVER_MS, fetch_request, outcomes, produce_request
from tests.support.observation import eventually, metric
from tests.support.sasl import MECHANISMS, LoginError, log_in, logged_in, upsertion
from tests.support.wire import WireClient, request

FAILED = "sasl_authentication_failed"


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    tenants = {"acme": {}, "other": {}, "small": {"max_connections": 2}, "doomed": {}}
    with locked_broker(tmp_path_factory.mktemp("locked"), tenants) as locked:
        create_topic(locked.client("acme"), "of-acme")
        yield locked


def plain_login(user, password):
    token = request("sasl_authenticate", 2, auth_bytes=f"\0{user}\0{password}".encode())
    return request("sasl_handshake", 1, mechanism="PLAIN"), token


def can_log_in(locked, user):
    with suppress(LoginError):
        return locked.client(user)
    return None


@pytest.mark.parametrize("version", [None, 0, 1, 2])
@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_every_mechanism_logs_in_with_raw_tokens_and_in_every_version(locked, mechanism, version):
    client = locked.stranger()
    log_in(client, "acme", mechanism=mechanism, version=version)
    assert partition_counts(client) == {"of-acme": 1}


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_a_wrong_password_and_an_unknown_user_are_told_the_same_and_sent_away(locked, mechanism):
    told = set()
    for user in "acme", "nobody":
        client = locked.stranger()
        with pytest.raises(LoginError, match=FAILED) as failure:
            log_in(client, user, "wrong", mechanism)
        assert client.was_closed()
        told.add(failure.value.args)
        with pytest.raises(ConnectionError):
            log_in(locked.stranger(), user, "wrong", mechanism, version=None)
    assert len(told) == 1


def test_a_raw_token_may_be_shorter_than_any_request(locked):
    locked.client("other").ask("alter_user_scram_credentials", 0, upsertions=[upsertion("a", "b")])
    client = locked.stranger()
    log_in(client, "a", "b", version=None)
    assert partition_counts(client) == {}


@pytest.mark.parametrize(
    "token", ["", "acme", "acme\0{}", "other\0acme\0{}", "\0acme\0{}\0", "\0\0", "\0acme\0\udcff"]
)
def test_a_plain_token_that_is_malformed_or_acts_for_another_fails(locked, token):
    client, data = (
        locked.stranger(),
        token.format(password_of("acme")).encode(errors="surrogateescape"),
    )
    client.ask("sasl_handshake", 1, mechanism="PLAIN")
    assert client.ask("sasl_authenticate", 2, auth_bytes=data).error_code.name == FAILED
    assert client.was_closed()


def test_an_unknown_mechanism_is_told_those_that_there_are(locked):
    client = locked.stranger()
    reply = client.ask("sasl_handshake", 1, mechanism="GSSAPI")
    assert (reply.error_code.name, reply.mechanisms) == ("unsupported_sasl_mechanism", MECHANISMS)
    assert client.was_closed()


@pytest.mark.parametrize("has_begun", [False, True])
def test_before_the_login_any_other_request_closes_the_connection(locked, has_begun):
    for api in APIS.values():
        if api.key != 36 and (has_begun or api.key not in (17, 18)):
            with WireClient(locked.address) as client:
                if has_begun:
                    client.ask("sasl_handshake", 1, mechanism="PLAIN")
                header = api.key.to_bytes(2) + api.min_version.to_bytes(2)
                client.send_bytes((104).to_bytes(4) + header + bytes(100))
                assert client.was_closed(), api.name


def test_a_token_without_a_handshake_logs_nobody_in(locked):
    client, token = locked.stranger(), f"\0acme\0{password_of('acme')}".encode()
    reply = client.ask("sasl_authenticate", 2, auth_bytes=token)
    assert reply.error_code.name == "illegal_sasl_state"
    client.send(request("metadata", 12))
    assert client.was_closed()


@pytest.mark.parametrize(("password", "is_served"), [(password_of("acme"), True), ("no", False)])
def test_what_is_sent_behind_a_login_waits_for_its_outcome(locked, password, is_served):
    client = locked.stranger()
    size = 2 * MAX_REQUEST_BYTES if is_served else 1
    client.send_together(
        [*plain_login("acme", password), produce_request(build_batch([bytes(size)]), "of-acme")]
    )
    assert codes([client.receive(), client.receive()]) == ["none", "none" if is_served else FAILED]
    assert outcomes(client.receive()) == [0] if is_served else client.was_closed()


def test_a_stranger_may_send_only_small_requests_and_only_a_few(locked):
    large, chatty = locked.stranger(), locked.stranger()
    large.send_bytes((MAX_REQUEST_BYTES + 1).to_bytes(4))
    assert large.was_closed()
    for _ in range(16):
        chatty.ask("api_versions", 0)
    chatty.send(request("api_versions", 0))
    assert chatty.was_closed()


def test_a_connection_logs_in_again_only_as_the_same_user(locked):
    client = locked.client("acme")
    log_in(client, "acme", mechanism="SCRAM-SHA-512")
    assert partition_counts(client) == {"of-acme": 1}
    with pytest.raises(LoginError, match="same user"):
        log_in(client, ADMIN)
    assert client.was_closed()
    locked.audited(action="log in again", outcome="denied", user="acme", name=ADMIN)


def test_a_tenant_has_only_so_many_connections_and_a_second_login_takes_none(locked):
    first, second = locked.client("small"), locked.client("small")
    with pytest.raises(LoginError, match="throttling_quota_exceeded"):
        locked.client("small")
    log_in(second, "small")
    first.close()
    eventually(lambda: can_log_in(locked, "small"))
    assert not can_log_in(locked, "small")


def test_a_removed_users_connections_end_even_in_a_poll_and_no_others(locked):
    idle, poller, other = locked.client("doomed"), locked.client("doomed"), locked.client("other")
    create_topic(idle)
    poller.send(fetch_request({0: 0}, min_bytes=1, max_wait=FOREVER_MS))
    deletions = [{"name": "doomed", "mechanism": each} for each in (1, 2)]
    reply = locked.client(ADMIN).ask("alter_user_scram_credentials", 0, deletions=deletions)
    assert codes(reply.results) == ["none"]
    assert idle.was_closed()
    assert poller.was_closed()
    assert partition_counts(other) == {}
    assert not can_log_in(locked, "doomed")


def test_strangers_take_no_room_from_users_and_are_sent_away(tmp_path):
    settings = {"max.connections": 2, "auth.max.pending.logins.per.ip": 4}
    settings["auth.login.timeout.ms"] = 60_000
    with locked_broker(tmp_path, {}, settings) as locked:
        user, strangers = locked.client(ADMIN), [locked.stranger() for _ in range(10)]
        late = locked.client(ADMIN)
        assert all(each.was_closed() for each in strangers[:7])
        assert partition_counts(user) == partition_counts(late) == {}
        with pytest.raises(LoginError, match="no more clients"):
            log_in(strangers[-1], ADMIN)


def test_a_login_has_its_time_and_must_be_repeated_when_it_is_too_old(tmp_path):
    settings = {"auth.login.timeout.ms": 2500, "connections.max.reauth.ms": 1000}
    with locked_broker(tmp_path, {}, settings) as locked:
        lapsed, renewed, stranger = locked.client(ADMIN), locked.client(ADMIN), locked.stranger()
        assert stranger.was_closed()
        lapsed.send(request("metadata", 12))
        assert lapsed.was_closed()
        renewed.send_together([*plain_login(ADMIN, password_of(ADMIN)), request("metadata", 12)])
        _, login, metadata = (renewed.receive() for _ in range(3))
        assert (login.session_lifetime.total_seconds(), len(metadata.brokers)) == (1, 1)


def test_a_certificate_logs_in_its_user_unless_sasl_comes_first(tmp_path):
    ca, tenants = Authority(tmp_path), {"acme": {"max_connections": 1}, "other": {}}
    acme, nobody = (ca.client_context(ca.issue(name)) for name in ("acme", "nobody"))
    with locked_broker(tmp_path, tenants, ca.broker_settings("optional")) as locked:
        other = locked.client("other", tls=acme)
        create_topic(other, "of-other")
        certified = locked.stranger(tls=acme)
        large = produce_request(build_batch([bytes(2 * MAX_REQUEST_BYTES)]), "of-other")
        assert outcomes(certified.call(large)) == ["unknown_topic_or_partition"]
        create_topic(certified)
        for refused in locked.stranger(tls=nobody), locked.stranger(tls=acme):
            with pytest.raises(OSError):  # noqa: PT011
                partition_counts(refused)
        assert partition_counts(locked.client("other", tls=nobody)) == {"of-other": 1}
        with pytest.raises(LoginError, match="same user"):
            log_in(certified, "other")


@pytest.mark.siltmq(QUICK)
def test_on_an_open_broker_a_client_may_log_in_but_only_first(client, siltmq_broker):
    create_topic(client)
    client.ask("alter_user_scram_credentials", 0, upsertions=[upsertion("ann")])
    with logged_in(siltmq_broker.bootstrap_servers, "ann") as ann:
        assert partition_counts(ann) == {}  # she has no rights
    with pytest.raises(LoginError, match=FAILED):
        logged_in(siltmq_broker.bootstrap_servers, "ann", "wrong")
    with pytest.raises(LoginError, match="illegal_sasl_state"):
        log_in(client, "ann")
    assert partition_counts(client) == {"orders": 1}
    eventually(lambda: metric(siltmq_broker, "connections") == 1)


def test_only_the_enabled_mechanisms_are_offered():
    with siltmq.Broker(settings={"sasl.enabled.mechanisms": "scram-sha-512"}) as broker:
        for mechanism, is_refused in ("PLAIN", True), ("SCRAM-SHA-512", False):
            with WireClient(broker.bootstrap_servers) as client:
                reply = client.ask("sasl_handshake", 1, mechanism=mechanism)
            assert (bool(reply.error_code), reply.mechanisms) == (is_refused, ("SCRAM-SHA-512",))


def test_a_strangers_request_and_an_unknown_mechanism_are_audited(caplog):
    caplog.set_level("INFO", "siltmq.audit")
    with siltmq.Broker(settings=LOCKED) as broker:
        for asked in produce_request({}), request("sasl_handshake", 1, mechanism="GSSAPI"):
            with WireClient(broker.bootstrap_servers) as client, suppress(ConnectionError):
                client.call(asked)
    denials = [r.getMessage() for r in caplog.records if '"outcome": "denied"' in r.getMessage()]
    assert ['"action": "login"' in each for each in denials] == [True, True]
