"""Groups of the consumer protocol (KIP-848), under the range assignor, whose result is defined."""

from tests.differential.intended import (
    BEFORE_THE_JOIN,
    STALE_EPOCH,
    STATIC_JOIN_REPEATED,
    STILL_WAITING,
)
from tests.differential.side import GIVEN
from tests.differential.story import UNKNOWN_TOPIC_ID, Story, step

JOINING, LEAVING, AWAY = 0, -1, -2
_STATES = "Empty", "Stable", "Reconciling", "assigning", "Sleeping"
_LONG_MS = 600_000


class Member:
    def __init__(self, member_id, instance_id, topics):
        self.id = member_id
        self.instance_id = instance_id
        self.topics = topics
        self.epoch = JOINING
        self.past_epochs = [1000]
        self.joined_in = JOINING
        self.assigned = []
        self.owned = []


class ConsumerGroups(Story):
    length = 90

    def begin(self):
        self.create_topic("a", 3)
        self.create_topic("b", 2)
        self.group = self.name("group")
        self.oddness = self.one_of(0.03, 0.1, 0.2)
        # Two may have one instance id. Those sort before member ids, as in Kafka's assignor.
        self.members = [
            Member(
                f"{GIVEN}{n}",
                self.mostly(None, "alpha", "alpha", "beta", odds=0.35),
                self.some_topics(),
            )
            for n in range(self.one_of(1, 2, 2, 3, 4))
        ]

    def some_topics(self):
        return self.mostly(self.some_of(list(self.topic_ids)), [self.name("missing")])

    def some_group(self):
        return self.oddly(self.group, self.name("stranger"), "")

    def some_epoch(self, member):
        return self.oddly(member.epoch, *member.past_epochs[-3:], -1)

    def some_id(self, member):
        return self.oddly(member.id, GIVEN + "x", "")

    def all_of(self, member):
        return {
            "instance_id": member.instance_id,
            "rebalance_timeout": _LONG_MS,
            "subscribed_topic_names": member.topics,
            "topic_partitions": member.owned,
        }

    def described_members(self):
        reply = self.twins.look("consumer_group_describe", 0, group_ids=[self.group])
        return reply["groups"][0].get("members", ())

    def holds_instance_id(self, member):
        return any(
            each["member_id"] == member.id and each["instance_id"] and each["member_epoch"] != AWAY
            for each in self.described_members()
        )

    def is_waiting(self, member, claimed_epoch):
        previous_epoch = [each for each in member.past_epochs if each != member.epoch][-1]
        return claimed_epoch == previous_epoch and any(
            each["member_id"] == member.id and each["assignment"] != each["target_assignment"]
            for each in self.described_members()
        )

    def beat(self, member, epoch, **fields):
        fields = {"group_id": self.group, "member_id": member.id, "member_epoch": epoch} | fields
        is_repeated = fields["member_epoch"] == JOINING and self.holds_instance_id(member)
        if is_repeated and self.chance(0.95):
            return
        is_stale = JOINING < fields["member_epoch"] < member.epoch
        with (
            self.noting(STATIC_JOIN_REPEATED, is_repeated),
            self.noting(STALE_EPOCH, is_stale),
            self.noting(
                STILL_WAITING, is_stale and self.is_waiting(member, fields["member_epoch"])
            ),
            self.noting(BEFORE_THE_JOIN, is_stale and fields["member_epoch"] < member.joined_in),
        ):
            reply = self.ask("consumer_group_heartbeat", **fields)
        if reply["error_code"] == "none":
            member.past_epochs += [member.epoch] if member.epoch != JOINING else []
            member.epoch = reply["member_epoch"]
            if fields["member_epoch"] == JOINING:
                member.joined_in = member.epoch
            if reply["assignment"] is not None:
                member.assigned = reply["assignment"]["topic_partitions"]
        has_left = member.epoch in (LEAVING, AWAY)
        is_out = reply["error_code"] in ("unknown_member_id", "fenced_member_epoch")
        if has_left or (is_out and self.chance(0.7)):
            member.epoch, member.assigned, member.owned = JOINING, [], []

    @step(40)
    def go_on(self):
        """As a client would, though it may be slow to act on what it was told."""
        member = self.one_of(*self.members)
        member.owned = self.mostly(member.assigned, member.owned, odds=0.2)
        if member.epoch == JOINING or self.chance(0.2):
            self.beat(member, member.epoch, **self.all_of(member))
        else:
            owned = self.mostly(member.owned, None, odds=0.3)
            self.beat(member, self.some_epoch(member), topic_partitions=owned)

    @step(4)
    def subscribe(self):
        member = self.one_of(*self.members)
        member.topics, member.owned = self.some_topics(), member.assigned
        self.beat(
            member,
            member.epoch,
            subscribed_topic_names=member.topics,
            topic_partitions=member.owned,
        )

    @step(1)
    def grow_a_topic(self):
        name = self.one_of(*self.topic_ids)
        count = sum(topic == name for topic, _ in self.partitions)
        self.ask("create_partitions", topics=[{"name": name, "count": count + 1}], timeout=30_000)
        self.partitions.append((name, count))
        self.twins.wait_for_metadata()

    @step(2)
    def join_again(self):
        member = self.one_of(*self.members)
        member.owned = []
        self.beat(member, JOINING, **self.all_of(member))

    @step(5)
    def leave(self):
        member = self.one_of(*self.members)
        epoch = self.mostly(AWAY if member.instance_id else LEAVING, LEAVING, AWAY, odds=0.3)
        self.beat(member, epoch, instance_id=self.oddly(member.instance_id, None, "alpha"))

    @step(10)
    def send_a_flawed_heartbeat(self):
        member = self.one_of(*self.members)
        flaws = [
            {"group_id": ""},
            {"group_id": " "},
            {"group_id": self.name("stranger"), "member_epoch": self.one_of(5, LEAVING)},
            {"member_id": "", "member_epoch": self.one_of(5, LEAVING)},
            {"member_id": GIVEN + "x", "member_epoch": self.one_of(5, LEAVING, AWAY)},
            {"member_epoch": -3},
            {"member_epoch": 1000},
            {"instance_id": ""},
            {"instance_id": self.one_of("alpha", "delta"), "member_epoch": member.epoch or 5},
            {"rack_id": ""},
            {"rebalance_timeout": -1},
            {"subscribed_topic_names": None},
            {"subscribed_topic_regex": "("},
            {"server_assignor": "psychic"},
            {"topic_partitions": None},
            {"topic_partitions": [{"topic_id": UNKNOWN_TOPIC_ID, "partitions": [0]}]},
        ]
        fields = self.all_of(member)
        for flaw in self.some_of(flaws, 2):
            fields |= flaw
        self.beat(member, member.epoch, **fields)

    @step(1)
    def remove_as_an_operator(self):
        member = self.one_of(*self.members)
        named = {"member_id": self.one_of("", member.id), "group_instance_id": member.instance_id}
        self.ask(
            "leave_group",
            self.version("leave_group", least=3),
            group_id=self.group,
            members=[named],
        )

    @step(2)
    def speak_the_classic_protocol(self):
        member = self.one_of(*self.members)
        fields = {"group_id": self.group, "member_id": member.id}
        if self.chance(0.3) and self.described_members():
            protocols = [{"name": "range", "metadata": bytes(10)}]
            timeouts = {"session_timeout": _LONG_MS, "rebalance_timeout": _LONG_MS}
            self.ask(
                "join_group", protocol_type="consumer", protocols=protocols, **fields, **timeouts
            )
        else:
            self.ask(self.one_of("heartbeat", "sync_group"), generation_id=member.epoch, **fields)

    @step(10)
    def commit(self):
        member = self.one_of(*self.members)
        epoch = self.mostly(member.epoch, *member.past_epochs[-3:], -1, odds=0.4)
        claim = {"member_id": self.some_id(member), "generation_id_or_member_epoch": epoch}
        version = self.mostly(9, self.version("offset_commit"))
        with self.noting(BEFORE_THE_JOIN, JOINING <= epoch < member.joined_in):
            self.commit_offsets(self.some_group(), version, **self.mostly(claim, {}))

    @step(4)
    def commit_in_a_transaction(self):
        member = self.one_of(*self.members)
        epoch = self.mostly(member.epoch, *member.past_epochs[-3:], -1, odds=0.4)
        claim = {"member_id": self.some_id(member), "generation_id": epoch}
        with self.noting(BEFORE_THE_JOIN, JOINING <= epoch < member.joined_in):
            self.commit_offsets_in_a_transaction(self.group, **self.mostly(claim, {}))

    @step(6)
    def read_offsets(self):
        member = self.one_of(*self.members)
        claim = {"member_id": self.some_id(member), "member_epoch": self.some_epoch(member)}
        version = self.mostly(9, self.version("offset_fetch"), odds=0.3)
        self.fetch_offsets(self.some_group(), version, **self.mostly(claim, {}, odds=0.3))

    @step(3)
    def drop_offsets(self):
        self.delete_offsets(self.some_group())

    @step(2)
    def delete(self):
        self.ask("delete_groups", groups_names=[self.some_group()])

    @step(8)
    def describe(self):
        groups = self.some_of([self.group, self.group, self.name("stranger"), ""], 2)
        self.ask("consumer_group_describe", group_ids=list(dict.fromkeys(groups)))

    @step(1)
    def describe_as_of_the_classic_protocol(self):
        self.ask("describe_groups", groups=[self.group])

    @step(3)
    def list_all(self):
        self.list_groups(_STATES)
