"""The durable form of a classic group: its last agreed generation.

Integers are big-endian, and `blob` and `text` are an i32 length followed by bytes or UTF-8.

    i32 number, i64 time in ms, text protocol type, text protocol, text leader id, i32 members
    per member:   text member id, text instance id (length -1: none), text client id, text host,
                  i32 session timeout in ms, i32 rebalance timeout in ms, blob assignment,
                  i32 protocols
    per protocol: text name, blob metadata
"""

import io
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from siltmq._broker.groups.classic.messages import ClassicProfile
from siltmq._broker.groups.classic.roster import ClassicMember
from siltmq._broker.groups.identity import Identity
from siltmq._broker.groups.store import GroupStore, RecordKind, Written
from siltmq._broker.journal import Record

_INT = struct.Struct(">i")
_HEAD = struct.Struct(">iq")


@dataclass(frozen=True, slots=True)
class Generation:
    number: int = 0
    time_ms: int = 0
    protocol_type: str = ""
    protocol: str = ""
    leader_id: str = ""
    members: Sequence[ClassicMember] = ()


def save_generation(store: GroupStore, group_id: str, generation: Generation) -> Written:
    """It replaces what the consumer protocol has left of the group."""
    records: list[Record] = [(RecordKind.GENERATION.key(group_id), encode_generation(generation))]
    if group_id in store.stored(RecordKind.CONSUMER_GROUP):
        records.append((RecordKind.CONSUMER_GROUP.key(group_id), None))
    return store.save(records)


def encode_generation(generation: Generation) -> bytes:
    parts = [_HEAD.pack(generation.number, generation.time_ms)]
    parts += map(_text, (generation.protocol_type, generation.protocol, generation.leader_id))
    parts.append(_INT.pack(len(generation.members)))
    for member in generation.members:
        parts += _encode_member(member)
    return b"".join(parts)


def decode_generation(value: bytes) -> Generation:
    reader = _Reader(value)
    number, time_ms = _HEAD.unpack(reader.read(_HEAD.size))
    protocol_type, protocol, leader_id = reader.text(), reader.text(), reader.text()
    members = [_decode_member(reader) for _ in range(reader.integer())]
    if reader.read(1):
        raise ValueError("a generation has more than its members")
    return Generation(number, time_ms, protocol_type, protocol, leader_id, members)


def _encode_member(member: ClassicMember) -> Iterator[bytes]:
    profile = member.profile
    yield from map(_text, (*member.identity, profile.client_id, profile.client_host))
    yield _INT.pack(profile.session_timeout_ms)
    yield _INT.pack(profile.rebalance_timeout_ms)
    yield _blob(member.assignment)
    yield _INT.pack(len(profile.protocols))
    for name, metadata in profile.protocols.items():
        yield _text(name)
        yield _blob(metadata)


def _decode_member(reader: "_Reader") -> ClassicMember:
    identity = Identity(reader.text(), reader.optional_text())
    client_id, client_host = reader.text(), reader.text()
    session_timeout_ms, rebalance_timeout_ms = reader.integer(), reader.integer()
    assignment = reader.blob()
    protocols = {reader.text(): reader.blob() for _ in range(reader.integer())}
    profile = ClassicProfile(
        client_id, client_host, session_timeout_ms, rebalance_timeout_ms, protocols
    )
    return ClassicMember(identity, profile, assignment)


def _blob(value: bytes) -> bytes:
    return _INT.pack(len(value)) + value


def _text(value: str | None) -> bytes:
    return _INT.pack(-1) if value is None else _blob(value.encode())


class _Reader(io.BytesIO):
    def integer(self) -> int:
        return int(_INT.unpack(self.read(_INT.size))[0])

    def blob(self) -> bytes:
        return self.read(self.integer())

    def text(self) -> str:
        return self.blob().decode()

    def optional_text(self) -> str | None:
        size = self.integer()
        return None if size < 0 else self.read(size).decode()
