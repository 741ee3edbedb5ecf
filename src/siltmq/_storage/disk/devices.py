"""What the system counts of the block device that holds a directory."""

import os
from pathlib import Path
from typing import NamedTuple

_BLOCK_DEVICES = Path("/sys/dev/block")


class DeviceActivity(NamedTuple):
    """Since the machine started, by all programs."""

    reads: int
    reading_s: float
    writes: int
    writing_s: float
    busy_s: float


def activity_of(directory: Path, devices: Path = _BLOCK_DEVICES) -> DeviceActivity | None:
    """None except on Linux, and for a file system that has no one device, as NFS or an overlay."""
    try:
        device = directory.stat().st_dev
        text = (devices / f"{os.major(device)}:{os.minor(device)}" / "stat").read_text()
        reads, _, _, read_ms, writes, _, _, write_ms, _, busy_ms, *_ = map(int, text.split())
    except (OSError, ValueError):
        return None
    return DeviceActivity(reads, read_ms / 1000, writes, write_ms / 1000, busy_ms / 1000)
