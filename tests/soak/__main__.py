"""Runs all of siltmq's features together on three nodes under faults, and checks the history."""

import argparse
import random
import resource
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from tests.soak import plan
from tests.soak.clients import java_classpath
from tests.soak.report import report
from tests.soak.run import Soak
from tests.support import programs

_OVERTIME_S = 8 * plan.PATIENCE_S


def main():
    parser = argparse.ArgumentParser(prog="make soak ARGS=", description=__doc__)
    parser.add_argument("--minutes", type=float, default=30, help="of faults; 30 unless given")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="of the faults")
    parser.add_argument("--dir", type=Path, help="in which to make its temporary directory")
    parser.add_argument("--keep", action="store_true", help="keep that even if the soak passes")
    options = parser.parse_args()
    if options.dir and not options.dir.is_dir():
        parser.error(f"{options.dir} is not a directory")
    try:
        for install in (programs.etcd, programs.seaweedfs, java_classpath):
            install()
    except programs.UnavailableError as error:
        sys.exit(f"soak: {error}")
    directory = Path(tempfile.mkdtemp(prefix="siltmq-soak-", dir=options.dir)).resolve()
    print(f"Seed {options.seed}. The history, logs and data are in {directory}", flush=True)
    soak, start_s = Soak(directory, options.minutes * 60, options.seed), time.monotonic()
    for number in (signal.SIGTERM, signal.SIGALRM):
        signal.signal(number, _give_up)
    signal.alarm(int(soak.duration_s) + _OVERTIME_S)
    soak.run()
    print(f"\nAll processes together used {_cpu_s() / (time.monotonic() - start_s):.2f} cores.")
    print(text := report(soak))
    if soak.anomalies or options.keep:
        (directory / "report.txt").write_text(text + "\n")
        print(f"The history, logs and data stay in {directory}")
    else:
        shutil.rmtree(directory)
    sys.exit(bool(soak.anomalies))


def _give_up(number, frame):
    raise SystemExit(f"soak: ended by {signal.Signals(number).name}")


def _cpu_s():
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


if __name__ == "__main__":
    main()
