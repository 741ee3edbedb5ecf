"""Producing, with and without idempotence, and reading."""

from collections import Counter
from dataclasses import replace

from tests.differential.side import INVENTED
from tests.differential.story import Story, step
from tests.support.batches import CODECS, CONTROL, TRANSACTIONAL

_NO_CODEC = 5
_SETTINGS = (
    {},
    {"cleanup.policy": "compact"},
    {"max.message.bytes": "1000"},
    {"message.timestamp.type": "LogAppendTime"},
)


def with_a_wrong_crc(data):
    return data[:-1] + bytes([data[-1] ^ 1])


def with_magic_3(data):
    return data[:16] + b"\x03" + data[17:]


def cut_short(data):
    return data[:-1]


def only_a_stump(data):
    return data[:5]


def twice(data):
    return data * 2


def nothing(data):
    return b""


def with_magic_1(data):
    return data[:16] + b"\x01" + data[17:]


def with_a_tiny_length(data):
    return data[:8] + (5).to_bytes(4) + data[12:]


_GARBLES = (
    with_a_wrong_crc,
    with_magic_1,
    with_magic_3,
    with_a_tiny_length,
    cut_short,
    only_a_stump,
    twice,
    nothing,
)


class Producer:
    def __init__(self, producer_id):
        self.id = producer_id
        self.epoch = 0
        self.sequences = Counter()
        self.sent = []


class Messages(Story):
    length = 80

    def begin(self):
        self.create_topic("a", 2)
        self.create_topic("b", 1, self.one_of(*_SETTINGS))
        self.ends = Counter()
        self.producers = [Producer(self.ask("init_producer_id")["producer_id"]) for _ in range(2)]
        self.producers += [Producer(INVENTED)] if self.chance(0.2) else []
        self.session = None

    def append(self, batches, **fields):
        answers = self.produce(batches, **fields)
        stored = [at for at, each in answers.items() if each["error_code"] == "none"]
        for at in stored:
            end = answers[at]["base_offset"] + len(batches[at].records)
            self.ends[at] = max(self.ends[at], end)
        return stored

    def some_offset(self, at):
        end = self.ends[at]
        return self.mostly(self.rng.randint(0, end), -1, end, end + 1, odds=0.25)

    def some_epoch(self):
        return self.mostly(-1, 0, 0, 1, -2, odds=0.2)

    @step(10)
    def produce_plainly(self):
        acks = self.mostly(-1, 1, 1, 2, -2, odds=0.3)
        partitions = self.some_partitions(odds=0.1 if abs(acks) == 1 else 0)
        codecs = CODECS if abs(acks) == 1 else ["none"]
        self.append({at: self.batch(codec=self.one_of(*codecs)) for at in partitions}, acks=acks)

    @step(8)
    def produce_a_flawed_batch(self):
        batch = self.batch(codec=self.mostly("none", "gzip", "lz4", odds=0.3))
        records, size = batch.records, len(batch.records)
        lies = self.one_of(
            {"count": size + 1},
            {"count": size - 1},
            {"count": -1},
            {"last_offset_delta": size},
            {"last_offset_delta": -1},
            {"count": size + 1, "last_offset_delta": size},
            {"base_offset": 7},
            {"leader_epoch": 9},
            {"max_timestamp": 5},
            {"flags": CONTROL},
            {"flags": TRANSACTIONAL},
            {"flags": _NO_CODEC},
            {"payload": b"\xff" * 20},
            {"producer_id": self.producers[0].id, "producer_epoch": 0, "base_sequence": -1},
        )
        flawed = self.one_of(
            replace(batch, fields=batch.fields | lies),
            replace(batch, fields=batch.fields | lies),
            replace(batch, garble=self.one_of(*_GARBLES)),
            replace(batch, records=[replace(each, key=None) for each in records]),
            replace(batch, records=[replace(records[0], value=self.rng.randbytes(2000))]),
            replace(batch, records=[]),
        )
        first, *others = self.some_partitions(self.mostly(1, 2), odds=0)
        if (
            flawed.garble in (with_magic_3, with_a_tiny_length)
            or flawed.fields.get("flags") == _NO_CODEC
        ):
            others = []  # Kafka would refuse those too
        self.append({first: flawed} | {at: self.batch() for at in others})

    @step(22)
    def produce_idempotently(self):
        producer, (at,) = self.one_of(*self.producers), self.some_partitions(1, odds=0.02)
        epoch = max(0, producer.epoch + self.mostly(0, 1, -1))
        expected = producer.sequences[at, epoch]
        sequence = self.mostly(expected, 0, expected + 1, max(0, expected - 1), 2**31 - 1, odds=0.2)
        batch = self.batch(producer_id=producer.id, producer_epoch=epoch, base_sequence=sequence)
        producer.sent.append({at: batch})
        if self.append({at: batch}):
            producer.epoch = max(producer.epoch, epoch)
            producer.sequences[at, epoch] = (sequence + len(batch.records)) % 2**31

    @step(8)
    def produce_again(self):
        if sent := self.one_of(*self.producers).sent:
            self.append(self.one_of(*sent[-12:]))

    @step(2)
    def renew_a_producer_id(self):
        producer = self.one_of(*self.producers)
        epoch = self.mostly(producer.epoch, -1, odds=0.3)
        self.ask("init_producer_id", producer_id=producer.id, producer_epoch=epoch)

    def wanted(self, tight_odds=0):
        """Limits are tight only without a session, in which each broker has its own rota."""
        return {
            at: {
                "fetch_offset": self.some_offset(at),
                "current_leader_epoch": self.some_epoch(),
                "partition_max_bytes": self.mostly(1 << 20, 0, 1, odds=tight_odds),
            }
            for at in self.some_partitions()
        }

    @step(12)
    def fetch_without_a_session(self):
        isolation_level = self.one_of(0, 1)
        max_bytes = self.mostly(1 << 24, 0, 1)
        self.fetch(self.wanted(0.15), isolation_level=isolation_level, max_bytes=max_bytes)

    @step(2)
    def open_a_session(self):
        version = self.version("fetch", least=7)
        closed = self.session[0] if self.session and self.chance(0.5) else 0
        reply = self.fetch(self.wanted(), version, session_id=closed, session_epoch=0)
        self.session = reply.get("session_id") and [reply["session_id"], 1, version]

    @step(10)
    def fetch_in_a_session(self):
        if not self.session:
            return self.open_a_session()
        session_id, epoch, version = self.session
        wanted = self.wanted() if self.chance(0.4) else {}
        gone = {
            at: at[1] for at in self.some_partitions(1) if at not in wanted and self.chance(0.2)
        }
        asked_id, asked_epoch = self.mostly(session_id, 12345, 0), self.mostly(epoch, epoch + 1, -1)
        reply = self.fetch(
            wanted,
            self.mostly(version, self.version("fetch", least=7), odds=0.05),
            session_id=asked_id,
            session_epoch=asked_epoch,
            forgotten_topics_data=self.by_topic(gone, "topic", "partitions", with_id=True),
        )
        self.session[1] += reply.get("session_id") == session_id
        return None

    @step(8)
    def look_up_offsets(self):
        times = {
            at: self.one_of(-1, -2, -3, self.timestamp(), self.timestamp(), 0, 2**62, -4, -5, -9)
            for at in self.some_partitions()
        }
        self.list_offsets(times, isolation_level=self.one_of(0, 1), epoch=self.some_epoch())

    @step(3)
    def look_up_an_epoch(self):
        entries = {
            at: {
                "partition": at[1],
                "current_leader_epoch": self.some_epoch(),
                "leader_epoch": self.one_of(-1, 0, 0, 1),
            }
            for at in self.some_partitions()
        }
        topics = self.by_topic(entries, "topic", "partitions")
        self.ask("offset_for_leader_epoch", replica_id=-1, topics=topics)

    @step(2)
    def delete_records(self):
        self.trim({at: self.mostly(self.some_offset(at), -2) for at in self.some_partitions(2)})

    @step(3)
    def look_at_producers(self):
        self.describe_producers()

    @step(0.5)
    def remake_a_topic(self):
        self.remake_topic("b")
        self.ends[self.name("b"), 0] = 0
