"""One broker of the two. It turns requests and replies from and into terms that both share."""

import dataclasses
import select
import time
from collections import Counter
from datetime import datetime, timedelta
from enum import Enum
from operator import itemgetter
from typing import NamedTuple
from uuid import UUID

from kio.index import load_response_from_request
from kio.schema.describe_transactions.v0 import response as described
from kio.schema.errors import ErrorCode
from kio.serial import entity_reader
from kio.static.primitive import i64

from tests.support.batches import CONTROL, TRANSACTIONAL, build_batch, parse_batches
from tests.support.wire import WireClient, deserialize, frame, request, serialize

CLOSED = {"error_code": "connection closed"}
"""Stands for the reply of a broker that hung up."""

GIVEN = "given-"
"""A member id that starts so is the story's own, as is a producer or topic id near `INVENTED`."""
INVENTED = 1 << 40

_KINDS_OF_ID = {
    "producer_id": "producer",
    "topic_id": "topic",
    "member_id": "member",
    "leader": "member",
    "session_id": "session",
}
_ABORT_KEY = bytes(4)
_TIMES = {"timestamp", "log_append_time", "last_timestamp", "transaction_start_time"}
# Wording, addresses, and what is measured.
_UNCOMPARED = {
    *("error_message", "record_errors", "documentation"),
    *("host", "port", "client_host", "cluster_id", "node_endpoints", "listeners", "log_dir"),
    *("throttle_time", "partition_size", "total_bytes", "usable_bytes"),
}
_NAMING = (
    *("name", "topic", "topic_name", "group_id", "transactional_id", "key", "feature"),
    *("resource_type", "resource_name", "topic_id", "member_id", "group_instance_id"),
    *("index", "partition", "partition_index", "partition_id", "producer_id"),
    *("pattern_type", "principal", "operation", "permission_type", "user", "mechanism"),
    *("entity", "entity_type", "entity_name"),
)
# An error's other fields mean nothing, but for the member id that this one gives out.
_ERRORS_WITH_CONTENT = ErrorCode.none, ErrorCode.member_id_required
_KEPT_WITH_AN_ERROR = {"error_code", *_NAMING} - {"producer_id"}


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Transaction(described.TransactionState):
    """kio can't read the start time -1 of a transaction that has not begun."""

    transaction_start_time: i64 = dataclasses.field(metadata={"kafka_type": "int64"})


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Transactions(described.DescribeTransactionsResponse):
    transaction_states: tuple[_Transaction, ...]


_READ_AS = {"describe_transactions": _Transactions}


class Alias(NamedTuple):
    """An id that a broker has chosen, by the order in which the story came to know it."""

    kind: str
    number: int

    def __repr__(self):
        return f"<{self.kind} {self.number}>"


@dataclasses.dataclass(frozen=True)
class Batches:
    """A partition's data in a Produce request. `fields` are those of `build_batch`."""

    records: list
    fields: dict
    garble: object = bytes
    """What is done to the batch's bytes."""

    def __repr__(self):
        shown = [(each.key, each.value[:8], each.timestamp % 100_000) for each in self.records]
        return f"{self.garble.__name__}({shown}, {self.fields})"


class Side:
    def __init__(self, address):
        self.address = address
        self._began_ms = int(time.time() * 1000)
        self._clients = {}
        self._awaited = {}
        self._aliases = {}
        self._ids = {}
        self._counts = Counter()

    def close(self):
        while self._clients:
            self._clients.popitem()[1].close()

    def send(self, channel, api, version, fields, flaw=None):
        """A channel is a connection, and the client's id. `flaw` remakes a header and a body."""
        if channel not in self._clients:
            self._clients[channel] = WireClient(self.address, channel, timeout_s=10)
        message = request(api, version, **self._resolved(fields))
        payload = frame(message, client_id=channel)[4:]
        if flaw:
            header_bytes = len(payload) - len(serialize(message))
            payload = flaw(payload[:header_bytes], payload[header_bytes:])
        self._clients[channel].send_bytes(len(payload).to_bytes(4) + payload)
        self._awaited[channel] = _READ_AS.get(api) or load_response_from_request(message)

    def has_reply(self, channel, patience_s=0.0):
        return bool(select.select([self._clients[channel].socket], [], [], patience_s)[0])

    def receive(self, channel):
        try:
            payload = self._clients[channel].receive_frame()
        except ConnectionError:
            self._clients.pop(channel).close()
            return CLOSED
        cls = self._awaited[channel]
        _, header_bytes = entity_reader(cls.__header_schema__)(payload, 0)
        return self._plain("", deserialize(cls, payload[header_bytes:]))

    def ask(self, api, version, /, **fields):
        """Outside the comparison."""
        return self.ask_on("aside", api, version, **fields)

    def ask_on(self, channel, api, version, /, **fields):
        self.send(channel, api, version, fields)
        return self.receive(channel)

    def _resolved(self, value):
        match value:
            case Alias():
                return self._ids[value]
            case Batches(records, fields, garble):
                return garble(build_batch(records, **self._resolved(fields)))
            case dict():
                return {name: self._resolved(each) for name, each in value.items()}
            case list():
                return [self._resolved(each) for each in value]
        return value

    def _plain(self, name, value):
        if name == "records":
            return [self._batch(each) for each in parse_batches(_whole_batches(value or b""))]
        if dataclasses.is_dataclass(value):
            return self._structure(value)
        if isinstance(value, tuple):
            # Sorted twice, since ids get their aliases in order, and are then sorted by them.
            plain = [self._plain(name, each) for each in sorted(value, key=_raw_order)]
            return _merged(sorted(plain, key=identity))
        if isinstance(value, Enum):
            return value.name
        if isinstance(value, timedelta):
            return value // timedelta(milliseconds=1)
        if isinstance(value, datetime):
            value = round(value.timestamp() * 1000)
        if name in _TIMES and value is not None and value >= self._began_ms:
            return "now"
        return self._alias(_KINDS_OF_ID[name], value) if name in _KINDS_OF_ID else value

    def _structure(self, value):
        names = [each.name for each in dataclasses.fields(value) if each.name not in _UNCOMPARED]
        if getattr(value, "error_code", 0) not in _ERRORS_WITH_CONTENT:
            names = [name for name in names if name in _KEPT_WITH_AN_ERROR]
            if hasattr(value, "generation_id"):  # Kafka only sometimes echoes a refused join's id
                names.remove("member_id")
        plain = {name: self._plain(name, getattr(value, name)) for name in names}
        if "aborted_transactions" in plain:
            plain["skipped"] = _skipped(plain["records"], plain.pop("aborted_transactions") or [])
        return plain

    def _batch(self, batch):
        is_marker = batch.flags & CONTROL
        shown = 2 if is_marker else 8
        return {
            "offsets": (batch.base_offset, batch.last_offset),
            "leader_epoch": batch.leader_epoch,
            "codec": batch.codec,
            "flags": batch.flags,
            "max_timestamp": self._plain("timestamp", batch.max_timestamp),
            "producer": (self._alias("producer", batch.producer_id), batch.producer_epoch),
            "base_sequence": batch.base_sequence,
            "content": tuple(
                (
                    each.offset,
                    each.key,
                    each.value[:shown],
                    self._plain("timestamp", each.timestamp),
                )
                for each in batch.records
            ),
        } | ({"coordinator_epoch": batch.records[0].value[2:]} if is_marker else {})

    def _alias(self, kind, value):
        if _is_no_choice(kind, value):
            return value
        if (kind, value) not in self._aliases:
            self._counts[kind] += 1
            alias = self._aliases[kind, value] = Alias(kind, self._counts[kind])
            self._ids[alias] = value
        return self._aliases[kind, value]


def identity(element):
    """What an element of a reply's array is about."""
    if isinstance(element, dict):
        return repr([element[name] for name in _NAMING if name in element])
    return repr(element)


def _skipped(batches, aborted):
    """What a consumer makes of the aborted transactions, of which Kafka may list too many."""
    waiting, hidden, skipped = sorted(aborted, key=itemgetter("first_offset")), set(), []
    for batch in batches:
        while waiting and waiting[0]["first_offset"] <= batch["offsets"][1]:
            hidden.add(waiting.pop(0)["producer_id"])
        if batch["flags"] & CONTROL:
            hidden -= {batch["producer"][0]} if batch["content"][0][1] == _ABORT_KEY else set()
        elif batch["flags"] & TRANSACTIONAL and batch["producer"][0] in hidden:
            skipped.append(batch["offsets"])
    return skipped


def _merged(elements):
    """Kafka may name a topic again after another."""
    merged = []
    for each in elements:
        is_topic = isinstance(each, dict) and "partitions" in each and "error_code" not in each
        if is_topic and merged and identity(merged[-1]) == identity(each):
            merged[-1]["partitions"] = sorted(
                merged[-1]["partitions"] + each["partitions"], key=identity
            )
        else:
            merged.append(each)
    return merged


def _raw_order(element):
    names = "group_instance_id", "client_id", *_NAMING
    return repr([getattr(element, name, None) for name in names])


def _is_no_choice(kind, value):
    match kind:
        case "producer":
            return not 0 <= value < INVENTED
        case "topic":
            return value is None or value == UUID(int=INVENTED)
        case "member":
            return not value or value.startswith(GIVEN)
    return value == 0


def _whole_batches(data):
    """Kafka may end a reply with a part of a batch, which clients drop."""
    end = 0
    while end + 12 <= len(data):
        after = end + 12 + int.from_bytes(data[end + 8 : end + 12])
        if after > len(data):
            break
        end = after
    return data[:end]
