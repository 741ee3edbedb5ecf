"""Exit statuses, which let a script tell damaged data from a command that could not run."""

from enum import IntEnum


class Status(IntEnum):
    DAMAGE = 1
    REFUSED = 2
    INTERRUPTED = 130
    CLOSED_PIPE = 141


class CommandError(Exception):
    """Ends a command with one line."""

    def __init__(self, message: str, status: Status = Status.REFUSED) -> None:
        super().__init__(message)
        self.status = status
