"""Deletes what a replica that is going has on other tiers."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from siltmq._errors import DamageError
from siltmq._storage.files.manifest import Manifest, Tier
from siltmq._storage.files.shard_files import ShardFiles
from siltmq._storage.log.recovery import examine
from siltmq._storage.state.objects import ObjectTable
from siltmq._storage.tiers.places import SETTING_OF, Tiers, home_of, name_of
from siltmq._storage.tiers.store import StoreError


async def delete_elsewhere(files: ShardFiles, objects: ObjectTable | None) -> None:
    """Its warm files, and if the whole shard is going, its `objects`. It must not be read again.

    A start and a stop wait for this, so it raises StoreError in place of waiting for a store.
    """
    manifest, tiers = files.manifest, files.handles.tiers
    await _ensure_gone(tiers, "warm", manifest.warm_files(), ())
    if objects is not None:
        listed = [each.name for each in manifest.settled.values() if each.tier == "cold"]
        await _ensure_gone(tiers, "cold", listed, [each.location for each in objects.entries()])


async def objects_of(files: ShardFiles) -> ObjectTable:
    """Of a closed shard, as far as they can be known and deleted."""
    with suppress(DamageError):
        if "cold" in files.handles.tiers.places:
            return (await examine(files)).state.objects
    return ObjectTable()


def without(manifest: Manifest, locations: Collection[str]) -> Manifest:
    return replace(
        manifest,
        strays=tuple(each for each in manifest.strays if each not in locations),
        unfinished=tuple(each for each in manifest.unfinished if each not in locations),
    )


async def _ensure_gone(
    tiers: Tiers, tier: Tier, listed: Collection[str], logged: Collection[str]
) -> None:
    """The log goes on naming a bucket from which the objects have been moved."""
    if not (listed or logged):
        return
    place = tiers.place(tier)
    for location in listed:
        # Deleting what is missing succeeds, and the copy would be forgotten where it really is.
        if home_of(location) != place.home:
            raise StoreError(f"can't delete {location}, since {SETTING_OF[tier]} has changed")
    await place.ensure_gone(sorted({name_of(location) for location in (*listed, *logged)}))
