"""The runs of one index: each covers a range of positions, and neighbours are merged."""

import asyncio
import logging
from abc import ABC, abstractmethod
from bisect import insort
from collections.abc import AsyncIterable, AsyncIterator, Sequence
from functools import partial
from pathlib import Path

from siltmq._errors import DamageError, StartupError
from siltmq._kernels import Bytes
from siltmq._loop.tasks import Chore, ShieldedTasks
from siltmq._storage.disk.interface import TEMPORARY_SUFFIX, File, replace_file
from siltmq._storage.files.shard_files import ShardFiles
from siltmq._storage.index.merging import choose_merge, merged_chunks
from siltmq._storage.index.run import RUN_SUFFIX, Coverage, Run, RunDamageError, encode_run

log = logging.getLogger(__name__)

INDEX_DIRECTORY = "index"


class RunSource(ABC):
    """What an index is made from, and where its runs lie."""

    max_merged_entries = 2**63

    def __init__(self, files: ShardFiles, directory: Path, width: int) -> None:
        self.files = files
        self.directory = directory
        self.width = width

    @abstractmethod
    def count_files(self, start: int, end: int) -> int:
        """That have entries in this range. A run goes when there is none."""

    def is_wasteful(self, run: Run) -> bool:
        """So much of it is dead that it should be written again."""
        return 2 * self.count_files(run.coverage.start, run.coverage.end) <= run.coverage.files

    @abstractmethod
    def keep(self, entries: Bytes) -> Bytes:
        """The entries that a merge keeps."""

    @abstractmethod
    async def rebuild(self, start: int, end: int) -> list[Run]:
        """Write runs for a range whose run is damaged."""

    def may_merge(self, start: int, end: int) -> bool:
        """The runs of this range. Not while another is yet to come in it."""
        return True

    def is_worth_merging(self, runs: Sequence[Run]) -> bool:
        """Now, and not once they have more neighbours."""
        return True

    async def write(self, start: int, end: int, chunks: AsyncIterable[Bytes]) -> Run:
        disk, name = self.files.disk, f"{start:016x}-{end:016x}{RUN_SUFFIX}"
        for made in disk.make_directory(self.directory):
            await disk.sync_directory(made.parent)
        coverage = Coverage(self.files.manifest.tag, start, end, self.count_files(start, end))
        await replace_file(disk, self.directory / name, encode_run(coverage, self.width, chunks))
        return await self.open(self.directory / name)

    async def open(self, path: Path) -> Run:
        owner = _RunFile(self.files, path)
        return await Run.open(str(path), owner, owner().size(), self.files.handles.pool)


class _RunFile:
    """Opens a run's file when it is needed. A run that is gone leaves no descriptor behind."""

    def __init__(self, files: ShardFiles, path: Path) -> None:
        self._recent = files.handles.files
        self._open = partial(files.disk.open, path)
        self._key = object()

    def __call__(self) -> File:
        return self._recent.get(self._key, 0) or self._recent.put(self._key, 0, self._open())

    def __del__(self) -> None:
        self._recent.forget(self._key, 0)


class RunSet:
    def __init__(self, source: RunSource) -> None:
        self.runs: list[Run] = []
        """In order. The list is replaced and never changed, as readers may be half-way through."""
        self._source = source
        self._disk = source.files.disk
        self._swapping = asyncio.Lock()
        self._repairs = ShieldedTasks()
        self._tidying = Chore(self._tidy, self._tidying_failed)

    async def load(self, end: int) -> None:
        """Take the sound runs up to `end` that don't overlap. All others are deleted."""
        directory, found = self._source.directory, []
        names = [
            n for n in self._disk.names(directory) if n.endswith((RUN_SUFFIX, TEMPORARY_SUFFIX))
        ]
        for name in names:
            try:
                if name.endswith(RUN_SUFFIX):
                    found.append(await self._source.open(directory / name))
            except (DamageError, StartupError, OSError) as error:
                log.warning("Discarding a part of the index: %s", error)
        # A crash may leave a merged run beside its inputs, so the widest comes first.
        for run in sorted(found, key=lambda run: (run.coverage.start, -run.coverage.end)):
            covered = self.runs[-1].coverage.end if self.runs else 0
            if (run.coverage.tag, run.width) == (
                self._source.files.manifest.tag,
                self._source.width,
            ) and covered <= run.coverage.start <= run.coverage.end <= end:
                self.runs.append(run)
        if rubbish := sorted(set(names) - {Path(run.name).name for run in self.runs}):
            for name in rubbish:
                await self._disk.remove(directory / name)
            # A run that is ahead of the log must not return once the log has grown past it.
            await self._disk.sync_directory(directory)

    def holes(self, end: int) -> list[tuple[int, int]]:
        starts = [0, *(run.coverage.end for run in self.runs)]
        ends = [*(run.coverage.start for run in self.runs), end]
        return [(start, end) for start, end in zip(starts, ends, strict=True) if start < end]

    def add(self, *runs: Run) -> None:
        self._replace([], runs)

    def tidy(self) -> None:
        """Merge runs and drop dead entries, in the background."""
        self._tidying.start()

    async def finish_tidying(self) -> None:
        await self._tidying.finish()

    def owns(self, damage: RunDamageError) -> bool:
        return Path(damage.run.name).parent == self._source.directory

    async def repair(self, damage: RunDamageError) -> None:
        """Rebuild the run, unless it has only been merged away."""
        await self._repairs.run(self._repair(damage))

    async def close(self) -> None:
        await self._tidying.cancel()
        await self._repairs.finish()
        self.runs = []

    async def _repair(self, damage: RunDamageError) -> None:
        if damage.run not in self.runs:
            return
        async with self._swapping:
            if damage.run in self.runs:
                log.warning("%s; rebuilding it", damage)
                _, start, end, _ = damage.run.coverage
                await self._swap([damage.run], await self._source.rebuild(start, end))

    async def _tidy(self) -> None:
        while True:
            try:
                async with self._swapping:
                    if not await self._tidy_once():
                        return
            except RunDamageError as damage:
                await self._repair(damage)

    async def _tidy_once(self) -> bool:
        source, runs = self._source, self.runs
        if dead := [
            run for run in runs if not source.count_files(run.coverage.start, run.coverage.end)
        ]:
            await self._swap(dead, [])
            return True
        chosen = runs[
            choose_merge(
                [run.count for run in runs],
                lambda some: self._may_merge(runs[some]),
                lambda some: source.is_worth_merging(runs[some]),
            )
        ]
        thinned = [run for run in runs if source.is_wasteful(run) and self._may_merge([run])]
        if chosen := chosen or thinned[:1]:
            start, end = chosen[0].coverage.start, chosen[-1].coverage.end
            await self._swap(chosen, [await source.write(start, end, self._kept(chosen))])
        return bool(chosen) or runs is not self.runs

    def _may_merge(self, runs: Sequence[Run]) -> bool:
        fits = len(runs) == 1 or sum(run.count for run in runs) <= self._source.max_merged_entries
        return fits and self._source.may_merge(runs[0].coverage.start, runs[-1].coverage.end)

    async def _kept(self, runs: Sequence[Run]) -> AsyncIterator[Bytes]:
        async for chunk in merged_chunks(runs):
            yield self._source.keep(chunk)

    def _replace(self, old: Sequence[Run], new: Sequence[Run]) -> None:
        runs = [run for run in self.runs if run not in old]
        for run in new:
            insort(runs, run, key=lambda run: run.coverage.start)
        self.runs = runs

    async def _swap(self, old: Sequence[Run], new: Sequence[Run]) -> None:
        self._replace(old, new)
        for name in sorted({run.name for run in old} - {run.name for run in new}):
            await self._disk.remove(Path(name))

    def _tidying_failed(self, error: Exception) -> None:
        log.warning("Cannot merge the index in %s for now: %r", self._source.directory, error)
