"""Groups of the classic protocol, whose members join, sync, commit and leave in any order."""

import struct

from tests.differential.brokers import GROUP_SIZE
from tests.differential.intended import RESUBSCRIBING
from tests.differential.side import GIVEN
from tests.differential.story import Story, step

_STATES = "Empty", "Stable", "PreparingRebalance", "completingrebalance", "Sleeping"
_LONG_MS = 600_000


class Member:
    def __init__(self, channel, instance_id):
        self.channel = channel
        self.instance_id = instance_id
        self.id = ""
        self.claimed_id = ""
        """In its last join or sync."""
        self.generation = -1
        self.peers = []
        self.topics = []
        self.past_ids = [GIVEN + "x"]


class ClassicGroups(Story):
    length = 90

    def begin(self):
        self.create_topic("a", 2)
        self.create_topic("b")
        self.group = self.name("group")
        self.leader = None
        self.protocol_type = self.mostly("consumer", "connect", odds=0.2)
        self.oddness = self.one_of(0.03, 0.1, 0.2)
        # Two may have one instance id, and fence each other.
        self.members = [
            Member(f"member{n}", self.mostly(None, "one", "one", "two", odds=0.35))
            for n in range(self.one_of(1, 2, 2, 3, 4))
        ]
        for member in self.members:
            member.topics = self.some_of(list(self.topic_ids))

    def settle(self):
        for channel, sent, reply in self.twins.finished():
            member = next(each for each in self.members if each.channel == channel)
            if sent.api == "join_group" and sent.fields["group_id"] == self.group:
                self.heed_join(member, reply)

    def heed_join(self, member, reply):
        if reply["error_code"] in ("none", "member_id_required"):
            member.id = reply["member_id"]
            member.past_ids.append(member.id)
            self.leader = reply["leader"] or self.leader
            member.generation = reply["generation_id"]
            member.peers = [each["member_id"] for each in reply["members"]]
        elif reply["error_code"] in ("unknown_member_id", "fenced_instance_id"):
            member.id = ""

    def some_group(self):
        return self.oddly(self.group, self.name("stranger"), "")

    def described(self):
        return self.twins.look("describe_groups", 5, groups=[self.group])["groups"][0]

    def idle_member(self):
        idle = [each for each in self.members if not self.twins.is_held(each.channel)]
        return self.one_of(*idle) if idle else None

    def claim(self, member):
        """Whom a request says that it is from."""
        return {
            "member_id": self.oddly(member.id, "", *self.one_of(*self.members).past_ids),
            "group_instance_id": self.oddly(member.instance_id, None, "one", "three"),
        }

    def some_generation(self, member):
        return self.oddly(member.generation, -1, 0, member.generation - 1, member.generation + 1)

    def waiting_ids(self):
        return [each.claimed_id for each in self.members if self.twins.is_held(each.channel)]

    def wait_in_line(self, member, api, fields, static_from):
        """Unless its id is waiting already: Kafka would never answer the earlier request."""
        if not fields["member_id"] or fields["member_id"] not in self.waiting_ids():
            member.claimed_id = fields["member_id"]
            version = self.version(api, least=static_from if member.instance_id else 0)
            self.begin_asking(member.channel, api, version, **fields)

    @step(22)
    def join(self):
        if member := self.idle_member():
            member.topics = self.mostly(member.topics, self.some_of(list(self.topic_ids)))
            metadata = self.oddly(_subscription(member.topics), b"", b"\xff" * 9)
            # In one order, since Kafka breaks a tie of votes by chance.
            names = self.oddly(["range", "sticky"], ["range"], ["sticky"], [])
            fields = self.claim(member) | {
                "group_id": self.mostly(self.group, "", odds=0.02),
                "session_timeout": self.oddly(_LONG_MS, 5999, 1_800_001),
                "rebalance_timeout": _LONG_MS,
                "protocol_type": self.oddly(self.protocol_type, "other", ""),
                "protocols": [{"name": name, "metadata": metadata} for name in names],
            }
            group = self.described()
            if group["group_state"] == "Dead" and not (names and fields["protocol_type"]):
                return  # only Kafka would make the group
            # A newcomer would take a member's seat, and Kafka then waits out the rebalance timeout.
            is_crowded = (
                len(group["members"]) == GROUP_SIZE and group["group_state"] == "PreparingRebalance"
            )
            if not is_crowded or fields["member_id"] in [n["member_id"] for n in group["members"]]:
                self.wait_in_line(member, "join_group", fields, static_from=5)

    @step(18)
    def sync(self):
        if member := self.idle_member():
            peers = self.oddly(member.peers, member.peers[1:], [*member.peers, GIVEN + "x"])
            fields = self.claim(member) | {
                "group_id": self.some_group(),
                "generation_id": self.some_generation(member),
                "protocol_type": self.oddly(self.protocol_type, None, "other"),
                "protocol_name": self.oddly("range", None, "sticky"),
                "assignments": [
                    {"member_id": each, "assignment": self.rng.randbytes(2)} for each in peers
                ],
            }
            self.wait_in_line(member, "sync_group", fields, static_from=3)

    @step(10)
    def beat(self):
        member = self.one_of(*self.members)
        fields = {"group_id": self.some_group(), "generation_id": self.some_generation(member)}
        self.ask("heartbeat", **fields, **self.claim(member))

    @step(4)
    def leave(self):
        version = self.version("leave_group")
        members = self.some_of(self.members, 2 if version >= 3 else 1)
        claims = [self.claim(each) for each in members]
        may_be_leader = any(c["group_instance_id"] or c["member_id"] == self.leader for c in claims)
        group, waiting = self.described(), self.waiting_ids()
        if may_be_leader and len(group["members"]) > 2:
            return  # Kafka would pick the next by chance
        may_wait = waiting and any(
            c["group_instance_id"] or c["member_id"] in waiting for c in claims
        )
        if may_wait and group["group_state"] == "CompletingRebalance":
            return  # Kafka would never answer its SyncGroup
        self.ask("leave_group", version, group_id=self.some_group(), members=claims, **claims[0])
        for member in members:
            member.id = self.mostly("", member.id, odds=0.3)

    @step(12)
    def commit(self):
        member = self.one_of(*self.members)
        claim = self.claim(member) | {"generation_id_or_member_epoch": self.some_generation(member)}
        self.commit_offsets(self.some_group(), **self.mostly(claim, {}, odds=0.2))

    @step(4)
    def commit_in_a_transaction(self):
        member = self.one_of(*self.members)
        claim = self.claim(member) | {"generation_id": self.some_generation(member)}
        self.commit_offsets_in_a_transaction(self.group, **self.mostly(claim, {}))

    @step(6)
    def read_offsets(self):
        self.fetch_offsets(self.some_group())

    @step(4)
    def drop_offsets(self):
        group = self.described()
        has_static = any(each["group_instance_id"] for each in group["members"])
        is_rebalancing = group["group_state"] == "PreparingRebalance"
        if not is_rebalancing or self.chance(0.2):
            with self.noting(RESUBSCRIBING, is_rebalancing or has_static):
                self.delete_offsets(self.some_group())

    @step(0.5)
    def remake_a_topic(self):
        self.remake_topic("b")

    @step(2)
    def delete(self):
        self.ask("delete_groups", groups_names=[self.some_group()])

    @step(6)
    def describe(self):
        self.ask("describe_groups", groups=self.some_of([self.group, self.name("stranger"), ""]))

    @step(1)
    def describe_as_of_the_consumer_protocol(self):
        self.ask("consumer_group_describe", group_ids=[self.some_group()])

    @step(3)
    def list_all(self):
        self.list_groups(_STATES)

    @step(2)
    def find_the_coordinator(self):
        key, key_type = self.some_group(), self.mostly(0, 1, 2, 9, odds=0.5)
        self.ask("find_coordinator", key=key, coordinator_keys=[key], key_type=key_type)


def _subscription(topics):
    names = b"".join(struct.pack(">h", len(name)) + name.encode() for name in topics)
    return struct.pack(">hi", 0, len(topics)) + names + struct.pack(">i", -1)
