"""`siltmq` with a wall clock that is off by the milliseconds in the file that CLOCK_STEP names."""

import os
import runpy
import time
from pathlib import Path

if __name__ == "__main__":
    true_ns, step = time.time_ns, Path(os.environ["CLOCK_STEP"])
    time.time_ns = lambda: true_ns() + 10**6 * int(step.read_text())
    runpy.run_module("siltmq", run_name="__main__")
