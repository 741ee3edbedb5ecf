"""What a Kafka client does on a scenario's topic when the scenario asks."""

from contextlib import closing

from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from tests.clients.inspection import CODECS, PATIENCE_SECONDS, eventually

_HEADERS = {"silt-tag": b"paid", "silt-keys": b"order-1 alice", "city": "Zürich".encode()}


class KafkaSide:
    def __init__(self, broker, compressions):
        self._broker = broker
        self._compressions = compressions
        self._open_transactions = {}

    @property
    def actions(self):
        names = (name for name, member in vars(KafkaSide).items() if callable(member))
        return {name: getattr(self, name) for name in names if not name.startswith("_")}

    def write_records(self, topic):
        self._write(topic, "full", key="customer-7", headers=_HEADERS)
        for codec in CODECS:
            # A batch that would not shrink is sent uncompressed.
            self._write(topic, codec, {"compression.type": codec}, headers={"filler": "x" * 1000})

    def check_records(self, topic):
        settings = self._settings({"group.id": "kafka-readers", "fetch.wait.max.ms": 20})
        with closing(Consumer(settings)) as consumer:
            consumer.assign([TopicPartition(topic, 0, 0)])
            full, *long = consumer.consume(1 + len(self._compressions), PATIENCE_SECONDS)
        assert (full.key(), full.value()) == (b"customer-7", b"full")
        headers = dict(full.headers())
        assert len(headers.pop("silt-id")) >= 32
        assert b" 127.0.0.1:" in headers.pop("silt-born")
        assert headers == _HEADERS
        inflated = [f"{compression} ".encode() * 50_000 for compression in self._compressions]
        assert [record.value() for record in long] == inflated

    def commit_abort_and_leave_open(self, topic):
        producer = Producer(self._settings({"transactional.id": topic}))
        producer.init_transactions(PATIENCE_SECONDS)

        def begin(value):
            producer.begin_transaction()
            producer.produce(topic, value)
            assert producer.flush(PATIENCE_SECONDS) == 0

        begin("committed")
        producer.commit_transaction(PATIENCE_SECONDS)
        begin("aborted")
        producer.abort_transaction(PATIENCE_SECONDS)
        self._write(topic, "plain")
        begin("open")
        self._open_transactions[topic] = producer

    def commit(self, topic):
        self._open_transactions.pop(topic).commit_transaction(PATIENCE_SECONDS)

    def delete_two_records(self, topic):
        admin = AdminClient(self._settings({}))
        (deletion,) = admin.delete_records([TopicPartition(topic, 0, 2)]).values()
        assert deletion.result(PATIENCE_SECONDS).low_watermark == 2

    def check_offsets(self, topic):
        partitions = [TopicPartition(topic, index) for index in (0, 1)]
        with closing(Consumer(self._settings({"group.id": f"{topic}-group"}))) as consumer:

            def offsets():
                return [each.offset for each in consumer.committed(partitions, PATIENCE_SECONDS)]

            eventually(lambda: offsets() == [3, 3])

    def _write(self, topic, value, settings=None, **fields):
        producer = Producer(self._settings(settings or {}))
        producer.list_topics(topic, PATIENCE_SECONDS)
        producer.produce(topic, value, **fields)
        assert producer.flush(PATIENCE_SECONDS) == 0

    def _settings(self, settings):
        return {"bootstrap.servers": self._broker.bootstrap_servers} | settings
