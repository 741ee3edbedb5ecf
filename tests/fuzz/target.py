"""What a fuzz target is, and the oracle that all of them share."""

import logging
from collections.abc import Callable, Iterable
from contextlib import contextmanager
from dataclasses import dataclass
from random import Random

from tests.fuzz import mutations


@dataclass(frozen=True)
class Target:
    check: Callable[[bytes], bool]
    """Catches only the parser's declared error, and returns whether the input was taken."""
    seeds: Callable[[], Iterable[bytes]]
    """From real encoders. The parser must take each."""
    close: Callable[[], None]
    """Lets go of what `check` keeps between inputs."""
    change_field: Callable[[Random, bytes], bytes | None]
    """Gives one field another value, in a format whose lengths would seldom survive that."""

    def mutate(self, rng, data):
        return (rng.random() < 0.7 and self.change_field(rng, data)) or mutations.mutate(rng, data)

    def run(self, data):
        with _raising_what_is_logged():
            return self.check(data)

    def finish(self):
        with _raising_what_is_logged():
            self.close()


def target(seeds, close=lambda: None, change_field=lambda rng, data: None):
    return lambda check: Target(check, seeds, close, change_field)


class _Collector(logging.Handler):
    def __init__(self):
        super().__init__()
        self.errors = []

    def emit(self, record):
        record.getMessage()
        if record.exc_info:
            self.errors.append(record.exc_info[1])


@contextmanager
def _raising_what_is_logged():
    """The broker survives a bug in a handler, and logs its traceback."""
    log, collector = logging.getLogger("siltmq"), _Collector()
    log.addHandler(collector)
    try:
        yield
    finally:
        log.removeHandler(collector)
    if collector.errors:
        raise collector.errors[0]
