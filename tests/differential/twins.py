"""Sends each request to siltmq and to Apache Kafka, and holds the replies against each other."""

import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from kio.index import load_entity_schema
from kio.schema.index import schema_name_map
from kio.static.constants import EntityType

from tests.differential.brokers import BEACON
from tests.differential.comparison import errors_in, mismatches
from tests.differential.intended import intended
from tests.differential.side import CLOSED, GIVEN, Side
from tests.support.observation import eventually
from tests.support.wire import WireClient

# Kafka says these while it works in the background, and clients ask again.
_PASSING = {"concurrent_transactions", "coordinator_load_in_progress"}
_TRIES, _PAUSE_S = 50, 0.02
_PATIENCE_S = 10
_MAIN = "main"


class DisagreementError(AssertionError):
    def __init__(self, sent, found):
        self.sent, self.found = sent, found
        lines = [f"{each.path}: siltmq {each.ours!r}, Kafka {each.theirs!r}" for each in found]
        super().__init__("\n".join([f"{sent.api} v{sent.version} differs", *lines]))


class PartedError(Exception):
    """An intended difference has left the brokers in different states."""


class Sent(NamedTuple):
    api: str
    version: int
    fields: dict
    flaw: Callable | None = None
    circumstances: frozenset = frozenset()
    """What the story knows, and an intended difference may depend on."""

    @property
    def on_wire(self):
        return self.api, self.version, self.fields, self.flaw


class Tally:
    """What has been compared, over all stories."""

    def __init__(self):
        self.stories = 0
        self.parted = 0
        self.requests = Counter()
        """By API and version."""
        self.errors = Counter()
        self.differences = Counter()

    def summary(self):
        apis, codes = {api for api, _ in self.requests}, {code for _, code in self.errors}
        lines = [
            f"{self.stories} stories, of which {self.parted} ended at an intended difference",
            f"{self.requests.total():,} requests",
            f"{len(self.requests)} versions of {len(apis)} APIs",
            f"{len(codes - {'none', CLOSED['error_code']})} error codes",
            "intended differences:",
        ]
        return "\n".join(lines + [f"{n:7} {says}" for says, n in self.differences.most_common()])


def served_versions(address):
    """By kio's name for each API."""
    with WireClient(address) as client:
        served = {each.api_key: each for each in client.ask("api_versions", 0).api_keys}
    found = {}
    for api, versions in schema_name_map.items():
        if EntityType.request in next(iter(versions.values())):
            key = load_entity_schema(api, max(versions), EntityType.request).__api_key__
            if each := served.get(key):
                found[api] = [n for n in versions if each.min_version <= n <= each.max_version]
    return {api: sorted(versions) for api, versions in found.items()}


class Twins:
    """For one story. `prefix` starts the names of all that it makes."""

    def __init__(self, siltmq_address, kafka_address, prefix, tally):
        self.prefix = prefix
        self.history = []
        self.sides = Side(siltmq_address), Side(kafka_address)
        self._tally = tally
        self._held = {}

    def close(self):
        for side in self.sides:
            side.close()

    def exchange(self, sent, view=None):
        """Returns Kafka's reply. `view` picks the part of a reply that is to be compared."""
        self._note(_MAIN, sent)
        return self._compare(sent, [self._persist(side, sent) for side in self.sides], view)

    def look(self, api, version, /, **fields):
        """Kafka's reply, uncompared. Both are asked, so that their ids keep the same aliases."""
        return [side.ask(api, version, **fields) for side in self.sides][1]

    def begin(self, channel, sent):
        """For a request that a broker may hold back. `finished` gives its reply."""
        self._note(channel, sent)
        self._held[channel] = sent
        for side in self.sides:
            side.ask_on(channel, "api_versions", 0)  # a new connection is accepted in its own time
            side.send(channel, *sent.on_wire)

    def is_held(self, channel):
        return channel in self._held

    def finished(self):
        """The held requests that are answered now, each with its channel and Kafka's reply."""
        if self._held:
            self._let_coordinators_catch_up()
        for channel, sent in sorted(self._held.items()):
            if any(side.has_reply(channel) for side in self.sides):
                del self._held[channel]
                replies = [_awaited_reply(side, channel) for side in self.sides]
                self.history.append(f"{channel}: the answer to {sent.api}")
                yield channel, sent, self._compare(sent, replies, None)

    def wait_for_metadata(self):
        """Kafka's controller answers before its broker has heard of the change."""
        kafka, beacon = self.sides[1], {"resource_type": 2, "resource_name": BEACON}
        asked = [beacon | {"configuration_keys": ["retention.ms"]}]

        def shown():
            (result,) = kafka.ask("describe_configs", 4, resources=asked)["results"]
            return [each["value"] for each in result["configs"]]

        for _ in range(2):  # a change shows a moment before all of the broker has acted on it
            value = str(time.time_ns() // 1000)
            change = beacon | {"configs": [{"name": "retention.ms", "value": value}]}
            kafka.ask("incremental_alter_configs", 1, resources=[change])
            eventually(lambda: shown() == [value])  # noqa: B023

    def wait_for_markers(self, transactional_ids):
        """Returns the producer id and epoch of each whose transaction is open."""

        def settled_on(side):
            reply = side.ask("describe_transactions", 0, transactional_ids=transactional_ids)
            found = reply["transaction_states"]
            return all("Prepare" not in each["transaction_state"] for each in found) and found

        for side in self.sides:
            found = eventually(partial(settled_on, side))
        return {
            each["transactional_id"]: (each["producer_id"], each["producer_epoch"])
            for each in found
            if each["transaction_state"] == "Ongoing"
        }

    def _let_coordinators_catch_up(self):
        """Each request passes through the same queues as those before it."""
        for side in self.sides:
            for _ in range(3):
                side.ask("heartbeat", 4, group_id=self.prefix, member_id=GIVEN)

    def _persist(self, side, sent):
        for _ in range(_TRIES):
            side.send(_MAIN, *sent.on_wire)
            reply = side.receive(_MAIN)
            if not errors_in(reply) & _PASSING:
                break
            time.sleep(_PAUSE_S)
        return reply

    def _note(self, channel, sent):
        flaw = f", {sent.flaw.__name__}" if sent.flaw else ""
        self.history.append(f"{channel}: {sent.api} v{sent.version} {sent.fields}{flaw}")
        self._tally.requests[sent.api, sent.version] += 1

    def _compare(self, sent, replies, view):
        ours, theirs = map(view, replies) if view else replies
        self.history.append(f"    Kafka:  {theirs}")
        self._tally.errors.update((sent.api, each) for each in errors_in(theirs))
        found = [(each, intended(sent, each)) for each in mismatches(ours, theirs)]
        if found:
            self.history.append(f"    siltmq: {ours}")
        if unintended := [mismatch for mismatch, difference in found if difference is None]:
            raise DisagreementError(sent, unintended)
        self._tally.differences.update({difference.says for _, difference in found})
        if any(difference.parts for _, difference in found):
            raise PartedError
        return theirs


def _awaited_reply(side, channel):
    return side.receive(channel) if side.has_reply(channel, _PATIENCE_S) else {"error_code": "held"}
