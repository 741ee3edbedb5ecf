"""Events as records of the traces' topic.

A range of offsets is filed under the smallest size of block that is at least as large, so it
touches at most two blocks, and one look-up for each size finds every range that holds an offset.
"""

import json
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import NamedTuple

from siltmq._broker.record_format import require_known
from siltmq._broker.tracing.events import Detail, Step
from siltmq._broker.tracing.tracer import Noted
from siltmq._loop.turns import Turns

BLOCK_BITS = (6, 11, 16, 21, 26, 63)
_BITS_FOR = [next(bits for bits in BLOCK_BITS if bits >= needed) for needed in range(64)]
# So that a record stays under the megabyte that a look-up returns, whatever its texts are.
_MAX_DETAILS = 12
_MAX_EVENTS = 1024
_EVENTS_PER_TURN = 2048
_RECORD_COST_EVENTS = 8
_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode

_Row = tuple[int, int, int, int, Detail]


class Round(NamedTuple):
    """Who wrote some events. A record that was stored twice is known by it."""

    node: int
    run: int
    """When the node first wrote events after its start."""
    round: int


class Event(NamedTuple):
    first: int
    end: int
    time_ms: int
    detail: Detail
    origin: Round
    number: int
    """Its place among those of its round."""


def keys_of(queue: int, offset: int) -> list[bytes]:
    return [b"%d/%d/%d" % (queue, bits, offset >> bits) for bits in BLOCK_BITS]


def key_of_digest(digest: int) -> bytes:
    return b"0/0/%d" % digest


async def encode(events: Sequence[Noted], origin: Round) -> AsyncIterator[tuple[bytes, bytes]]:
    blocks: defaultdict[tuple[int, int, int], list[_Row]] = defaultdict(list)
    turns = Turns(_EVENTS_PER_TURN)
    for start in range(0, len(events), _EVENTS_PER_TURN):
        some = events[start : start + _EVENTS_PER_TURN]
        for number, (queue, first, end, time_ms, what) in enumerate(some, start):
            detail = what if isinstance(what, Detail) else what.detail
            row = first, end, time_ms, number, detail
            if detail.key_digest:
                blocks[0, 0, detail.key_digest].append(row)
                continue
            bits = _BITS_FOR[(end - first - 1).bit_length()]
            blocks[queue, bits, first >> bits].append(row)
            if (last := (end - 1) >> bits) != first >> bits:
                blocks[queue, bits, last].append(row)
        await turns.step(len(some))
    head, texts = b'{"origin":[%d,%d,%d]' % origin, _Texts()
    for block, rows in blocks.items():
        for details, spelled in _in_parts(rows):
            lists = b",".join(map(texts.__getitem__, details)), b",".join(spelled)
            yield b"%d/%d/%d" % block, head + b',"details":[%b],"events":[%b]}' % lists
        await turns.step(_RECORD_COST_EVENTS + len(rows))


def decode(value: bytes) -> list[Event]:
    fields = json.loads(value)
    require_known(fields, ("origin", "details", "events"))
    origin = Round(*fields["origin"])
    details = [Detail(**each | {"step": Step(each["step"])}) for each in fields["details"]]
    return [
        Event(first, first + count, time_ms, details[detail], origin, number)
        for first, count, time_ms, number, detail in fields["events"]
    ]


def _in_parts(rows: list[_Row]) -> Iterator[tuple[dict[Detail, int], list[bytes]]]:
    details: dict[Detail, int] = {}
    spelled: list[bytes] = []
    for first, end, time_ms, number, detail in rows:
        if len(details) == _MAX_DETAILS or len(spelled) == _MAX_EVENTS:
            yield details, spelled
            details, spelled = {}, []
        index = details.setdefault(detail, len(details))
        spelled.append(b"[%d,%d,%d,%d,%d]" % (first, end - first, time_ms, number, index))
    yield details, spelled


class _Texts(dict[Detail, bytes]):
    def __missing__(self, detail: Detail) -> bytes:
        fields = {name: value for name, value in zip(Detail._fields, detail, strict=True) if value}
        text = self[detail] = _to_json(fields).encode()
        return text
