"""Rights that no single request shows: those that change, and those of what the broker sends."""

from contextlib import ExitStack
from queue import SimpleQueue

import pytest

from siltmq._broker.access.rules import Operation, Resource, allow, full_rights
from tests.rocketmq.security.premises import OWNER, key_of, unique
from tests.support import classic_consumers as consumers
from tests.support.access import deny
from tests.support.observation import eventually
from tests.support.remoting import frame, send_fields
from tests.support.rocketmq_grpc import code_of, service, span
from tests.support.rocketmq_records import decode_records

READ, WRITE, TOPIC, GROUP = Operation.READ, Operation.WRITE, Resource.TOPIC, Resource.GROUP
IN_DOUBT = {"TRAN_MSG": "true", "CHECK_IMMUNITY_TIME_IN_SECONDS": "0"}


def without(user, *right):
    return [*full_rights(user), deny(user, *right)]


@pytest.mark.parametrize("kind", [TOPIC, GROUP])
def test_a_right_that_is_taken_away_stops_waiting_polls(site, user, topic, kind):
    with site.classic(key_of(user)) as client, site.grpc(key_of(user)) as stubs:
        pull = client.start(11, consumers.pull_fields(topic, wait_ms=120_000))
        poll = stubs.poll(topic, unique("g"), wait_ms=60_000)
        client.ok(30, {"topic": topic, "queueId": 0})
        stubs.ok("Heartbeat")
        site.set_rights(user, without(user, READ, kind))
        assert client.response(pull).code == 16
        assert [code_of(each) for each in poll] == ["FORBIDDEN"]


def test_what_was_read_ahead_is_refused_to_one_who_has_lost_the_right(site, user, topic):
    with site.classic(key_of(user)) as client:
        for _ in range(3):
            client.send(topic, b"v")
        assert consumers.pull(client, topic, maxMsgNums=1).code == 0
        site.set_rights(user, without(user, READ, TOPIC))
        assert consumers.pull(client, topic, 1).code == 16


@pytest.mark.parametrize("binary", [False, True])
def test_a_pull_lends_no_right_to_those_that_come_with_it(site, user, topic, binary):
    site.set_rights(user, [*full_rights(user), deny(user, READ, GROUP, "closed")])
    key = key_of(user)

    def asking(opaque, key, group="g"):
        fields = consumers.pull_fields(topic, opaque - 100, group=group, maxMsgNums=1)
        return frame(11, fields, opaque=opaque, binary=binary, key=key)

    with site.classic(key) as client:
        for _ in range(8):
            client.send(topic, b"v")
        consumers.pull(client, topic, maxMsgNums=1)
        forged = key[0], "another secret"
        for wrong in asking(103, key, "closed"), asking(103, None), asking(103, forged):
            client.socket.sendall(asking(101, key) + asking(102, key) + wrong)
            assert [client.response(each).code for each in (101, 102, 103)] == [0, 0, 16]


def test_a_member_that_loses_its_right_is_asked_nothing_and_leaves_at_its_heartbeat(
    site, user, topic
):
    group = unique("g")
    with site.classic(key_of(user)) as member, site.classic(key_of(OWNER)) as owner:
        consumers.join(member, "a", group, {topic: "*"})
        site.set_rights(user, without(user, READ, GROUP))
        assert owner.call(307, {"consumerGroup": group, "clientId": "a"}).code == 206
        consumers.join(owner, "b", group, {topic: "*"})
        for client_id, left in [("b", ["a", "b"]), ("a", ["b"])]:
            body = consumers.heartbeat_body(client_id, consumers.consumer_data(group, {}))
            assert member.call(34, body=body).code == 16
            assert consumers.member_ids(owner, group) == left


def test_two_tenants_groups_of_one_name_have_their_own_members_and_notices(site, topic):
    group = unique("g")
    with site.classic(key_of(OWNER)) as ours, site.classic(key_of("rival")) as theirs:
        consumers.join(ours, "a", group, {topic: "*"})
        consumers.join(theirs, "b", group, {topic: "*"})
        theirs.ok(35, {"consumerGroup": group, "clientID": "a"})
        assert (consumers.member_ids(ours, group), consumers.member_ids(theirs, group)) == (
            ["a"],
            ["b"],
        )
        assert ours.next_request().fields == {"consumerGroup": group}


def test_an_old_client_that_would_skip_at_a_refusal_of_its_offset_gets_no_answer(site, user, topic):
    site.set_rights(user, [])
    fields = {"consumerGroup": "g", "topic": topic, "queueId": 0}
    with site.classic(key_of(user)) as client:
        for key in key_of(user), (user, "wrong"), None:
            client.socket.sendall(frame(14, fields, version=409, opaque=99, key=key))
        assert client.call(14, fields).code == 16
        assert not client._responses


def test_retries_and_dead_letters_go_with_their_group_unless_a_rule_denies_them(site, user, topic):
    group = unique("g")
    rights = [allow(user, READ, TOPIC, topic), allow(user, READ, GROUP, group)]
    site.set_rights(user, rights)
    with site.classic(key_of(OWNER)) as owner, site.classic(key_of(user)) as client:
        owner.send(topic, b"v")
        [message] = consumers.pulled(client, topic, group=group)
        assert consumers.send_back(client, group, message).code == 0
        again = consumers.next_message(client, f"%RETRY%{group}", group=group)
        assert again.properties["RETRY_TOPIC"] == topic
        assert consumers.send_back(client, group, again, level=-1).code == 0
        letter = consumers.next_message(client, f"%DLQ%{group}", group=group)
        assert letter.properties["__dlq.errors.topic"] == topic
        client.ok(105, {"topic": f"%DLQ%{group}"})
        assert "@shop" not in str([again, letter])
        assert client.call(310, send_fields(f"%DLQ%{group}"), b"forged").code == 16
        assert consumers.pull(client, "%DLQ%another", group=group).code == 16
        site.set_rights(user, [*rights, deny(user, READ, TOPIC, f"dlq.{group}")])
        assert consumers.pull(client, f"%DLQ%{group}", group=group).code == 16


@pytest.mark.parametrize("who", ["rival", "clerk"])
def test_a_made_up_dead_letter_tells_nothing_of_a_message_that_may_not_be_read(site, topic, who):
    group = unique("g")
    site.set_rights("clerk", [allow("clerk", READ, GROUP, group)])
    with site.classic(key_of(OWNER)) as owner, site.classic(key_of(who)) as client:
        sent = owner.send(topic, b"v", 0, {"UNIQ_KEY": "ID"})
        bait = {"UNIQ_KEY": "ID", "ORIGIN_MESSAGE_ID": sent.fields["msgId"]}
        client.send(f"%RETRY%{group}", b"v", 0, bait, j=99)
        letter = consumers.next_message(client, f"%DLQ%{group}", group=group)
        assert topic not in str(letter)
        assert letter.properties["__dlq.errors.offset"] == "-1"


def test_a_classic_check_back_goes_only_to_one_who_could_have_sent_the_message(site, user, topic):
    group = unique("p")
    site.set_rights(user, without(user, WRITE, TOPIC))
    site.set_rights("clerk", without("clerk", WRITE, Resource.TRANSACTIONAL_ID))
    others = [site.classic(key_of(each)) for each in (user, "clerk", "rival", "native")]
    with site.classic(key_of(OWNER)) as owner:
        for other in others:
            other.ok(34, body=consumers.heartbeat_body("c", producers=[group]))
        owner.send(topic, b"order", 0, IN_DOUBT, group=group)
        checks = [owner.next_request() for _ in range(3)]
        [message] = decode_records(checks[0].body)
        assert (message.topic, message.properties["PGROUP"]) == (topic, group)
        assert decode_records(checks[2].body)[0].properties["TRANSACTION_CHECK_TIMES"] == "3"
        owner.ok(37, checks[0].fields | {"producerGroup": group, "commitOrRollback": 8})
        assert consumers.next_message(owner, topic).body == b"order"
    for other in others:
        with other:
            other.ok(106)
            assert not other.requests


def test_a_check_back_of_5x_goes_only_to_one_who_could_have_sent_the_message(site, user, topic):
    site.set_rights(user, without(user, WRITE, Resource.TRANSACTIONAL_ID))
    settings = {"client_type": "PRODUCER", "publishing": {"topics": [{"name": topic}]}}
    streams = {}
    with ExitStack() as stack:
        for who in user, "rival", "native", OWNER:
            stubs, outgoing = stack.enter_context(site.grpc(key_of(who))), SimpleQueue()
            outgoing.put(service.TelemetryCommand(settings=settings))
            stack.callback(outgoing.put, None)
            streams[who] = outgoing, stubs.stub.Telemetry(iter(outgoing.get, None), **stubs.options)
            assert code_of(next(streams[who][1])) == "OK"
        with site.grpc(key_of(OWNER)) as sender:
            sender.send(
                topic, message_type="TRANSACTION", orphaned_transaction_recovery_duration=span(1)
            )
        check = next(streams.pop(OWNER)[1]).recover_orphaned_transaction_command
        assert check.message.topic.name == topic
        for outgoing, incoming in streams.values():
            outgoing.put(None)
            assert list(incoming) == []


def test_each_tenant_has_its_own_topic_of_client_traces_and_none_the_brokers(site, user):
    route = {"topic": "RMQ_SYS_TRACE_TOPIC"}
    site.set_rights(user, without(user, Operation.CREATE, TOPIC))
    with site.classic(key_of(user)) as client, site.classic(key_of("native")) as native:
        native.ok(105, route)
        native.send(route["topic"], b"trace")
        assert client.call(105, route).code == 16
        client.key = key_of(OWNER)
        client.ok(105, route)
        assert consumers.pull(client, route["topic"]).code == 19
        assert consumers.pull(native, "__silt_traces").code == 16


def test_denials_and_administrative_acts_are_audited(site, user):
    topic, group = unique("t"), unique("g")
    with site.classic(key_of(user)) as client:
        client.ok(17, {"topic": topic, "readQueueNums": 1, "writeQueueNums": 1, "perm": 6})
        client.ok(200, body={"groupName": group})
        client.ok(222, {"topic": topic, "group": group, "timestamp": 0})
        client.ok(207, {"groupName": group})
        client.ok(215, {"topic": topic})
        assert client.call(26).code == 16
    eventually(lambda: site.audited(user=user, outcome="denied"))
    assert [(each["action"], each["name"]) for each in site.audited(user=user, outcome="done")] == [
        ("create topic", topic),
        ("configure group", group),
        ("reset offsets", group),
        ("delete group", group),
        ("delete topic", topic),
    ]
