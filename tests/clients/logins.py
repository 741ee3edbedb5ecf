"""What real clients need to log in, and the work that two tenants do side by side."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from tests.clients.confluent.calls import receive, result_of, send, values_of
from tests.clients.inspection import PATIENCE_SECONDS
from tests.support.access import password_of


def librdkafka(address, user, password=None, mechanism="SCRAM-SHA-256"):
    return {
        "bootstrap.servers": address,
        "security.protocol": "SASL_PLAINTEXT",
        "sasl.mechanism": mechanism,
        "sasl.username": user,
        "sasl.password": password or password_of(user),
        "log_level": 2,
    }


def python(address, user, password=None, mechanism="SCRAM-SHA-256"):
    """For aiokafka and kafka-python."""
    return {
        "bootstrap_servers": address,
        "security_protocol": "SASL_PLAINTEXT",
        "sasl_mechanism": mechanism,
        "sasl_plain_username": user,
        "sasl_plain_password": password or password_of(user),
    }


def java(directory, user, password=None, mechanism="SCRAM-SHA-256"):
    """The option that gives one of Kafka's tools a file with the login."""
    module = "plain.PlainLoginModule" if mechanism == "PLAIN" else "scram.ScramLoginModule"
    login = f'username="{user}" password="{password or password_of(user)}"'
    path = directory / f"{user}.properties"
    path.write_text(
        f"security.protocol=SASL_PLAINTEXT\nsasl.mechanism={mechanism}\n"
        f"sasl.jaas.config=org.apache.kafka.common.security.{module} required {login};\n"
    )
    return f"--command-config {path}"


def trade_under_the_same_names(address, users):
    """Each has the topic `orders`, the group `billing` and the transactional id `shop`.

    All transactions are open at once, and all consumers are in their group at once.
    """

    def begin(user, count):
        with AdminClient(librdkafka(address, user)) as admin:
            result_of(admin.create_topics([NewTopic("orders", 1)]))
        producer = Producer(librdkafka(address, user) | {"transactional.id": "shop"})
        producer.list_topics("orders", PATIENCE_SECONDS)
        producer.init_transactions(PATIENCE_SECONDS)
        producer.begin_transaction()
        send(producer, "orders", [user.encode()] * count)
        return producer

    def finish(user, count, producer):
        producer.commit_transaction(PATIENCE_SECONDS)
        settings = {"group.id": "billing", "auto.offset.reset": "earliest"}
        settings |= {"enable.auto.commit": False, "fetch.wait.max.ms": 50}
        consumer = Consumer(librdkafka(address, user) | settings)
        consumer.subscribe(["orders"])
        assert values_of(receive(consumer, count)) == [user.encode()] * count
        consumer.commit(offsets=[TopicPartition("orders", 0, count)], asynchronous=False)
        return consumer

    counts = range(2, len(users) + 2)
    with ThreadPoolExecutor() as pool:
        producers = list(pool.map(begin, users, counts))
        consumers = list(pool.map(finish, users, counts, producers))
    for user, count, consumer in zip(users, counts, consumers, strict=True):
        with closing(consumer), AdminClient(librdkafka(address, user)) as admin:
            (committed,) = consumer.committed([TopicPartition("orders", 0)], PATIENCE_SECONDS)
            assert committed.offset == count
            assert list(admin.list_topics(timeout=PATIENCE_SECONDS).topics) == ["orders"]
            groups = admin.list_consumer_groups().result(PATIENCE_SECONDS).valid
            assert [each.group_id for each in groups] == ["billing"]
            assert len(result_of(admin.describe_consumer_groups(["billing"])).members) == 1
