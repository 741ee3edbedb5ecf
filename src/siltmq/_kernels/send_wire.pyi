from collections.abc import Callable
from typing import Self, final

from . import Bytes
from .route import Route
from .writes import Writes

@final
class SendReader:
    """For one connection. It leaves alone a send that is held, or otherwise unusual."""

    def __new__(
        cls,
        born_host: str,
        store_host: bytes,
        reserved: dict[bytes, bool],
        version: int,
        limits: tuple[int, int, int, int, int, int, int],
    ) -> Self:
        """`reserved` says of each property that is not the user's whether it is only carried.

        The limits are of a frame, a header, properties, a born time, a request's messages, a
        batch that several requests share, and what one `read` inflates.
        """

    def read(
        self,
        data: Bytes,
        now_ms: int,
        admit: Callable[[bytes], bool | Callable[[bytes, bytes], bool]],
        locate: Callable[[bytes, bytes], tuple[Route, Callable[[int], int] | None] | None],
        inflate: Callable[[bytes, int], bytes | None],
    ) -> Sends | None:
        """The plain sends of one code and access key with which `data` starts. They are copied.

        `admit` takes that key, which may be empty. It says whether they may be read, or gives a
        function that says so of each, by what it has signed and its signature.

        `locate` takes a topic and a broker name. Its function turns a queue id into a partition,
        and is None if they are equal. None from it, or a partition of -1, ends the sends.
        So does None from `inflate`, which takes a compressed body and its system flag.
        """

@final
class Sends:
    @property
    def code(self) -> int: ...
    @property
    def size(self) -> int:
        """How much of `data` they take."""

    @property
    def writes(self) -> Writes: ...
    def __len__(self) -> int: ...
    def answer(self) -> tuple[bytes, list[tuple[int, int, bool, bool]]]:
        """The responses to those that are stored, and the others.

        For each of those: its row of `writes`, its opaque, and whether it is binary and one-way.
        """
