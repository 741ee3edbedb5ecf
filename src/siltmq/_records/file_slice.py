"""Stored batches that a front end sends straight from their file."""

from dataclasses import dataclass
from typing import Protocol

from siltmq._kernels import Bytes


class HasDescriptor(Protocol):
    def fileno(self) -> int: ...


@dataclass(slots=True)
class FileSlice:
    file: HasDescriptor
    """Stays open for as long as the slice is held."""
    offset: int
    size: int

    def __len__(self) -> int:
        return self.size


def cut(
    piece: Bytes | FileSlice, size: int
) -> tuple[memoryview | FileSlice, memoryview | FileSlice]:
    """Its first `size` bytes and the rest, without a copy."""
    if isinstance(piece, FileSlice):
        rest = FileSlice(piece.file, piece.offset + size, piece.size - size)
        return FileSlice(piece.file, piece.offset, size), rest
    return memoryview(piece)[:size], memoryview(piece)[size:]
