"""Signatures, certificates, and what a connection may do before and after them."""

import socket
import ssl
import time
from contextlib import suppress
from pathlib import Path

import grpc
import pytest

from siltmq._rocketmq.remoting.wire.codes import RequestCode
from tests.rocketmq.security.premises import OWNER, Premises, key_of, unique, wrong_key_of
from tests.support import access
from tests.support.access import admin_of
from tests.support.certificates import Authority
from tests.support.classic_consumers import pull_fields, pulled
from tests.support.observation import eventually
from tests.support.remoting import frame, send_fields, signature_of
from tests.support.rocketmq_grpc import Stubs, code_of, message, service

CLUSTER_INFO = RequestCode.GET_BROKER_CLUSTER_INFO


def bodies(client, topic):
    return [each.body for each in pulled(client, topic)]


def date_in(hours, form="%Y%m%dT%H%M%SZ"):
    return time.strftime(form, time.gmtime(time.time() + 3600 * hours))


@pytest.mark.parametrize("binary", [False, True])
def test_each_request_of_a_shared_connection_is_its_own_signers(site, topic, binary):
    site.create_topic(topic, "other")
    signers = [OWNER, OWNER, "rival", OWNER, None, "forger", "rival", "rival", "clerk", OWNER]
    keys = {None: None, "forger": wrong_key_of(OWNER)}
    site.set_rights("clerk", [])
    frames = [
        frame(
            310,
            send_fields(topic),
            b"%d" % n,
            opaque=n,
            binary=binary,
            key=keys.get(who, key_of(who)),
        )
        for n, who in enumerate(signers)
    ]
    with site.classic() as client:
        client.socket.sendall(b"".join(frames))
        codes = [client.response(n).code for n in range(len(signers))]
        assert codes == [0, 0, 0, 0, 16, 16, 0, 0, 16, 0]
        client.key = key_of(OWNER)
        assert bodies(client, topic) == [b"0", b"1", b"3", b"9"]
        client.key = key_of("rival")
        assert bodies(client, topic) == [b"2", b"6", b"7"]


def test_a_signature_covers_the_fields_and_the_body(site, topic):
    signed = frame(310, send_fields(topic, 0, {"k": "100"}), b"pay 100", key=key_of(OWNER))
    with site.classic(key_of(OWNER)) as client:
        client.ok(CLUSTER_INFO)
        for old, new in [(b"pay 100", b"pay 900"), (b"\\u0001100", b"\\u0001900")]:
            client.socket.sendall(signed.replace(old, new))
            assert client.response(0).code == 16
        assert client.call(11, pull_fields(topic)).code == 19


@pytest.mark.parametrize("late", ["SecurityToken", "__ZONE_NAME", "_UNIQUE_KEY_QUERY", "topic"])
def test_only_the_fields_that_clients_add_after_signing_may_be_unsigned(site, late):
    fields = {"AccessKey": OWNER}
    fields |= {"Signature": signature_of(fields, b"", key_of(OWNER)[1]), late: "x"}
    with site.classic() as client:
        assert client.call(CLUSTER_INFO, fields).code == (16 if late == "topic" else 0)


def test_a_failed_login_is_audited_slowed_and_told_no_reason(site, user, monkeypatch):
    slowed, slowing = [], type(site.core.access.logins._slowing)
    note = slowing.note_failure
    monkeypatch.setattr(
        slowing, "note_failure", lambda *given: slowed.append(given[2]) or note(*given)
    )
    with site.classic(wrong_key_of(user)) as known, site.classic(key_of("stranger")) as unknown:
        assert known.call(CLUSTER_INFO).remark == unknown.call(CLUSTER_INFO).remark
    with site.grpc(wrong_key_of(user)) as stubs:
        assert code_of(stubs.call("Heartbeat")) == "UNAUTHORIZED"
    assert slowed == [user, "stranger", user]
    eventually(lambda: site.audited(action="login", outcome="failed", user=user))


def test_first_requests_may_be_long_sends(site, topic):
    body = bytes(1_000_000)
    clients = [site.classic(key) for key in [wrong_key_of(OWNER), *[key_of(OWNER)] * 2]]
    codes = [client.call(310, send_fields(topic), body).code for client in clients[:2]]
    halves = frame(310, send_fields(topic), body, key=key_of(OWNER))
    clients[0].socket.sendall(halves[:5000])  # the next waits for its turn, unless it was first
    clients[2].socket.sendall(halves[:5000])
    clients[0].socket.sendall(halves[5000:50_000])
    clients[0].close()
    clients[2].socket.sendall(halves[5000:])
    assert [*codes, clients[2].response(0).code] == [16, 0, 0]
    for client in clients:
        client.close()


@pytest.mark.parametrize(
    ("key", "fields"), [(None, {}), (key_of("stranger"), {}), (key_of(OWNER), {"x": "y" * 50_000})]
)
def test_any_other_long_frame_ends_a_connection_that_has_not_logged_in(site, key, fields):
    with site.classic() as client:
        client.socket.sendall(frame(310, fields, bytes(100_000), key=key)[:1000])
        assert client.is_closed_by_broker()


def test_a_stranger_has_few_calls_at_once_and_a_user_many(site, topic):
    def burst(key):
        with site.grpc(key) as stubs:
            request = service.SendMessageRequest(messages=[message(topic)])
            calls = [stubs.stub.SendMessage.future(request, **stubs.options) for _ in range(60)]
            return {
                each.code().name if each.exception() else code_of(each.result()) for each in calls
            }

    assert burst(key_of(OWNER)) == {"OK"}
    assert "RESOURCE_EXHAUSTED" in burst(key_of("stranger"))


@pytest.mark.parametrize(
    ("date", "code"),
    [
        (lambda: date_in(14), "OK"),
        (lambda: date_in(-12), "OK"),
        (lambda: date_in(2, "%Y-%m-%dT%H:%M:%S.123456789+02:00"), "OK"),
        (lambda: date_in(15), "UNAUTHORIZED"),
        (lambda: date_in(-15), "UNAUTHORIZED"),
        (lambda: "20269999T000000Z", "UNAUTHORIZED"),
        (lambda: OWNER, "UNAUTHORIZED"),  # what a classic request without fields signs
    ],
)
def test_a_calls_signed_date_may_be_of_any_time_zone_and_no_further_off(site, date, code):
    with site.grpc(key_of(OWNER), date=date()) as stubs:
        assert code_of(stubs.call("Heartbeat")) == code


@pytest.mark.parametrize("what", ["user", "key"])
def test_removing_a_user_or_a_key_ends_its_connections_and_no_others(site, user, topic, what):
    def remove(core):
        if what == "user":
            return core.access.users.remove(admin_of(core), user)
        return core.access.credentials.remove_key(admin_of(core), user, user)

    with site.classic(key_of(user)) as gone, site.classic(key_of(OWNER)) as other:
        with site.grpc(key_of(user)) as stubs:
            gone.start(11, pull_fields(topic, wait_ms=60_000))
            poll = stubs.poll(topic, "g5", wait_ms=30_000)
            for each in gone, other:
                each.ok(CLUSTER_INFO)
            stubs.ok("Heartbeat")
            site.run(remove)
            assert gone.is_closed_by_broker()
            with pytest.raises(grpc.RpcError):
                list(poll)
        other.ok(CLUSTER_INFO)


def test_an_open_broker_ignores_keys_until_it_has_any(tmp_path):
    with Premises(tmp_path, access.QUICK) as site:
        stock = "rocketmq2", "12345678"  # of mqadmin
        with site.classic(stock) as client, site.grpc(stock) as stubs, site.classic() as nobody:
            client.send("t", b"1")
            client.send("t", b"2")
            stubs.send("t", b"3", message_group="")
            site.add_user(OWNER)
            assert client.call(310, send_fields("t"), b"4").code == 16
            assert code_of(stubs.call("Heartbeat")) == "UNAUTHORIZED"
            assert bodies(nobody, "t")[:2] == [b"1", b"2"]
            client.key = key_of(OWNER)
            assert client.call(105, {"topic": "t"}).code == 17


def test_a_certificate_logs_in_and_a_connection_without_a_login_is_closed(tmp_path):
    authority = Authority(tmp_path)
    settings = (
        access.LOCKED | authority.broker_settings("optional") | {"auth.login.timeout.ms": 1000}
    )
    with Premises(tmp_path, settings) as site:
        host, port = site.broker.rocketmq_grpc_address.split(":")
        context = authority.client_context()
        idle = site.enter_context(site.classic(tls=context))
        context.set_alpn_protocols(["h2"])
        idle_grpc = site.enter_context(
            context.wrap_socket(socket.create_connection((host, port), 30), server_hostname=host)
        )
        site.add_user(OWNER)
        site.add_user("rival", "other")
        topic, issued = site.create_topic(unique("t")), authority.issue(OWNER)
        with site.classic(tls=authority.client_context(issued)) as client:
            client.send(topic, bytes(100_000))
            client.send(topic, b"2")
            client.key = key_of("rival")
            assert client.call(105, {"topic": topic}).code == 17
        with site.classic(tls=authority.client_context(authority.issue("stranger"))) as client:
            assert client.call(CLUSTER_INFO).code == 16
        files = (
            Path(each).read_bytes() for each in (authority.file, issued.key, issued.certificate)
        )
        channel = grpc.secure_channel(f"{host}:{port}", grpc.ssl_channel_credentials(*files))
        with Stubs(None, channel=channel) as stubs:
            assert len(stubs.receive_some(topic, "g")) == 2
        assert idle.is_closed_by_broker()
        with suppress(ConnectionError, ssl.SSLError):
            while idle_grpc.recv(4096):
                pass


def test_connections_that_have_not_logged_in_keep_no_user_out(tmp_path):
    with Premises(tmp_path, access.LOCKED | {"max.connections": 1}) as site:
        key = key_of(site.add_user(OWNER))
        stranger, user, late = (site.enter_context(site.classic(k)) for k in (None, key, key))
        assert (stranger.call(CLUSTER_INFO).code, user.call(CLUSTER_INFO).code) == (16, 0)
        late.start(CLUSTER_INFO)
        assert late.is_closed_by_broker()
        codes = [
            code_of(site.enter_context(site.grpc(k)).call("Heartbeat")) for k in (None, key, key)
        ]
        assert codes == ["UNAUTHORIZED", "OK", "TOO_MANY_REQUESTS"]
