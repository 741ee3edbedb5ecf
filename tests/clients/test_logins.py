"""Real clients and Kafka's tools against a broker that requires a login."""

import asyncio
import re
import subprocess
from contextlib import closing
from functools import partial

import aiokafka
import kafka
import pytest
from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition

from tests.clients import logins
from tests.clients.confluent.calls import receive, send
from tests.clients.inspection import PATIENCE_SECONDS, eventually
from tests.clients.java_programs import tools_in_one_jvm
from tests.kafka.locked import locked_broker
from tests.support import programs
from tests.support.admin_requests import create_topic, partition_counts
from tests.support.data_requests import stored_values
from tests.support.sasl import MECHANISMS, LoginError

each_mechanism = pytest.mark.parametrize("mechanism", MECHANISMS)


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    tenants = {name: {} for name in ("acme", "north", "south", "tooled")}
    tenants["slow"] = {"produce_bytes_per_s": 100_000, "fetch_bytes_per_s": 50_000}
    with locked_broker(tmp_path_factory.mktemp("locked"), tenants) as locked:
        yield locked


@pytest.fixture
def topic(locked, name):
    """Afterwards it holds the one message of the client that logged in."""
    client = locked.client("acme")
    create_topic(client, name)
    yield name
    assert stored_values(client, name) == [b"in"]


@pytest.fixture(scope="module")
def run_tool():
    with tools_in_one_jvm() as run:
        yield run


@pytest.fixture
def tool(locked, run_tool, tmp_path):
    def run(command, user="tooled", status=0, **login):
        return run_tool(locked.address, f"{command} {logins.java(tmp_path, user, **login)}", status)

    return run


@each_mechanism
def test_confluent_kafka_logs_in_and_is_refused_a_wrong_password(locked, topic, mechanism):
    login, errors = partial(logins.librdkafka, locked.address, "acme", mechanism=mechanism), []
    send(Producer(login()), topic, [b"in"])
    intruder = Producer(login("wrong") | {"error_cb": errors.append})
    intruder.produce(topic, b"out")
    eventually(lambda: intruder.poll(0) + len(errors))
    assert errors[0].code() == KafkaError._AUTHENTICATION
    assert "invalid credentials" in errors[0].str()


@each_mechanism
def test_aiokafka_logs_in_and_is_refused_a_wrong_password(locked, topic, mechanism, caplog):
    async def produce(password):
        settings = logins.python(locked.address, "acme", password, mechanism)
        async with asyncio.timeout(PATIENCE_SECONDS):
            producer = aiokafka.AIOKafkaProducer(**settings)
            try:
                await producer.start()
                await producer.send_and_wait(topic, b"in")
            finally:
                await producer.stop()

    asyncio.run(produce(None))
    with pytest.raises(aiokafka.errors.KafkaConnectionError):
        asyncio.run(produce("wrong"))
    assert "SaslAuthenticationFailed: login failed: invalid credentials" in caplog.text


@each_mechanism
def test_kafka_python_logs_in_and_is_refused_a_wrong_password(locked, topic, mechanism, caplog):
    login = partial(logins.python, locked.address, "acme", mechanism=mechanism)
    with closing(kafka.KafkaProducer(**login())) as producer:
        producer.send(topic, b"in").get(PATIENCE_SECONDS)

    def is_told_why():
        with pytest.raises(kafka.errors.KafkaTimeoutError):  # it only logs the reason
            kafka.KafkaProducer(**login("wrong"), bootstrap_timeout_ms=200)
        return "SaslAuthenticationFailedError: login failed: invalid credentials" in caplog.text

    eventually(is_told_why)


@each_mechanism
def test_kcat_logs_in_and_is_refused_a_wrong_password(locked, topic, mechanism):
    def command(password):
        settings = logins.librdkafka(locked.address, "acme", password, mechanism) | {"log_level": 3}
        options = [f"-X{key}={value}" for key, value in settings.items()]
        return [programs.require(programs.kcat), *options, "-P", "-t", topic]

    subprocess.run(command(None), input=b"in\n", timeout=PATIENCE_SECONDS, check=True)
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command("wrong"), **pipes) as intruder:
        complaint = intruder.stderr.readline()
        intruder.kill()
    assert b"SASL authentication error: login failed: invalid credentials" in complaint


@each_mechanism
def test_the_java_client_logs_in_and_is_refused_a_wrong_password(tool, name, mechanism):
    create = f"topics --create --topic {name}"
    refused = tool(create, "acme", status=1, password="wrong", mechanism=mechanism)
    assert "SaslAuthenticationException: login failed: invalid credentials" in refused
    assert "Created topic" in tool(create, "acme", mechanism=mechanism)


def test_kafkas_tools_make_a_user_give_it_rights_and_a_quota_and_take_all_away(locked, tool):
    create_topic(locked.client("tooled"), "orders-eu")
    ann = "configs --entity-type users --entity-name ann"
    tool(f"{ann} --alter --add-config SCRAM-SHA-512=[iterations=4096,password=secret]")
    tool(f"{ann} --alter --add-config producer_byte_rate=1024")
    tool("configs --entity-type clients --entity-default --alter --add-config consumer_byte_rate=7")
    users = tool("configs --entity-type users --describe")
    assert "'ann' are SCRAM-SHA-512=iterations=4096" in users
    assert "'ann' are producer_byte_rate=1024.0" in users
    assert "acme" not in users
    assert "consumer_byte_rate=7.0" in tool("configs --entity-type clients --describe")
    refused = tool(f"{ann} --alter --add-config request_percentage=50", status=1)
    assert "the quotas are producer_byte_rate and consumer_byte_rate" in refused

    client = locked.client("ann", "secret", mechanism="SCRAM-SHA-512")
    assert partition_counts(client) == {}
    rules = "--allow-principal User:ann --producer --topic orders --resource-pattern-type prefixed"
    tool(f"acls --add {rules}")
    assert partition_counts(client) == {"orders-eu": 1}
    listed = tool("acls --list --topic orders-eu --resource-pattern-type match")
    assert set(re.findall(r"User:ann, host=\*, operation=(\w+)", listed)) == {
        "WRITE",
        "CREATE",
        "DESCRIBE",
    }
    as_ann = {"user": "ann", "password": "secret", "mechanism": "SCRAM-SHA-512"}
    assert "ClusterAuthorizationException" in tool("acls --list", status=1, **as_ann)
    tool(f"acls --remove --force {rules}")
    assert partition_counts(client) == {}

    tool(f"{ann} --alter --delete-config SCRAM-SHA-512")
    assert client.was_closed()
    with pytest.raises(LoginError):
        locked.client("ann", "secret", mechanism="SCRAM-SHA-512")


def test_two_tenants_use_the_same_names_side_by_side(locked):
    logins.trade_under_the_same_names(locked.address, ["north", "south"])


def test_a_producer_and_a_consumer_past_their_tenants_rates_see_throttling(locked):
    create_topic(locked.client("slow"))
    throttled = []
    settings = logins.librdkafka(locked.address, "slow") | {"throttle_cb": throttled.append}
    producer = Producer(settings)
    send(producer, "orders", [bytes(150_000)])
    eventually(lambda: producer.poll(0) + len(throttled))
    assert 0.5 <= throttled[0].throttle_time < 0.52

    throttled.clear()
    with closing(Consumer(settings | {"group.id": "billing"})) as consumer:
        consumer.assign([TopicPartition("orders", 0, 0)])
        receive(consumer, 1)
        eventually(lambda: consumer.poll(0) or throttled)
    assert 2 <= throttled[0].throttle_time < 2.02
