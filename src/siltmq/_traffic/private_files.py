"""Creates files that only their owner can read, and replaces none unasked."""

import os
from pathlib import Path
from typing import BinaryIO

from siltmq._traffic.errors import TrafficError


def check_creatable(path: Path, *, may_replace: bool) -> None:
    """To fail before long work, and not after it."""
    if path.is_symlink() or path.is_file():
        if not may_replace:
            raise TrafficError(f"{path} exists; give --overwrite to replace it")
    elif path.exists():
        raise TrafficError(f"{path} is not a plain file")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK | os.X_OK)):
        raise TrafficError(f"cannot write {path}: {path.parent} is not a writable directory")


def create_private(path: Path, *, may_replace: bool) -> BinaryIO:
    check_creatable(path, may_replace=may_replace)
    if may_replace:
        # Writing over it would keep its mode, and follow a link.
        path.unlink(missing_ok=True)
    return os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb")
