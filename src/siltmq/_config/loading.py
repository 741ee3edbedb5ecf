"""The settings of `siltmq serve`: flags, then `SILTMQ_*` variables, then the file."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from siltmq._config.broker import Settings
from siltmq._config.entry import Entry
from siltmq._config.files import read_file

_PREFIX = "SILTMQ_"
_FILE_VARIABLE = "SILTMQ_CONFIG"
# The commands that ask a broker read these, often in the shell that has started it.
_OF_COMMANDS = re.compile(
    r"SILTMQ_(SERVER|USER|TENANT|(PASSWORD|TOKEN)(_FILE)?|(CA|CERT|KEY)_FILE)"
)
# Kubernetes puts these into every pod beside a service whose name starts with "siltmq".
_SERVICE_LINK = re.compile(r".*_(SERVICE_(HOST|PORT\w*)|PORT(_\d+_\w+)?)")


def load_settings(
    *flags: Iterable[Entry], environment: Mapping[str, str], file: Path | None = None
) -> Settings:
    """Later groups of flags win. Raises SettingError, which names the flag, variable or line."""
    if file is None and environment.get(_FILE_VARIABLE):
        file = Path(environment[_FILE_VARIABLE])
    variables = [
        Entry(name.removeprefix(_PREFIX), value, name)
        for name, value in sorted(environment.items())
        if value and _is_setting(name)
    ]
    return Settings.from_sources(read_file(file) if file else [], variables, *flags)


def _is_setting(name: str) -> bool:
    is_foreign = _SERVICE_LINK.fullmatch(name) or _OF_COMMANDS.fullmatch(name)
    return name.startswith(_PREFIX) and name != _FILE_VARIABLE and not is_foreign
