"""Runs libFuzzer on one target after another, each in a fork, since instrumenting is slow."""

import contextlib
import fnmatch
import hashlib
import io
import os
import random
import re
import shutil
import signal
import sys
import time
import traceback
from pathlib import Path

import atheris

from tests.fuzz.sanitized import BUILD_DIR

with contextlib.redirect_stderr(io.StringIO()):  # it names each module
    atheris.instrument_imports(include=["siltmq"]).__enter__()  # for late imports too
    from tests.fuzz.targets import TARGETS

_LIMITS = ["-timeout=120", "-malloc_limit_mb=512", "-rss_limit_mb=2048"]
_ROOM_BYTES = 5000  # by which an input may outgrow the largest seed
_ROW = "{:<20}{:>10}{:>8}{:>16}{:>10}  {}"


def fuzz(patterns, cpu_s):
    """Returns whether it found nothing."""
    names = [_matching(pattern) for pattern in patterns]
    print(_ROW.format("target", "runs", "taken", "edges by seeds", "in all", "findings"))
    results = [_fuzz_one(name, cpu_s) for some in names for name in some]
    return all(results)


def _matching(pattern):
    if not (names := fnmatch.filter(TARGETS, pattern)):
        sys.exit(f"no target is called {pattern}; there are {', '.join(TARGETS)}")
    return names


def _fuzz_one(name, cpu_s):
    """Returns whether it found nothing."""
    corpus, seeds, findings = (BUILD_DIR / kind / name for kind in ("corpus", "seeds", "findings"))
    for directory in seeds, findings:
        shutil.rmtree(directory, ignore_errors=True)
    log = BUILD_DIR / "logs" / f"{name}.log"
    for directory in corpus, seeds, findings, log.parent:
        directory.mkdir(parents=True, exist_ok=True)
    sys.stdout.flush()
    if not (child := os.fork()):
        with log.open("w") as file:
            os.dup2(file.fileno(), sys.stderr.fileno())
        try:
            _Run(TARGETS[name], findings, cpu_s).start(corpus, seeds)
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(1)
    has_failed = os.waitpid(child, 0)[1] or any(findings.iterdir())
    _report(name, log, findings, has_failed)
    return not has_failed


def _report(name, log, findings, has_failed):
    text = log.read_text(errors="replace")
    edges = re.findall(r"cov: (\d+)", text) or ["-"]
    runs, taken = (re.findall(r"siltmq: (\d+) runs, (\d+%) taken", text) or [("-", "-")])[-1]
    by_seeds = (re.findall(r"INITED cov: (\d+)", text) or ["-"])[0]
    count = len(list(findings.iterdir()))
    verdict = f"{count}, see {os.path.relpath(log)}" if has_failed else "0"
    print(_ROW.format(name, runs, taken, by_seeds, edges[-1], verdict), flush=True)


class _Run:
    """It goes on after an exception, and keeps the first input for each place that raises one."""

    def __init__(self, target, findings, cpu_s):
        self._target, self._findings, self._cpu_s = target, findings, cpu_s
        self._runs = self._taken = 0
        self._is_over = False

    def start(self, corpus, seeds):
        contents = list(self._target.seeds())
        for number, seed in enumerate(contents):
            (seeds / str(number)).write_bytes(seed)
        self._deadline_s = time.process_time() + self._cpu_s
        flags = [f"-max_len={max(map(len, contents)) + _ROOM_BYTES}", *_LIMITS]
        flags += [
            f"-artifact_prefix={self._findings}/",
            "-report_slow_units=600",
            "-mutate_depth=2",
        ]
        atheris.Setup(
            [sys.argv[0], *flags, str(corpus), str(seeds)], self._try, custom_mutator=self._mutate
        )
        atheris.Fuzz()

    def _mutate(self, data, max_bytes, seed):
        if seed % 2:
            return atheris.Mutate(data, max_bytes)
        return self._target.mutate(random.Random(seed), data)[:max_bytes]

    def _try(self, data):
        self._runs += 1
        with self._keeping(data):
            self._taken += bool(self._target.run(data))
        if not self._is_over and time.process_time() > self._deadline_s:
            self._is_over = True
            with self._keeping(data):
                self._target.finish()
            print(
                f"siltmq: {self._runs} runs, {self._taken / self._runs:.0%} taken", file=sys.stderr
            )
            signal.raise_signal(signal.SIGUSR1)  # libFuzzer's own limit counts time spent waiting

    @contextlib.contextmanager
    def _keeping(self, data):
        try:
            yield
        except Exception as error:
            stack = traceback.extract_tb(error.__traceback__)
            ours = [each for each in stack if "site-packages" not in each.filename]
            last = next((each for each in reversed(ours) if "siltmq/" in each.filename), ours[-1])
            place = f"{Path(last.filename).stem}-{last.lineno}-{type(error).__name__}"
            if not any(self._findings.glob(f"{place}-*")):
                path = self._findings / f"{place}-{hashlib.sha1(data).hexdigest()[:8]}"
                path.write_bytes(data)
                print(f"FINDING {path}\n{traceback.format_exc()}", file=sys.stderr)
