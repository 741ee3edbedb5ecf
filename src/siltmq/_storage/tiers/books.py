"""Who keeps track of a tier's copies: a replica's manifest, or the log that all replicas share."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol

from siltmq._errors import ErrorCode, RefusedError
from siltmq._storage.disk.interface import OUT_OF_SPACE, UncertainError
from siltmq._storage.files.manifest import Manifest, Settled, Tier
from siltmq._storage.files.settled import ReplacedError
from siltmq._storage.log.frames import FrameKind
from siltmq._storage.shard import Shard
from siltmq._storage.state.objects import payload_of
from siltmq._storage.tiers.places import name_of
from siltmq._storage.tiers.strays import without


class Books(Protocol):
    """A copy goes by its full path or URL. Changes raise RefusedError or ReplacedError."""

    def unfinished(self, shard: Shard) -> Sequence[str]:
        """The copies that were begun, if this replica may delete them."""

    def retired(self, shard: Shard) -> Sequence[str]:
        """The copies that nobody reads any more, if this replica may delete them."""

    def may_begin(self, shard: Shard) -> bool: ...

    async def begin(self, shard: Shard, record: Settled, location: str) -> None: ...

    async def may_finish(self, shard: Shard, record: Settled, location: str) -> bool:
        """If not, nobody ever will."""

    async def finish(self, shard: Shard, record: Settled, location: str) -> None: ...

    async def forget(self, shard: Shard, locations: Sequence[str]) -> None:
        """They are deleted."""


class WarmBooks:
    def unfinished(self, shard: Shard) -> Sequence[str]:
        return shard.files.manifest.unfinished

    def retired(self, shard: Shard) -> Sequence[str]:
        return [each for each in shard.files.manifest.strays if not shard.files.is_pinned(each)]

    def may_begin(self, shard: Shard) -> bool:
        return True

    async def begin(self, shard: Shard, record: Settled, location: str) -> None:
        def begun(old: Manifest) -> Manifest:
            if old.settled.get(record.number) != record:
                raise ReplacedError
            return replace(old, unfinished=(*old.unfinished, location))

        await edit_manifest(shard, begun)

    async def may_finish(self, shard: Shard, record: Settled, location: str) -> bool:
        return shard.writable and record.number in shard.files.manifest.settled

    async def finish(self, shard: Shard, record: Settled, location: str) -> None:
        def finished(old: Manifest) -> Manifest:
            if location not in old.unfinished:
                raise ReplacedError
            return without(_moved(old, record, "warm", location), [location])

        await edit_manifest(shard, finished)

    async def forget(self, shard: Shard, locations: Sequence[str]) -> None:
        await edit_manifest(shard, lambda old: without(old, locations))


class ColdBooks:
    """Only an established leader knows of every announcement that can ever be committed."""

    def unfinished(self, shard: Shard) -> Sequence[str]:
        begun = shard.state.objects.begun.items() if shard.standing.is_established else ()
        return [entry.location for name, entry in begun if not shard.adopted.holds(name)]

    def retired(self, shard: Shard) -> Sequence[str]:
        # No power cut can take back a frame that is vouched for, even in an async class.
        end = min(shard.standing.released_before, shard.committed.position, shard.log.vouched)
        return [
            entry.location
            for name, entry in shard.state.objects.retired.items()
            if entry.end <= end and not (shard.adopted.holds(name) or shard.files.is_pinned(name))
        ]

    def may_begin(self, shard: Shard) -> bool:
        """Until it has adopted every object, a leader might upload a message a second time."""
        standing = shard.standing
        return standing.is_established and not (standing.is_stranded or shard.adopted.unadopted)

    async def begin(self, shard: Shard, record: Settled, location: str) -> None:
        if not self.may_begin(shard):
            raise ReplacedError
        shard.change(FrameKind.OBJECTS, payload_of("begin", [location]))
        await shard.sync()

    async def may_finish(self, shard: Shard, record: Settled, location: str) -> bool:
        # A commit shows that no successor can have deleted the name before the put landed.
        try:
            await shard.prove_leadership()
        except RefusedError:
            return False
        begun = shard.state.objects.begun.get(name_of(location))
        is_same_epoch = begun is not None and begun.epoch == shard.ledger.epoch
        return is_same_epoch and shard.takes_changes and len(shard.ledger) > 0

    async def finish(self, shard: Shard, record: Settled, location: str) -> None:
        announced = record._replace(tier="cold", name="")
        shard.change(FrameKind.OBJECTS, payload_of("announce", [location], announced))
        await list_object(shard, record, location)

    async def forget(self, shard: Shard, locations: Sequence[str]) -> None:
        if shard.takes_changes:  # else the next leader deletes them once more
            shard.change(FrameKind.OBJECTS, payload_of("forget", locations))


async def list_object(shard: Shard, record: Settled, location: str) -> None:
    """Adopt an announced object in place of a file that has the same bytes."""
    await shard.sync()
    with shard.adopted.adopting(name_of(location)):
        await edit_manifest(shard, lambda old: _moved(old, record, "cold", location))


async def edit_manifest(shard: Shard, edit: Callable[[Manifest], Manifest]) -> None:
    """Raises RefusedError for a fault of the shard's own disk."""
    try:
        await shard.files.change(edit)
    except OSError as error:
        if isinstance(error, UncertainError):
            # The stored manifest may count on a copy that the one in memory would have deleted.
            shard.log.fail(str(error))
        elif error.errno in OUT_OF_SPACE:
            await shard.log.space.ran_out()
        raise RefusedError(ErrorCode.KAFKA_STORAGE_ERROR, str(error)) from error


def _moved(old: Manifest, record: Settled, tier: Tier, location: str) -> Manifest:
    if old.settled.get(record.number) != record:
        raise ReplacedError
    retired = [record.name] if record.tier == "warm" else []
    settled = {**old.settled, record.number: record._replace(tier=tier, name=location)}
    return replace(old, settled=settled, strays=(*old.strays, *retired))
