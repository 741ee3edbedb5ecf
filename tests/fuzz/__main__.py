"""Fuzzes siltmq's parsers with atheris, over kernels that are built with sanitizers.

The corpus, the logs and the findings are kept in build/fuzz/.
"""

import argparse
import os
import sys
from pathlib import Path

from tests.fuzz import sanitized


def main():
    parser = argparse.ArgumentParser("make fuzz ARGS=...", description=__doc__)
    parser.add_argument("targets", nargs="*", help="names or patterns, such as 'kafka_*'")
    parser.add_argument("--seconds", type=float, default=30, help="of CPU time, for each target")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="run one finding again")
    parser.add_argument("--pytest", nargs=argparse.REMAINDER, help="run these tests instead")
    options = parser.parse_args()
    if not sanitized.is_this_process():
        _start_again(options)
    sanitized.load()
    if options.replay:
        _replay(options.replay)
    else:
        from tests.fuzz.fuzzing import fuzz

        sys.exit(0 if fuzz(options.targets or ["*"], options.seconds) else 1)


def _start_again(options):
    """ASan has to be loaded before Python is."""
    sanitized.build()
    command = ["tests.fuzz", *sys.argv[1:]]
    if options.pytest is not None:
        # A sanitizer's report ends the process, so it must not be captured.
        command = ["pytest", "-p", "tests.fuzz.sanitized", "--capture=sys", *options.pytest]
    os.execve(sys.executable, [sys.executable, "-m", *command], sanitized.environment())


def _replay(path):
    """Its directory is named after its target."""
    from tests.fuzz.targets import TARGETS

    target = TARGETS[path.parent.name]
    print("taken" if target.run(path.read_bytes()) else "refused")
    target.finish()


main()
