"""Cuts a file or a pipe into lines as they arrive, however an editor has saved them."""

import codecs
import os
import select
from collections.abc import Iterator

from siltmq._config.units import KIB, MIB

_CHUNK_BYTES = 256 * KIB
_MAX_LINE_CHARACTERS = 256 * MIB
_LF_WITHIN_CHARACTERS = 16 * MIB
# UTF-32's first, since its little-endian mark begins with that of UTF-16.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_BYTES = "latin-1"
"""It maps bytes to characters one to one."""
_UNDECODABLE = "\udfff"
"""No decoder gives half of a surrogate pair, so this can stand for what it refuses."""
codecs.register_error("siltmq.mark", lambda error: (_UNDECODABLE, getattr(error, "end", 0)))


class LineError(ValueError):
    """The line that was given last, or is being read, can't be a message."""


class Lines:
    """Yields each line without its ending, and None before it would wait for more."""

    def __init__(self, descriptor: int, encoding: str) -> None:
        self.number = 0
        self.read_bytes = 0
        self.skipped_opening = ""
        """The first line that is not blank, if it lay before the first that was asked for."""
        self._descriptor = descriptor
        self._encoding = encoding

    def as_text(self, first: int = 1) -> Iterator[str | None]:
        for line in self._split(self._decoded(), first, may_end_in_cr=True):
            if line is None:
                yield None
            elif _UNDECODABLE in line or "\0" in line:
                raise LineError(
                    f"it is not text in {self._encoding.upper()}; give --encoding, such as cp1252"
                    " or utf-16-le, or --format bytes to send it as it is"
                )
            else:
                # Files that were joined have a mark at the start of each.
                yield line.rstrip("\r").lstrip("\ufeff")

    def as_bytes(self, first: int = 1) -> Iterator[bytes | None]:
        chunks = (chunk and chunk.decode(_BYTES) for chunk in self._chunks())
        for line in self._split((each or None for each in chunks), first, may_end_in_cr=False):
            yield None if line is None else line.encode(_BYTES)

    def whole(self) -> bytes:
        self.number, content = 1, bytearray()
        for chunk in filter(None, self._chunks()):
            content += chunk
            _check_length(len(content))
        return bytes(content)

    def _chunks(self) -> Iterator[bytes | None]:
        while True:
            if not select.select([self._descriptor], [], [], 0)[0]:
                yield None
                select.select([self._descriptor], [], [])
            if not (chunk := os.read(self._descriptor, _CHUNK_BYTES)):
                return
            self.read_bytes += len(chunk)
            yield chunk

    def _decoded(self) -> Iterator[str | None]:
        chunks, start = self._chunks(), b""
        for chunk in filter(None, chunks):
            start += chunk
            if not any(mark.startswith(start) and mark != start for mark in _MARKS):
                break
        marked = (name for mark, name in _MARKS.items() if start.startswith(mark))
        self._encoding = next(marked, self._encoding)
        decoder = codecs.getincrementaldecoder(self._encoding)("siltmq.mark")
        try:
            yield decoder.decode(start)
            for more in chunks:
                yield None if more is None else decoder.decode(more)
            yield decoder.decode(b"", final=True)
        except UnicodeError as error:
            self.number += 1
            raise LineError(f"{error}; name the byte order, as in utf-16-le") from None

    def _split(
        self, texts: Iterator[str | None], first: int, *, may_end_in_cr: bool
    ) -> Iterator[str | None]:
        for line in self._cut(texts, None if may_end_in_cr else "\n"):
            self.number += line is not None
            if line is None or self.number >= first:
                yield line
            elif not self.skipped_opening:
                self.skipped_opening = line.lstrip("\ufeff").strip()

    def _cut(self, texts: Iterator[str | None], ending: str | None) -> Iterator[str | None]:
        """A CR ends lines only where no LF does, or a stray one would cut a message in two."""
        unfinished = ""
        for text in texts:
            if text is None:
                yield None
                continue
            unfinished += text
            if ending is None and "\n" in text:
                ending = "\n"
            elif ending is None and len(unfinished) > _LF_WITHIN_CHARACTERS and "\r" in text:
                ending = "\r"
            if ending and ending in text:
                *lines, unfinished = unfinished.split(ending)
                yield from lines
            if len(unfinished) > _MAX_LINE_CHARACTERS:
                self.number += 1
                _check_length(len(unfinished))
        if unfinished:
            ending = ending or "\r"
            yield from unfinished.removesuffix(ending).split(ending)


def _check_length(length: int) -> None:
    if length > _MAX_LINE_CHARACTERS:
        raise LineError("it has more than 256 MiB, which is too much for one message")
