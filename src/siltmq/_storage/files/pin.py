"""Keeps the files that a manifest once listed, while the shard goes on replacing them."""

from collections.abc import Sequence
from functools import cached_property

from siltmq._storage.disk.interface import File
from siltmq._storage.files.manifest import Manifest, snapshot_name
from siltmq._storage.positions import segment_name
from siltmq._storage.tiers.places import name_of


class Pin:
    """It lives only in memory. After a crash, what it kept is rubbish or a stray like any other."""

    def __init__(self, manifest: Manifest, snapshot: File | None) -> None:
        self.manifest = manifest
        self.snapshot = snapshot
        """Kept open once another has taken its name."""
        self.unlisted: list[str] = []
        """The files in the shard's directory that would be gone by now."""

    @cached_property
    def copies(self) -> frozenset[str]:
        """The names of those on the warm and the cold tier."""
        settled = self.manifest.settled.values()
        return frozenset(name_of(each.name) for each in settled if each.tier != "hot")

    def spare(self, names: Sequence[str]) -> list[str]:
        """Of files that are no longer listed, returns those that may go now."""
        self.unlisted += (name for name in names if name in self._names)
        return [name for name in names if name not in self._names]

    @cached_property
    def _names(self) -> frozenset[str]:
        manifest = self.manifest
        hot = (number for number, each in manifest.settled.items() if each.tier == "hot")
        numbers = *manifest.segments, *hot
        return frozenset((snapshot_name(manifest.snapshot), *map(segment_name, numbers)))
