"""A disk in memory that drops, tears and reorders whatever was not synced, names included."""

import asyncio
import copy
import errno
import os
import pickle
import random
from pathlib import Path

_SECTOR_BYTES = 64  # smaller than a real one, so that small frames tear too


class _Node:
    """A file or a directory: what is visible, what is durable, and the changes in between."""

    def __init__(self, empty):
        self.visible = empty
        self.durable = copy.copy(empty)
        self.unsynced = []
        self.changes_synced = 0

    def change(self, *change):
        self.apply(self.visible, change)
        self.unsynced.append(change)

    def sync_up_to(self, mark):
        while self.changes_synced < mark:
            self.apply(self.durable, self.unsynced.pop(0))
            self.changes_synced += 1

    def mark(self):
        return self.changes_synced + len(self.unsynced)


class _Inode(_Node):
    allocated = 0

    def used_bytes(self):
        return max(self.allocated, len(self.visible))

    @staticmethod
    def apply(data, change):
        offset, written = change
        data.extend(bytes(max(0, offset - len(data))))
        if written is None:
            del data[offset:]
        else:
            data[offset : offset + len(written)] = written

    def lose_power(self, rng):
        odds = rng.choice((0, 0.5, 0.95, 1))
        for offset, written in self.unsynced:
            if written is None:
                pieces = [(offset, None)]
            else:
                starts = range(0, len(written), _SECTOR_BYTES)
                pieces = [(offset + at, written[at : at + _SECTOR_BYTES]) for at in starts]
            for piece in pieces:
                if rng.random() < odds:
                    self.apply(self.durable, piece)


class _Folder(_Node):
    def used_bytes(self):
        return sum(node.used_bytes() for node in self.visible.values())

    @staticmethod
    def apply(entries, change):
        for name, node in change:
            if node is None:
                entries.pop(name, None)
            else:
                entries[name] = node

    def lose_power(self, rng):
        for change in self.unsynced:
            if rng.random() < 0.5:
                self.apply(self.durable, change)


class SimulatedFile:
    def __init__(self, disk, path, inode):
        self.path = path
        self._disk = disk
        self._inode = inode

    def size(self):
        return len(self._inode.visible)

    def write(self, data, offset):
        self._disk.step("write", self.path)
        data = bytes(data)
        if self._disk.capacity is not None:
            fits = self._inode.used_bytes() - offset + self._disk.space(self.path)[1]
            if fits < len(data):
                self._inode.change(offset, data[: max(0, fits)])
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        self._inode.change(offset, data)

    async def write_behind(self, data, offset):
        await asyncio.sleep(0)
        self.write(data, offset)

    def allocate(self, size):
        if self._disk.space(self.path)[1] < size:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        self._inode.allocated = size

    def reserve(self, offset, size):
        most = self._inode.used_bytes() + self._disk.space(self.path)[1]
        self._inode.allocated = min(offset + size, most)

    def write_pieces(self, pieces, offset):
        self.write(b"".join(pieces), offset)

    def truncate(self, size):
        self._disk.step("truncate", self.path)
        self._inode.change(size, None)
        self._inode.allocated = 0

    def read_cached(self, buffer, offset):
        return self._disk.rng.random() < 0.5 and self._read(buffer, offset) == len(buffer)

    async def read_into(self, buffer, offset):
        await asyncio.sleep(self._disk.latency_s())
        return self._read(buffer, offset)

    def sync(self):
        return self._disk.sync(self.path, self._inode)

    def drop_cache(self, offset, size):
        self._disk.dropped_from_cache.append((self.path, offset, size))

    def _read(self, buffer, offset):
        data = self._inode.visible[offset : offset + len(buffer)]
        buffer[: len(data)] = data
        self._disk.reads.append((self.path, offset, len(data)))
        return len(data)


class SimulatedDisk:
    def __init__(self, seed=0, root=None):
        self.rng = random.Random(seed)
        self.history = []
        """Each step that changes the disk, as (operation, path)."""
        self.reads = []
        self.dropped_from_cache = []
        self.before_step = lambda operation, path: None
        """A test's hook. It may raise an OSError, or take `after_kill` or `after_power_cut`."""
        self.sync_latency_s = None
        self.capacity = None
        """The size of the file system that holds /data, if it can fill up."""
        self.taken_by_others = 0
        self._root = root or _Folder({})
        self._locked = set()

    def after_kill(self):
        """The disk as the next process would find it, if this one died now."""
        disk = SimulatedDisk(self.rng.random(), pickle.loads(pickle.dumps(self._root)))
        disk.capacity, disk.taken_by_others = self.capacity, self.taken_by_others
        return disk

    def after_power_cut(self):
        disk, seen = self.after_kill(), set()

        def settle(node):
            if id(node) not in seen:
                seen.add(id(node))
                node.lose_power(disk.rng)
                node.visible, node.unsynced = copy.copy(node.durable), []
                for child in node.visible.values() if isinstance(node, _Folder) else ():
                    settle(child)

        settle(disk._root)
        return disk

    def fail(self, operation, code=errno.EIO, *, path_part=""):
        """Make the next such step fail, once."""

        def hook(attempted, path):
            if attempted == operation and path_part in str(path):
                self.before_step = lambda operation, path: None
                raise OSError(code, os.strerror(code))

        self.before_step = hook

    def files(self, directory="/"):
        """The content of every file under a directory, by path."""
        found = {}
        for name, node in sorted(self._find(Path(directory)).visible.items()):
            path = Path(directory, name)
            found |= self.files(path) if isinstance(node, _Folder) else {path: bytes(node.visible)}
        return found

    def tamper(self, path, content):
        """Give a file other content behind the broker's back; None removes it."""
        folder = self._find(path.parent)
        node = None if content is None else folder.visible.get(path.name) or _Inode(bytearray())
        if node:
            node.visible, node.durable, node.unsynced = bytearray(content), bytearray(content), []
        folder.change((path.name, node))
        folder.sync_up_to(folder.mark())

    def step(self, operation, path):
        self.history.append((operation, path))
        self.before_step(operation, path)

    def latency_s(self):
        return self.rng.choice((0.0001, 0.001, 0.001, 0.01))

    def sync(self, path, node):
        loop = asyncio.get_running_loop()
        done, mark = loop.create_future(), node.mark()
        latency_s = self.sync_latency_s or self.latency_s()

        def finish():
            try:
                self.step("sync", path)
            except OSError as error:
                if not done.done():
                    done.set_exception(error)
                return
            node.sync_up_to(mark)
            if not done.done():
                done.set_result(latency_s)

        loop.call_later(latency_s, finish)
        return done

    # The interface that storage uses.

    def open(self, path):
        return SimulatedFile(self, path, self._find(path))

    def create(self, path):
        self.step("create", path)
        self._find(path.parent).change((path.name, _Inode(bytearray())))
        return self.open(path)

    def rename(self, source, target):
        assert source.parent == target.parent
        self.step("rename", source)
        self._find(source.parent).change((target.name, self._find(source)), (source.name, None))

    async def remove(self, path):
        await asyncio.sleep(self.latency_s())
        self.step("remove", path)
        if path.name in self.names(path.parent):
            self._find(path.parent).change((path.name, None))

    def remove_directory(self, path):
        self.step("rmdir", path)
        if self._find(path).visible:
            raise OSError(errno.ENOTEMPTY, os.strerror(errno.ENOTEMPTY), str(path))
        self._find(path.parent).change((path.name, None))

    def make_prompt(self):
        """It has no threads."""

    def is_directory(self, path):
        try:
            return isinstance(self._find(path), _Folder)
        except FileNotFoundError:
            return False

    def names(self, directory):
        try:
            node = self._find(directory)
        except FileNotFoundError:
            return []
        return sorted(node.visible) if isinstance(node, _Folder) else []

    def make_directory(self, path):
        made = []
        for each in reversed((path, *path.parents[:-1])):
            if each.name not in self.names(each.parent):
                self.step("mkdir", each)
                self._find(each.parent).change((each.name, _Folder({})))
                made.append(each)
        return made

    async def sync_directory(self, path):
        await self.sync(path, self._find(path))

    def lock(self, directory):
        if directory in self._locked:
            raise BlockingIOError
        self._locked.add(directory)
        return lambda: self._locked.remove(directory)

    def space(self, directory):
        if self.capacity is None or directory.parts[1:2] != ("data",):
            return 1 << 40, 1 << 39
        used = self._find(Path("/data")).used_bytes() + self.taken_by_others
        return self.capacity, max(0, self.capacity - used)

    def _find(self, path):
        node = self._root
        for name in path.parts[1:]:
            if name not in node.visible:
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
            node = node.visible[name]
        return node
