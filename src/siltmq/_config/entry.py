"""One key and value as the user gave it, and the error that points back at it."""

import re
from typing import NamedTuple

from siltmq._errors import StartupError


class SettingError(StartupError):
    """A setting is unknown, not served, or has a value that it cannot take."""


class Entry(NamedTuple):
    key: str
    value: object
    origin: str = ""
    """Where it was written, such as `server.properties, line 4`."""
    may_be_secret: bool = False
    """The key may be a password that has slipped onto a line of its own, so it isn't quoted."""

    def error(self, message: str) -> SettingError:
        return SettingError(f"{self.origin}: {message}" if self.origin else message)


def option_entry(key: str, value: str, option: str) -> Entry:
    """In `sasl.password:abc=`, the first = is the password's own, and so the key holds it."""
    return Entry(key, value, option, may_be_secret=bool(re.search(r"[:\s]", key.strip())))
