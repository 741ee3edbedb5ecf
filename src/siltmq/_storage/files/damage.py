"""What has been found wrong with a shard's files, for as long as it has them."""

import logging
from collections.abc import Collection, Iterator

from siltmq._errors import DamageError
from siltmq._storage.files.settled import FileDamageError
from siltmq._storage.files.shard_files import ShardFiles
from siltmq._storage.positions import segment_of

log = logging.getLogger(__name__)

_MAX_REPORTS = 100


class HoleError(DamageError):
    """The index has no place for a live offset, so no file can be blamed."""


def damage_at(files: ShardFiles, position: int) -> FileDamageError:
    return FileDamageError(segment_of(position), f"{files.describe(position)} is damaged")


class DamageReports:
    def __init__(self, files: ShardFiles) -> None:
        self._files = files
        self._numbers: dict[str, int | None] = {}
        """Each report, in order, with the file that it blames."""
        self._holes: set[str] = set()
        self._remote: set[str] = set()

    def __iter__(self) -> Iterator[str]:
        return iter(self._numbers)

    @property
    def first(self) -> str:
        return next(iter(self))

    @property
    def has_local(self) -> bool:
        """Damage that is this replica's own, and not in an object that all of them share."""
        return not self._remote.issuperset(self._numbers)

    def report(self, damage: DamageError) -> None:
        text = str(damage)
        if text in self._numbers or len(self._numbers) >= _MAX_REPORTS:
            return
        log.error("%s", text)
        self._numbers[text] = None
        if isinstance(damage, HoleError):
            self._holes.add(text)
        elif isinstance(damage, FileDamageError):
            self._numbers[text] = damage.number
            if self._files.is_remote(damage.number):
                self._remote.add(text)

    def forget_files(self, numbers: Collection[int]) -> None:
        """They have gone. So may any hole; if not, its next reader reports it again."""
        gone = self._holes | {text for text, number in self._numbers.items() if number in numbers}
        self._numbers = {text: n for text, n in self._numbers.items() if text not in gone}
        self._holes, self._remote = set(), self._remote - gone
