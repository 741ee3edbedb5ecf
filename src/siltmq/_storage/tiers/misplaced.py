"""Notices copies that are not where the settings say, and follows those that were moved there."""

import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from siltmq._storage.files.manifest import Manifest, Settled, Tier
from siltmq._storage.shard import Shard
from siltmq._storage.tiers.books import edit_manifest
from siltmq._storage.tiers.places import SETTING_OF, Place, home_of, name_of

log = logging.getLogger(__name__)

_FILES_PER_CHANGE = 256


def why_misplaced(shards: Sequence[Shard], tier: Tier, place: Place | None) -> str:
    """Empty if all is well. Makes no request."""
    setting = SETTING_OF[tier]
    homes = {home_of(record.name) for shard in shards for record in _records(shard, tier)}
    if place is None:
        if tier == "cold":
            homes.update(home_of(e.location) for shard in shards for e in shard.adopted.unadopted)
        return f"{setting} is not set, and messages lie in {min(homes)}" if homes else ""
    if others := homes - {place.home}:
        return (
            f"{setting} has changed, and messages lie in {min(others)}: "
            f"set it back, or copy their files to {place.home}"
        )
    if tier == "warm":
        homes.update(home_of(location) for shard in shards for location in _strays(shard))
    if place.home in homes and not place.is_present():
        return f"{place.home} is missing: mount its disk, or make it anew if its files are lost"
    return ""


async def follow_files(shard: Shard, tier: Tier, place: Place) -> bool:
    """List the files that the operator has copied to `place`. Returns whether none is left."""
    away = [record for record in _records(shard, tier) if home_of(record.name) != place.home]
    for first in range(0, len(away), _FILES_PER_CHANGE):
        wanted, found = away[first : first + _FILES_PER_CHANGE], []
        with suppress(FileNotFoundError):
            for record in wanted:
                if await place.size(name_of(record.name)) != record.size:
                    break
                found.append(record)
        if found:
            await _list_anew(shard, place, found)
        if found != wanted:
            return False
    return True


async def follow_strays(shard: Shard, place: Place) -> None:
    """Once every warm file is in `place`, the old one is the operator's to empty."""
    away = {location for location in _strays(shard) if home_of(location) != place.home}

    def followed(locations: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(_in(place, each) for each in locations)

    if away:
        await edit_manifest(
            shard,
            lambda old: replace(
                old, strays=followed(old.strays), unfinished=followed(old.unfinished)
            ),
        )
    for location in sorted(away):
        warn_of_leftover("warm", location)


def warn_of_leftover(tier: Tier, location: str) -> None:
    log.warning("%s has changed, so %s is left for you to delete", SETTING_OF[tier], location)


async def _list_anew(shard: Shard, place: Place, found: Collection[Settled]) -> None:
    def edit(old: Manifest) -> Manifest:
        moved = {
            record.number: record._replace(name=_in(place, record.name))
            for record in found
            # A file that is being moved or rewritten is looked at again, if it is still there.
            if old.settled.get(record.number) == record and shard.files.are_free([record.number])
        }
        return replace(old, settled={**old.settled, **moved})

    await edit_manifest(shard, edit)
    log.warning("Found %d files of %s in %s", len(found), shard.files.directory, place.home)


def _in(place: Place, location: str) -> str:
    return f"{place.home}/{name_of(location)}"


def _records(shard: Shard, tier: Tier) -> Iterator[Settled]:
    return (record for record in shard.files.manifest.settled.values() if record.tier == tier)


def _strays(shard: Shard) -> tuple[str, ...]:
    return *shard.files.manifest.strays, *shard.files.manifest.unfinished
