"""Transactions, in the old protocol and in KIP-890's, with retries, late requests and zombies."""

from collections import Counter

from tests.differential.intended import (
    ABORTED,
    BORROWED_ID,
    FOLLOWS_AN_UNSTORED_BATCH,
    FUTURE_EPOCH,
    NEW_EPOCH_WAS_USED,
    OFFSETS_RACED,
)
from tests.differential.side import GIVEN, INVENTED
from tests.differential.story import Story, step
from tests.support.batches import TRANSACTIONAL

# The first version of each API in which a client speaks KIP-890.
_NEW_FROM = {"produce": 12, "end_txn": 5, "txn_offset_commit": 5}
_STATES = "Empty", "Ongoing", "CompleteCommit", "CompleteAbort", "Sleeping"


class Producer:
    def __init__(self, transactional_id, is_new):
        self.transactional_id = transactional_id
        self.is_new = is_new
        self.identities = []
        """Each producer id and epoch that it has had."""
        self.sequences = Counter()


class Transactions(Story):
    length = 100

    def begin(self):
        self.create_topic("a", 2)
        self.create_topic("b")
        self.shares_group = self.chance(0.2)
        self.staged = {}
        """The group of each producer whose open transaction may have offsets."""
        self.unstored = {}
        """By partition and producer id, the lowest sequence of the batches that were not stored."""
        self.used = set()
        """Each producer id and epoch that has begun a transaction."""
        self.open = {}
        self.producers = [Producer(self.name(f"tx{n}"), self.speaks_new()) for n in range(2)]
        self.past = []
        self.oddness = self.one_of(0.03, 0.1, 0.25)
        for producer in self.producers:
            self.initialise(producer, self.version("init_producer_id"))

    def speaks_new(self):
        return self.chance(0.5)

    def settle(self):
        names = [each.transactional_id for each in self.producers]
        self.open = self.twins.wait_for_markers(names)
        self.used.update(self.open.values())
        self.staged = {name: group for name, group in self.staged.items() if name in self.open}

    def group_of(self, producer):
        return self.name("group") if self.shares_group else f"{producer.transactional_id}-group"

    def note_change(self, group, by=None):
        if any(each == group for name, each in self.staged.items() if name != by):
            self.circumstances.add(OFFSETS_RACED)

    def some_producer(self):
        return self.mostly(*self.producers, odds=0.3)

    def spoken(self, producer, api):
        """A version of the producer's protocol."""
        if producer.is_new:
            return self.version(api, least=_NEW_FROM[api])
        return self.version(api, most=_NEW_FROM[api] - 1)

    def claim(self, producer):
        """Whom a request says that it is from."""
        name, (producer_id, epoch) = producer.transactional_id, producer.identities[-1]
        other = next(each for each in self.producers if each is not producer)
        lies = [
            (name, *self.one_of(*producer.identities)),
            (name, producer_id, max(0, epoch - 1)),
            (name, producer_id, max(0, epoch - 1)),
            (name, producer_id, epoch + 1),
            (name, INVENTED, epoch),
            (name, *other.identities[-1]),
            (self.one_of(self.name("stranger"), ""), producer_id, epoch),
        ]
        claimed = self.mostly((name, producer_id, epoch), *lies, odds=self.oddness)
        return dict(
            zip(("transactional_id", "producer_id", "producer_epoch"), claimed, strict=True)
        )

    def is_borrowed(self, name, producer_id):
        return (name, producer_id) not in [
            (p.transactional_id, p.identities[-1][0]) for p in self.producers
        ]

    def has_aborted(self, name, producer_id, epoch):
        reply = self.twins.look("describe_transactions", 0, transactional_ids=[name])
        (found,) = reply["transaction_states"]
        fields = "transaction_state", "producer_id", "producer_epoch"
        return list(map(found.get, fields)) == ["CompleteAbort", producer_id, epoch + 1]

    def send(self, producer, api, version, **fields):
        """It may be sent again later."""

        def send():
            name = fields.get("transactional_id")
            claimed = fields.get("producer_id"), fields.get("producer_epoch")
            opener = self.open.get(name, claimed)
            if api == "init_producer_id" and opener != claimed and opener[0] == claimed[0]:
                return  # Kafka would refuse it too, but only after aborting the transaction
            is_borrowed = claimed in self.open.values() and self.is_borrowed(name, claimed[0])
            with (
                self.noting(NEW_EPOCH_WAS_USED, self.used & set(producer.identities[-1:])),
                self.noting(BORROWED_ID, is_borrowed),
                self.noting(ABORTED, api == "end_txn" and self.has_aborted(name, *claimed)),
            ):
                self.heed(producer, self.ask(api, version, **fields))
            if api == "txn_offset_commit":
                self.note_change(fields["group_id"], by=producer.transactional_id)
                self.staged[producer.transactional_id] = fields["group_id"] or self.group_of(
                    producer
                )

        self.past.append(send)
        send()

    def heed(self, producer, reply):
        if reply.get("error_code") == "none" and reply.get("producer_epoch", -1) >= 0:
            identity = reply["producer_id"], reply["producer_epoch"]
            if identity not in producer.identities:
                producer.identities.append(identity)

    def initialise(self, producer, version, timeout_ms=600_000, **identity):
        fields = {"transactional_id": producer.transactional_id} | identity
        self.send(producer, "init_producer_id", version, transaction_timeout=timeout_ms, **fields)

    @step(3)
    def start_anew(self):
        producer = self.some_producer()
        producer.is_new = self.mostly(producer.is_new, self.speaks_new(), odds=0.3)
        timeout_ms = self.mostly(600_000, 0, -1, 900_000, 900_001, odds=0.2)
        self.initialise(producer, self.version("init_producer_id"), timeout_ms)

    @step(4)
    def bump_the_epoch(self):
        producer = self.some_producer()
        claim = self.claim(producer)
        claim |= self.mostly({}, {"producer_id": -1}, {"producer_epoch": -1}, odds=0.05)
        if claim["transactional_id"] in (producer.transactional_id, ""):
            self.initialise(producer, self.version("init_producer_id", least=3), **claim)

    def add(self, producer, claim, partitions):
        topics = self.by_topic({at: at[1] for at in partitions}, "name", "partitions")
        fields = {
            f"v3_and_below_{name}": each for name, each in (claim | {"topics": topics}).items()
        }
        self.send(
            producer,
            "add_partitions_to_txn",
            self.version("add_partitions_to_txn", most=3),
            **fields,
        )

    @step(3)
    def add_partitions(self):
        producer = self.some_producer()
        if not producer.is_new or self.chance(self.oddness):
            self.add(producer, self.claim(producer), self.some_partitions())

    @step(26)
    def write(self):
        producer = self.some_producer()
        claim, partitions = self.claim(producer), self.some_partitions(2, self.oddness / 3)
        if not producer.is_new and not self.chance(self.oddness):
            self.add(producer, claim, partitions)
        name, batches = claim.pop("transactional_id"), {}
        is_borrowed = self.is_borrowed(name, claim["producer_id"])
        is_honest = (name, *claim.values()) == (producer.transactional_id, *producer.identities[-1])
        keys = {at: (at, *claim.values()) for at in partitions}
        flags = self.mostly(TRANSACTIONAL, 0, odds=self.oddness / 3)
        for at in partitions:
            expected = producer.sequences[keys[at]]
            sequence = self.mostly(expected, 0, expected + 1, odds=self.oddness * is_honest)
            batches[at] = self.batch(flags=flags, base_sequence=sequence, **claim)
        version = self.spoken(producer, "produce")
        if set(partitions) <= set(self.partitions):
            name = self.mostly(name, None, odds=self.oddness / 3)

        def send():
            firsts = {at: batch.fields["base_sequence"] for at, batch in batches.items()}
            follows = any(self.unstored.get(keys[at][:2], n) < n for at, n in firsts.items())
            with (
                self.noting(FOLLOWS_AN_UNSTORED_BATCH, follows),
                self.noting(BORROWED_ID, is_borrowed),
            ):
                answers = self.produce(batches, version, transactional_id=name)
            for at, answer in answers.items():
                key, end = keys[at], firsts[at] + len(batches[at].records)
                if answer["error_code"] == "none" and end > producer.sequences[key]:
                    producer.sequences[key] = end
                    if flags:
                        self.unstored.pop(key[:2], None)
                else:
                    self.unstored[key[:2]] = min(firsts[at], self.unstored.get(key[:2], 2**31))

        self.past.append(send)
        send()

    @step(4)
    def write_outside_transactions(self):
        self.produce({at: self.batch() for at in self.some_partitions(odds=0)})

    @step(8)
    def stage_offsets(self):
        producer = self.some_producer()
        claim = self.claim(producer) | {
            "group_id": self.mostly(self.group_of(producer), "", odds=0.02)
        }
        if self.chance(self.oddness) == producer.is_new:
            self.send(producer, "add_offsets_to_txn", self.version("add_offsets_to_txn"), **claim)
        version = self.spoken(producer, "txn_offset_commit")
        strangers = {"member_id": GIVEN + "x", "generation_id": 1}, {"generation_id": 0}
        member = self.mostly({}, *strangers, odds=self.oddness) if version >= 3 else {}
        topics = self.by_topic(self.offset_entries(), "name", "partitions")
        self.send(producer, "txn_offset_commit", version, topics=topics, **claim, **member)

    @step(14)
    def end(self):
        producer = self.some_producer()
        version, claim = self.spoken(producer, "end_txn"), self.claim(producer)
        self.send(producer, "end_txn", version, committed=self.chance(0.55), **claim)

    @step(6)
    def retry(self):
        self.past[-1]()

    @step(6)
    def arrive_late(self):
        self.one_of(*self.past[-15:])()

    @step(10)
    def read(self):
        wanted = {at: {"fetch_offset": self.one_of(0, 0, 2, 5)} for at in self.some_partitions()}
        for each in wanted.values():
            each["partition_max_bytes"] = self.mostly(1 << 20, 1)
        self.fetch(wanted, isolation_level=self.mostly(1, 0, odds=0.25))

    @step(4)
    def look_up_offsets(self):
        times = {at: self.one_of(-1, -1, -3, self.timestamp()) for at in self.some_partitions()}
        self.list_offsets(times, isolation_level=self.mostly(1, 0, odds=0.25))

    @step(5)
    def read_offsets(self):
        self.fetch_offsets(self.group_of(self.some_producer()), require_stable=self.chance(0.6))

    @step(3)
    def change_offsets_outside_transactions(self):
        group = self.group_of(self.some_producer())
        self.note_change(group)
        if self.chance(0.6):
            self.commit_offsets(group)
        elif self.chance(0.5):
            self.ask("delete_groups", groups_names=[group])
        else:
            self.delete_offsets(group)

    @step(1)
    def delete_records(self):
        self.trim({at: self.one_of(-1, 1, 3) for at in self.some_partitions(1)})

    @step(0.5)
    def remake_a_topic(self):
        if not self.open:  # Kafka would write their markers into the new one
            self.remake_topic("b")

    @step(4)
    def look_at_producers(self):
        self.describe_producers()

    @step(5)
    def describe(self):
        names = [each.transactional_id for each in self.producers] + [self.name("stranger"), ""]
        self.ask("describe_transactions", transactional_ids=self.some_of(names))

    @step(3)
    def list_all(self):
        ids = [each.identities[-1][0] for each in self.producers] + [INVENTED]
        version = self.version("list_transactions")
        filters = {
            "state_filters": self.mostly([], self.some_of(_STATES), odds=0.4),
            "producer_id_filters": self.mostly([], self.some_of(ids), odds=0.4),
            "duration_filter": self.mostly(-1, 3_600_000),
            "transactional_id_pattern": self.mostly(None, ".*tx0", "tx0", "", "(", odds=0.4),
        }
        view = self.only_mine("transaction_states", "transactional_id")
        self.ask("list_transactions", version, view, **filters)

    def finish(self):
        """An operator's abort comes last, since in siltmq it ends the whole transaction."""
        producer = self.some_producer()
        claim = self.claim(producer)
        del claim["transactional_id"]
        if claim["producer_epoch"] > producer.identities[-1][1]:
            self.circumstances.add(FUTURE_EPOCH)
        indexes = {at: at[1] for at in self.some_partitions(1)}
        topics = self.by_topic(indexes, "name", "partition_indexes")
        marker = claim | {"topics": topics, "coordinator_epoch": 0}
        self.ask("write_txn_markers", markers=[marker])
