"""Share groups (KIP-932): sessions, leases and acknowledgements, and the other kinds' requests."""

from kio.schema.errors import ErrorCode

from tests.differential.intended import NOT_HELD
from tests.differential.side import GIVEN
from tests.differential.story import UNKNOWN_TOPIC_ID, Story, step
from tests.support.admin_requests import config_list, resource
from tests.support.observation import eventually
from tests.support.share_requests import (
    ACCEPT,
    CLOSING,
    FROM_THE_START,
    GAP,
    OPENING,
    REJECT,
    RELEASE,
    RENEW,
    by_topic,
)

_GROUP = 32
_LIMITS = {"max_wait": 60, "min_bytes": 1, "max_bytes": 1 << 20, "max_records": 500}
_SETTINGS = {"share.delivery.count.limit": "25", "share.record.lock.duration.ms": "60000"}


class Member:
    def __init__(self, member_id):
        self.id = member_id
        self.session_epoch = OPENING
        self.leased = []


class ShareGroups(Story):
    length = 50

    def begin(self):
        self.create_topic("a")
        self.topic, self.group = self.name("a"), self.name("group")
        self.partition = self.topic_ids[self.topic], 0
        self.members = [Member(f"{GIVEN}{n}") for n in range(2)]
        own = resource(self.group, _GROUP, configs=config_list(FROM_THE_START | _SETTINGS))
        self.twins.look("incremental_alter_configs", 1, resources=[own])
        self.twins.wait_for_metadata()
        for side in self.twins.sides:
            eventually(lambda: self._has_begun(side))  # noqa: B023

    def _has_begun(self, side):
        """Kafka sets a partition up in the background, after a heartbeat and then a fetch."""
        me = {"group_id": self.group, "member_id": GIVEN + "scout"}
        joined = side.ask("share_group_heartbeat", 1, subscribed_topic_names=[self.topic], **me)
        if not (joined.get("assignment") or {}).get("topic_partitions"):
            return False
        side.ask("share_fetch", 2, topics=by_topic({self.partition: []}), **me, **_LIMITS)
        side.ask("share_acknowledge", 2, share_session_epoch=CLOSING, **me)
        return True

    def ask(self, api, version=None, view=None, /, **fields):
        """Never cut short, since the end of a connection ends its sessions in Kafka's own time."""
        sent = self.request(api, self.version(api) if version is None else version, fields)
        return self.twins.exchange(sent, view)

    def some_batches(self, member, verdicts):
        if not member.leased or self.chance(0.1):
            return [
                self.one_of((900, 901, ACCEPT), (5, 4, ACCEPT), (0, 0), (0, 2, 1, 1), (0, 0, 9))
            ]
        first = last = self.rng.choice(member.leased)
        while last + 1 in member.leased and self.chance(0.6):
            last += 1
        count = self.one_of(1, last - first + 1)
        return [(first, last, *self.rng.choices(verdicts, k=count))]

    def in_session(self, api, member, batches, version=None, **fields):
        epoch = self.oddly(member.session_epoch, OPENING, CLOSING, member.session_epoch + 1)
        named = {self.partition: batches} if batches or epoch == OPENING else {}
        if batches and api == "share_acknowledge":
            named |= self.oddly({}, {(UNKNOWN_TOPIC_ID, 0): batches})
        me = {"group_id": self.group, "member_id": member.id, "share_session_epoch": epoch}
        with self.noting(NOT_HELD, any(first not in member.leased for first, *_ in batches)):
            reply = self.ask(api, version, _essence, topics=by_topic(named), **me, **fields)
        if reply["error_code"] != "none":
            return
        member.session_epoch = epoch + 1
        # Kafka answers a close before it has stored the release, and reads queue up behind that.
        for _ in range(3 if epoch == CLOSING else 0):
            groups = [{"group_id": self.group, "topics": None}]
            self.twins.look("describe_share_group_offsets", 0, groups=groups)
        if set(reply["refusals"]) <= {"unknown_topic_id"}:
            for first, last, *types in batches:
                verdicts = zip(range(first, last + 1), types * (last - first + 1), strict=False)
                settled = {offset for offset, verdict in verdicts if verdict != RENEW}
                member.leased = [offset for offset in member.leased if offset not in settled]
        member.leased = [] if epoch == CLOSING else member.leased + list(reply["deliveries"])

    @step(3)
    def write(self):
        self.produce({(self.topic, 0): self.batch()})

    @step(5)
    def take(self):
        member = self.rng.choice(self.members)
        # Whether a fetch gets back what it releases is a race in Kafka.
        batches = self.some_batches(member, [ACCEPT, REJECT]) if self.chance(0.3) else []
        self.in_session("share_fetch", member, batches, batch_size=500, **_LIMITS)

    @step(5)
    def acknowledge(self):
        member = self.rng.choice(self.members)
        batches = self.some_batches(member, [ACCEPT, ACCEPT, RELEASE, RELEASE, REJECT, GAP])
        self.in_session("share_acknowledge", member, batches)

    @step(1)
    def renew(self):
        member, api = self.rng.choice(self.members), self.one_of("share_fetch", "share_acknowledge")
        limits = {"max_bytes": self.oddly(0, 1)} if api == "share_fetch" else {}
        batches = self.some_batches(member, [RENEW])
        is_announced = api == "share_fetch" or self.chance(0.8)
        self.in_session(api, member, batches, 2, is_renew_ack=is_announced, **limits)

    @step(1)
    def change_offsets_of_a_busy_or_missing_group(self):
        topics = [{"topic_name": self.topic}]
        self.ask("alter_share_group_offsets", group_id=self.one_of(self.group, ""), topics=topics)
        group_id = self.one_of(self.group, self.name("stranger"), "")
        self.ask("delete_share_group_offsets", group_id=group_id, topics=topics)
        self.ask("delete_groups", groups_names=[self.group])

    @step(1)
    def beat_as_a_stranger(self):
        self.ask(
            "share_group_heartbeat",
            group_id=self.one_of(self.group, self.name("stranger"), ""),
            member_id=self.mostly(GIVEN + "x", ""),
            member_epoch=self.one_of(0, 1, -1, -2),
        )

    @step(2)
    def treat_it_as_another_kind(self):
        self.one_of(
            lambda: self.commit_offsets(self.group, generation_id_or_member_epoch=-1),
            lambda: self.delete_offsets(self.group),
            lambda: self.list_groups(["Stable", "Empty"]),
            lambda: self.ask("describe_groups", groups=[self.group]),
            lambda: self.ask("consumer_group_describe", group_ids=[self.group]),
            lambda: self.ask("heartbeat", group_id=self.group, member_id=GIVEN),
            lambda: self.ask("leave_group", 2, group_id=self.group, member_id=GIVEN),
            lambda: self.ask("consumer_group_heartbeat", group_id=self.group, **_A_JOIN),
        )()


_A_JOIN = {
    "member_id": GIVEN,
    "rebalance_timeout": 1000,
    "subscribed_topic_names": ["any"],
    "topic_partitions": [],
}


def _essence(reply):
    """Brokers may cut ranges differently, and name idle partitions or not."""
    partitions = [each for topic in reply.get("responses", ()) for each in topic["partitions"]]
    codes = [each["error_code"] for each in partitions]
    codes += [ErrorCode(each.get("acknowledge_error_code", 0)).name for each in partitions]
    return {
        "error_code": reply["error_code"],
        "refusals": sorted(code for code in codes if code != "none"),
        "deliveries": {
            offset: span["delivery_count"]
            for each in partitions
            for span in each.get("acquired_records", ())
            for offset in range(span["first_offset"], span["last_offset"] + 1)
        },
    }
