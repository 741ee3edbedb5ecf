"""A replica takes an announced object in place of its own copy of those messages.

Each replica settles for itself, so its files need not match the object. The object's shares say
exactly which offsets it holds. In one change of the manifest the object is listed, the files that
hold nothing else go, and those that hold more are replaced by the rest. A segment that holds
more is settled first.
"""

import logging
from collections import Counter
from functools import partial

from siltmq._errors import DamageError, ErrorCode, RefusedError
from siltmq._kernels.spans import SPAN_BYTES
from siltmq._loop.turns import Turns
from siltmq._storage.files.manifest import Settled
from siltmq._storage.files.settled import ReplacedError, require_file, shares_before
from siltmq._storage.index.horizon import Horizon
from siltmq._storage.index.run import Run
from siltmq._storage.index.spans import Span
from siltmq._storage.log.frames import FrameKind
from siltmq._storage.policy import COMPACTED_GROUP
from siltmq._storage.positions import is_settled, segment_of
from siltmq._storage.settling.cover import CompactedError, Cover
from siltmq._storage.settling.keeper import Keeper
from siltmq._storage.shard import Shard
from siltmq._storage.state.objects import ObjectEntry, payload_of
from siltmq._storage.tiers.books import list_object
from siltmq._storage.tiers.places import Place, home_of, name_of
from siltmq._storage.tiers.store import StoreError

log = logging.getLogger(__name__)

_STEP_BLOCKS = 64


class UnfitError(StoreError):
    """One object is missing or wrong, which says nothing of the others."""


async def adopt(keeper: Keeper, place: Place, entry: ObjectEntry) -> None:
    """Unless it has to wait. An OSError is the store's fault, and any other error the shard's."""
    shard, name, announced = keeper.shard, name_of(entry.location), entry.record
    assert announced
    if entry.end > shard.committed.position or name not in shard.state.objects.announced:
        return
    record = announced._replace(name=f"{place.home}/{name}")
    twin = shard.files.manifest.settled.get(record.number)
    try:
        if twin and twin.tier != "cold" and twin._replace(tier="cold", name="") == announced:
            await _replace_twin(shard, place, record, twin)
        elif keeper.clear_the_way(_segments_near(shard, record)):
            await _replace_overlap(keeper, record, await _cover_of(shard, place, record))
    except FileNotFoundError:
        if home_of(entry.location) != place.home:
            raise StoreError(
                f"{entry.location} is not in {place.home}: every node needs the same tier.cold.url"
            ) from None
        if name in shard.state.objects.announced and not _retire(shard, entry, "it is missing"):
            raise UnfitError(f"{record.name} is missing, so its messages stay here") from None
    except CompactedError:
        _retire(shard, entry, "its messages have been compacted")


def _retire(shard: Shard, entry: ObjectEntry, why: str) -> bool:
    """A leader can upload nothing until it is rid of an object that it cannot adopt."""
    # Without retired objects, all that this one holds lies in the leader's own files.
    if not shard.standing.is_established or shard.adopted.retired:
        return False
    if name_of(entry.location) in shard.state.objects.announced:
        log.warning("Retiring %s, since %s", entry.location, why)
        shard.change(FrameKind.OBJECTS, payload_of("retire", [entry.location]))
    return True


async def _replace_twin(shard: Shard, place: Place, record: Settled, twin: Settled) -> None:
    if await place.size(name_of(record.name)) != record.size:
        raise UnfitError(f"{record.name} has the wrong size")
    if shard.files.are_free([twin.number]):
        with shard.files.claim([twin.number]):
            await list_object(shard, twin, record.name)


async def _cover_of(shard: Shard, place: Place, record: Settled) -> Cover:
    opener, shares = partial(place.open, name_of(record.name)), bytearray()
    try:
        spans = await Run.open(record.name, opener, record.size)
        require_file(spans, shard.files.manifest.tag, record.stored_as or record.number)
        run = await shares_before(spans, opener)
        async for chunk in run.chunks(_STEP_BLOCKS):
            shares += chunk
    except DamageError as damage:
        raise UnfitError(f"the store gave wrong bytes: {damage}") from None
    return Cover(shares)


async def _replace_overlap(keeper: Keeper, record: Settled, cover: Cover) -> None:
    shard = keeper.shard
    settled, retired = shard.files.manifest.settled, shard.adopted.retired
    # Announced objects never overlap each other.
    near = [
        number
        for number, each in settled.items()
        if (each.tier != "cold" or number in retired)
        and each.first_segment < record.end_segment
        and record.first_segment < each.end_segment
    ]
    rests = dict[int, int]()
    try:
        for numbers in filter(None, (_segments_near(shard, record), near)):
            rests |= await shard.index.survey(partial(_overlap, shard, cover), numbers)
        # The object would bring back what compaction has removed.
        if any(settled[number].group == COMPACTED_GROUP for number in rests if number in settled):
            raise CompactedError
        await keeper.adopt(record, cover, rests)
    except OSError as error:
        raise RefusedError(ErrorCode.KAFKA_STORAGE_ERROR, str(error)) from error


async def _overlap(shard: Shard, cover: Cover, horizon: Horizon) -> dict[int, int]:
    """The files that share offsets with the object, and about how many live bytes they add."""
    settled, seals, turns = shard.files.manifest.settled, dict(shard.state.seals), Turns(1024)
    if not shard.files.live >= horizon.numbers:
        raise ReplacedError
    overlapping, indexed, rest = set[int](), Counter[int](), Counter[int]()
    async for chunk in horizon.chunks():
        for index in range(len(chunk) // SPAN_BYTES):
            entry = Span.at(chunk, index)  # a share starts as a span does
            number, whole = segment_of(entry.position), entry.last_offset + 1 - entry.base_offset
            parts, (first, end) = cover.outside(entry), shard.ledger.bounds(entry.queue)
            indexed[number] += 1 if is_settled(number) else entry.size - entry.padding
            if sum(map(len, parts)) < whole:
                overlapping.add(number)
            if live := sum(len(part) for part in parts if first < min(part.stop, end)):
                rest[number] += 1 + entry.size * live // whole
            await turns.step()
    # The index must account for all of a file. A segment can be settled without it.
    for number in horizon.numbers:
        if number in seals and indexed[number] != seals[number].batch_bytes:
            overlapping.add(number)
            rest[number] = seals[number].segment_bytes
        elif number in settled and indexed[number] != settled[number].shares:
            where = shard.files.locate(number)
            raise RefusedError(ErrorCode.KAFKA_STORAGE_ERROR, f"the index of {where} is lost")
    return {number: rest[number] for number in sorted(overlapping)}


def _segments_near(shard: Shard, record: Settled) -> list[int]:
    return [
        n for n in shard.files.manifest.segments if record.first_segment <= n < record.end_segment
    ]
