"""What all stories share: a seed's choices, some topics, and the ways to read them."""

import random
import time
from contextlib import contextmanager
from uuid import UUID

from tests.differential.intended import TRIMMED
from tests.differential.side import INVENTED, Alias, Batches
from tests.differential.twins import Sent
from tests.support.batches import Record

UNKNOWN_TOPIC_ID = UUID(int=INVENTED)
_CUT_SHORT = 0.01


def step(weight):
    """Marks a method as one of a story's moves."""

    def mark(method):
        method.weight = weight
        return method

    return mark


def cut_short(header, body):
    return header + body[:-1]


class Story:
    """A sequence of requests. Each is chosen by the seed and by the replies so far."""

    length = 60
    oddness = 0.1
    """How often `oddly` strays."""

    def __init__(self, twins, versions, seed):
        self.twins = twins
        self.rng = random.Random(f"{type(self).__name__} {seed}")
        self.topic_ids = {}
        self.partitions = []
        self.circumstances = set()
        self.apis = sorted(versions)
        self._versions = versions
        self._past_ms = int(time.time()) // 100 * 100_000 - 3_600_000

    def tell(self):
        moves = [getattr(self, name) for name in dir(type(self)) if name[0] != "_"]
        moves = [each for each in moves if hasattr(each, "weight")]
        self.begin()
        for move in self.rng.choices(moves, [each.weight for each in moves], k=self.length):
            move()
            self.settle()
        self.finish()

    def begin(self):
        pass

    def settle(self):
        """Wait for what the last move has set off."""

    def finish(self):
        pass

    def clean_up(self):
        self.twins.look("delete_groups", 2, groups_names=[""])  # the one name without a prefix
        for side in self.twins.sides:
            names = [each["name"] for each in side.ask("metadata", 1, topics=None)["topics"]]
            mine = [name for name in names if name.startswith(self.twins.prefix)]
            side.ask("delete_topics", 4, topic_names=mine, timeout=30_000)

    # Choices

    def name(self, suffix):
        return self.twins.prefix + suffix

    def chance(self, probability):
        return self.rng.random() < probability

    def mostly(self, usual, *others, odds=0.12):
        return self.rng.choice(others) if self.chance(odds) else usual

    def oddly(self, usual, *others):
        return self.mostly(usual, *others, odds=self.oddness)

    def one_of(self, *choices):
        return self.rng.choice(choices)

    def some_of(self, choices, most=3):
        return self.rng.sample(choices, self.rng.randint(1, min(most, len(choices))))

    def version(self, api, least=0, most=99):
        return self.rng.choice([n for n in self._versions[api] if least <= n <= most])

    def some_partitions(self, most=3, odds=0.1):
        """Each once. A few don't exist."""
        missing = [(self.name("missing"), 0), (self.partitions[0][0], 9)]
        chosen = self.some_of(self.partitions, most)
        return list(dict.fromkeys(self.mostly(each, *missing, odds=odds) for each in chosen))

    def timestamp(self):
        return self._past_ms + self.rng.randrange(100)

    def batch(self, size=None, **fields):
        records = [
            Record(self.rng.randbytes(4).hex().encode(), b"key", self.timestamp())
            for _ in range(size or self.rng.randint(1, 3))
        ]
        return Batches(records, fields)

    # Requests

    def request(self, api, version, fields, flaw=None):
        return Sent(api, version, fields, flaw, frozenset(self.circumstances))

    def ask(self, api, version=None, view=None, /, **fields):
        sent = self.request(api, self.version(api) if version is None else version, fields)
        is_in_session = isinstance(fields.get("session_id"), Alias)  # a malformed fetch ends that
        if self.chance(_CUT_SHORT) and not is_in_session:
            self.twins.exchange(sent._replace(flaw=cut_short), view)
        return self.twins.exchange(sent, view)

    @contextmanager
    def noting(self, circumstance, holds=True):
        self.circumstances |= {circumstance} if holds else set()
        yield
        self.circumstances.discard(circumstance)

    def begin_asking(self, channel, api, version, **fields):
        self.twins.begin(channel, self.request(api, version, fields))

    def only_mine(self, array, field):
        """A view of a reply that lists what other stories have made too."""
        prefix = self.twins.prefix
        return lambda reply: (
            reply | {array: [e for e in reply.get(array, ()) if prefix in e[field]]}
        )

    def create_topic(self, suffix, partitions=1, settings=None):
        name = self.name(suffix)
        topic = {"name": name, "num_partitions": partitions, "replication_factor": 1}
        topic["configs"] = [{"name": n, "value": v} for n, v in (settings or {}).items()]
        reply = self.ask("create_topics", 7, without("configs"), topics=[topic], timeout=30_000)
        self.topic_ids[name] = reply["topics"][0]["topic_id"]
        self.partitions = sorted({*self.partitions, *((name, n) for n in range(partitions))})
        self.twins.wait_for_metadata()

    def remake_topic(self, suffix, partitions=1):
        self.ask("delete_topics", 5, topic_names=[self.name(suffix)], timeout=30_000)
        self.twins.wait_for_metadata()
        self.create_topic(suffix, partitions)

    def by_topic(self, entries, name_field, array_field, *, with_id=False):
        """`entries` has an element of `array_field` for each topic and partition."""
        topics = {}
        for (name, _), entry in entries.items():
            topic = topics.setdefault(name, {name_field: name, array_field: []})
            topic[array_field].append(entry)
            if with_id:
                topic["topic_id"] = self.topic_ids.get(name, UNKNOWN_TOPIC_ID)
        return list(topics.values())

    def produce(self, batches, version=None, acks=-1, **fields):
        """Returns each partition's answer."""
        entries = {at: {"index": at[1], "records": each} for at, each in batches.items()}
        data = self.by_topic(entries, "name", "partition_data", with_id=True)
        reply = self.ask("produce", version, acks=acks, timeout=30_000, topic_data=data, **fields)
        names = {topic_id: name for name, topic_id in self.topic_ids.items()}
        return {
            (topic.get("name") or names.get(topic["topic_id"]), each["index"]): each
            for topic in reply.get("responses", ())
            for each in topic["partition_responses"]
        }

    def fetch(self, wanted, version=None, **fields):
        """`wanted` has some of a partition's fields for each."""
        entries = {
            at: {"partition": at[1], "partition_max_bytes": 1 << 20} | each
            for at, each in wanted.items()
        }
        topics = self.by_topic(entries, "topic", "partitions", with_id=True)
        return self.ask("fetch", version, topics=topics, **fields)

    def list_offsets(self, timestamps, version=None, isolation_level=0, epoch=-1):
        entries = {
            at: {"partition_index": at[1], "timestamp": each, "current_leader_epoch": epoch}
            for at, each in timestamps.items()
        }
        topics = self.by_topic(entries, "name", "partitions")
        fields = {"replica_id": -1, "isolation_level": isolation_level, "timeout": 30_000}
        return self.ask("list_offsets", version, topics=topics, **fields)

    def trim(self, offsets):
        entries = {at: {"partition_index": at[1], "offset": each} for at, each in offsets.items()}
        self.ask(
            "delete_records", topics=self.by_topic(entries, "name", "partitions"), timeout=30_000
        )
        self.circumstances.add(TRIMMED)

    def describe_producers(self):
        indexes = {at: at[1] for at in self.some_partitions()}
        self.ask("describe_producers", topics=self.by_topic(indexes, "name", "partition_indexes"))

    def offset_entries(self):
        """Too long a note comes beside a good one, or else only Kafka would make the group."""
        entries = {at: self.offset_entry(at) for at in self.some_partitions()}
        if known := [at for at in entries if at in self.partitions][1:]:
            entries[known[0]] |= self.mostly({}, {"committed_metadata": "x" * 5000}, odds=0.25)
        return entries

    def offset_entry(self, at):
        return {
            "partition_index": at[1],
            "committed_offset": self.mostly(self.rng.randrange(100), -1, -5),
            "committed_leader_epoch": self.one_of(-1, 0, 3),
            "committed_metadata": self.mostly("", None, "note", odds=0.3),
        }

    def commit_offsets(self, group, version=None, **member):
        topics = self.by_topic(self.offset_entries(), "name", "partitions", with_id=True)
        self.ask("offset_commit", version, group_id=group, topics=topics, **member)

    def commit_offsets_in_a_transaction(self, group, **member):
        """Of a producer that does nothing wrong."""
        name = self.name("tx")
        reply = self.ask("init_producer_id", transactional_id=name, transaction_timeout=600_000)
        producer = {"transactional_id": name} | {
            n: reply[n] for n in ("producer_id", "producer_epoch")
        }
        self.ask("add_offsets_to_txn", group_id=group, **producer)
        topics = self.by_topic(self.offset_entries(), "name", "partitions")
        self.ask(
            "txn_offset_commit",
            self.version("txn_offset_commit", most=4),
            group_id=group,
            topics=topics,
            **producer,
            **member,
        )
        self.ask("end_txn", 4, committed=self.chance(0.8), **producer)
        self.twins.wait_for_markers([name])

    def list_groups(self, states):
        filters = {
            "states_filter": self.mostly([], self.some_of(states), odds=0.4),
            "types_filter": self.mostly([], ["classic"], ["Consumer"], ["other"], odds=0.4),
        }
        self.ask("list_groups", None, self.only_mine("groups", "group_id"), **filters)

    def fetch_offsets(self, group, version=None, require_stable=False, **member):
        version = version or self.version("offset_fetch")
        indexes = {at: at[1] for at in self.some_partitions()}
        topics = self.by_topic(indexes, "name", "partition_indexes", with_id=True)
        topics = None if version >= 2 and self.chance(0.4) else topics
        groups = [{"group_id": group, "topics": topics, **member}]
        fields = {"groups": groups} if version >= 8 else {"group_id": group, "topics": topics}
        self.ask("offset_fetch", version, require_stable=require_stable, **fields)

    def delete_offsets(self, group):
        entries = {at: {"partition_index": at[1]} for at in self.some_partitions()}
        self.ask(
            "offset_delete", group_id=group, topics=self.by_topic(entries, "name", "partitions")
        )


def without(*names):
    """A view of a reply that leaves out these fields, at any depth."""

    def view(value):
        if isinstance(value, dict):
            return {name: view(each) for name, each in value.items() if name not in names}
        return list(map(view, value)) if isinstance(value, list) else value

    return view
