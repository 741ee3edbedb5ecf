"""This node's data directories, and which of them work.

The home directory holds the catalog, and a broker cannot start without it. Any other may fail.
"""

import asyncio
import logging
import random
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from siltmq._errors import DamageError, StartupError
from siltmq._storage.disk.directory import (
    IDENTITY_NAME,
    Directory,
    Identity,
    new_id,
    probe,
    read_identity,
    remove_drafts,
    require_related,
    require_restored,
    require_unused,
)
from siltmq._storage.disk.interface import OUT_OF_DESCRIPTORS, OUT_OF_SPACE, Disk

log = logging.getLogger(__name__)

# These say nothing against a disk's health.
_SHORTAGES = OUT_OF_SPACE + OUT_OF_DESCRIPTORS


class Disks:
    home: Directory

    def __init__(self, disk: Disk, paths: Sequence[Path], rng: random.Random) -> None:
        self.paths = [path.absolute() for path in paths]
        self.online: dict[Path, Directory] = {}
        self.failed: dict[Path, str] = {}
        """What to tell the operator about each."""
        self._disk = disk
        self._rng = rng
        self._returning: set[Path] = set()
        self._suspects: set[str] = set()
        self._users: Counter[str] = Counter()
        self._user_left = asyncio.Event()
        self._unlocks: dict[Path, Callable[[], None]] = {}

    async def start(self, furnish: Callable[[Path], Awaitable[str | None]]) -> None:
        """`furnish` fills a new home directory, and may name its cluster.

        A refusal changes no file.
        """
        known, errors = await self._survey()
        if not known and not errors:
            await self._make(self.paths[0])
            known, errors = await self._survey()
        require_related(known)
        path = next((path for path, identity in known.items() if identity.holds_catalog), None)
        if path:
            self.home = Directory(path, known[path])
        elif errors:
            raise errors[0]
        elif known:
            listed = ", ".join(map(str, known))
            raise StartupError(
                f"the directory that holds the catalog for {listed} is not among those given"
            )
        else:
            # An identity promises that the catalog exists.
            cluster_id = await furnish(self.paths[0]) or new_id(self._rng)
            identity = Identity(cluster_id, new_id(self._rng), holds_catalog=True)
            self.home = Directory(self.paths[0], identity)
            await self.home.store_identity(self._disk)
        await self._tidy(self.home.path)
        self.online[self.home.path] = self.home
        # A disk that has moved must be seen at its new path before its old one counts as free.
        for path in sorted(self.paths, key=lambda each: each not in known):
            if path not in self.online:
                await self.take(path)

    async def note_membership(self, membership: str, node_id: int) -> None:
        identity = replace(self.home.identity, membership=membership, node_id=node_id)
        if identity != self.home.identity:
            self.home = self.online[self.home.path] = Directory(self.home.path, identity)
            await self.home.store_identity(self._disk)

    async def take(self, path: Path) -> Directory | None:
        """Bring a directory online if it works, and otherwise count it as failed."""
        try:
            directory = await self._accept(path)
        except (OSError, DamageError, StartupError) as error:
            self._count_as_failed(path, error)
            return None
        self.online[path] = directory
        self.online = {each: self.online[each] for each in self.paths if each in self.online}
        if self.failed.pop(path, None):
            log.warning("The data directory %s is back", path)
        return directory

    async def give_up(self, directory: Directory, error: Exception) -> None:
        """Count a directory as failed, and wait for those who are using it."""
        self._count_as_failed(directory.path, error)
        while self._users[directory.identity.disk_id]:
            self._user_left.clear()
            await self._user_left.wait()

    @asynccontextmanager
    async def using(self, disk_id: str) -> AsyncIterator[None]:
        """For opening or removing a shard. An error casts doubt on the disk."""
        self._users[disk_id] += 1
        try:
            yield
        except (OSError, DamageError):
            self.suspect(disk_id)
            raise
        finally:
            self._users[disk_id] -= 1
            self._user_left.set()

    @contextmanager
    def returning(self, path: Path) -> Iterator[None]:
        """Keeps new shards off a directory until its old ones are open."""
        self._returning.add(path)
        try:
            yield
        finally:
            self._returning.remove(path)

    def ready(self) -> list[Directory]:
        return [each for path, each in self.online.items() if path not in self._returning]

    def suspect(self, disk_id: str) -> None:
        """The next look for a fault is to write as well as read."""
        self._suspects.add(disk_id)

    async def fault_of(self, directory: Directory) -> Exception | None:
        try:
            await self.require_present(directory)
            if directory.identity.disk_id in self._suspects:
                self._suspects.remove(directory.identity.disk_id)
                await probe(self._disk, directory.path)
        except OSError as error:
            return None if error.errno in _SHORTAGES else error
        except (DamageError, StartupError) as error:
            return error
        return None

    async def require_present(self, directory: Directory) -> None:
        """An unmounted disk looks like an empty one."""
        identity = await read_identity(self._disk, directory.path)
        if identity is None or identity.disk_id != directory.identity.disk_id:
            raise DamageError(f"its {IDENTITY_NAME} has gone")

    def find(self, disk_id: str) -> Directory:
        """Raises DamageError unless that disk is online."""
        for directory in self.online.values():
            if directory.identity.disk_id == disk_id:
                return directory
        raise DamageError(self.absence_of(disk_id))

    def absence_of(self, disk_id: str) -> str:
        is_home = disk_id == self.home.identity.disk_id
        last_path = self.home.path if is_home else Path(self.home.identity.disks.get(disk_id, ""))
        if last_path in self.failed:
            return f"the shards in {last_path} are offline"
        return f"the data directory with disk id {disk_id} is not among those given"

    def close(self) -> None:
        for path in list(self._unlocks):
            self._unlock(path)

    async def _survey(self) -> tuple[dict[Path, Identity], list[Exception]]:
        known: dict[Path, Identity] = {}
        errors: list[Exception] = []
        for path in self.paths:
            try:
                if identity := await self._identify(path):
                    known[path] = identity
            except (OSError, DamageError) as error:
                errors.append(error)
        return known, errors

    async def _identify(self, path: Path) -> Identity | None:
        """Lock a directory, if it is there. None stands for one that has never been used."""
        try:
            if path not in self._unlocks:
                self._unlocks[path] = self._disk.lock(path)
        except FileNotFoundError:
            return None
        except BlockingIOError:
            raise StartupError(f"{path} is locked: another broker is using it") from None
        require_restored(self._disk, path)
        try:
            identity = await read_identity(self._disk, path)
        except NotADirectoryError as error:
            raise NotADirectoryError(error.errno, error.strerror, str(path)) from None
        if identity is None:
            require_unused(self._disk, path)
        return identity

    async def _accept(self, path: Path) -> Directory:
        identity = await self._identify(path)
        if identity is None:
            self._require_vacant(path)
            await self._make(path)
            identity = await self._identify(path)
        if identity is None:
            identity = Identity(self.home.identity.cluster_id, new_id(self._rng), False)
            await Directory(path, identity).store_identity(self._disk)
        others = {each.path: each.identity for each in (self.home, *self.online.values())}
        require_related(others | {path: identity})
        directory = Directory(path, identity)
        self.suspect(identity.disk_id)
        if fault := await self.fault_of(directory):
            raise fault
        await self._tidy(path)
        if not identity.holds_catalog:
            await self._remember(directory)
        return directory

    def _require_vacant(self, path: Path) -> None:
        """What was written under a mount point would vanish when its disk came back."""
        if path == self.home.path:
            raise DamageError("it is missing or empty")
        if str(path) in self.home.identity.disks.values():
            raise DamageError(
                "it is missing or empty; if its disk is lost for good, stop the broker and"
                f" take its line out of {self.home.path / IDENTITY_NAME}"
            )

    async def _remember(self, directory: Directory) -> None:
        home = self.home
        disks = {**home.identity.disks, directory.identity.disk_id: str(directory.path)}
        if disks != home.identity.disks:
            self.home = Directory(home.path, replace(home.identity, disks=disks))
            try:
                await self.require_present(home)
                await self.home.store_identity(self._disk)
            except (OSError, DamageError) as error:
                log.warning("Cannot note %s in %s: %s", directory.path, home.path, error)

    async def _tidy(self, path: Path) -> None:
        # A killed broker may have left entries that are visible and not yet durable.
        await self._disk.sync_directory(path)
        with suppress(OSError):
            await remove_drafts(self._disk, path)

    def _count_as_failed(self, path: Path, error: Exception) -> None:
        report = f"the data directory {path} is offline: {error}"
        if self.failed.get(path) != report:
            log.error("%s", report)
        self.failed[path] = report
        self.online.pop(path, None)
        self._unlock(path)  # or it could not be unmounted

    async def _make(self, path: Path) -> None:
        self._disk.make_directory(path)
        # All of them, since a broker may have been killed before it synced those that it made.
        for parent in path.parents:
            with suppress(PermissionError):
                await self._disk.sync_directory(parent)

    def _unlock(self, path: Path) -> None:
        if unlock := self._unlocks.pop(path, None):
            unlock()
