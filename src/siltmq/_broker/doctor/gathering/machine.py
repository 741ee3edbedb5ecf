"""Reads what the operating system says of this process. It changes nothing."""

import errno
import os
import resource
from pathlib import Path

from siltmq._broker.doctor.evidence import OpenFiles, Swap
from siltmq._config.units import KIB
from siltmq._loop.turns import Turns


async def read_open_files(root: Path) -> OpenFiles:
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    soft, hard = (None if each == resource.RLIM_INFINITY else each for each in limits)
    used, turns = 0, Turns(1024)
    try:
        with os.scandir(root / "proc/self/fd") as descriptors:
            for _ in descriptors:
                used += 1
                await turns.step()
    except OSError as error:
        return OpenFiles(soft if error.errno == errno.EMFILE else None, soft, hard)
    return OpenFiles(used, soft, hard)


def read_swap(root: Path) -> Swap | None:
    """None except on Linux."""
    try:
        swappiness = int((root / "proc/sys/vm/swappiness").read_text())
        total_bytes = _size_in(root / "proc/meminfo", "SwapTotal")
        own_bytes = _size_in(root / "proc/self/status", "VmSwap")
    except (OSError, ValueError):
        return None
    return Swap(swappiness, total_bytes if _may_swap(root) else 0, own_bytes)


def _size_in(path: Path, field: str) -> int:
    for line in path.read_text(errors="replace").splitlines():
        name, _, amount = line.partition(":")
        if name == field:
            return int(amount.removesuffix("kB")) * KIB
    return 0


def _may_swap(root: Path) -> bool:
    """A container sees the host's swap, even where its control group (v2) allows it none."""
    lines = _text_of(root / "proc/self/cgroup").splitlines()
    group = Path(next((line[4:] for line in lines if line.startswith("0::/")), ""))
    return all(
        _text_of(root / "sys/fs/cgroup" / each / "memory.swap.max").strip() != "0"
        for each in (group, *group.parents)
    )


def _text_of(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
