"""A child process that is held to its core, and what it costs."""

import ctypes
import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence, Set
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from bench.errors import BenchError

# The first and the last, since neighbours are often two threads of one core.
BROKER_CORE = max(os.sched_getaffinity(0))
CLIENT_CORE = min(os.sched_getaffinity(0))
BOTH_CORES = frozenset({BROKER_CORE, CLIENT_CORE})

_PR_SET_PDEATHSIG = 1
_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")


@dataclass(frozen=True)
class Pinned:
    name: str
    child: subprocess.Popen[str]

    @property
    def members(self) -> Sequence["Pinned"]:
        return (self,)

    @property
    def is_siltmq(self) -> bool:
        return self.name.startswith("siltmq")

    def cpu_seconds(self) -> float:
        """User and system time of all threads, ended ones included."""
        return sum(_cpu_seconds(self._read_proc("stat")))

    def main_thread_seconds(self) -> tuple[float, float]:
        """User and system time. In siltmq that thread runs the event loop."""
        return _cpu_seconds(self._read_proc(f"task/{self.child.pid}/stat"))

    def compiler_seconds(self) -> float:
        """The part of that which went to a JVM's JIT compiler."""
        seconds = 0.0
        for stat_file in Path(f"/proc/{self.child.pid}/task").glob("*/stat"):
            with suppress(FileNotFoundError, ProcessLookupError):  # the thread has just ended
                stat = stat_file.read_text()
                seconds += sum(_cpu_seconds(stat)) if " CompilerThre" in stat else 0
        return seconds

    def rss_mb(self) -> float:
        return self._proc_number("status", "VmRSS") * 1024 / 1e6

    def peak_rss_mb(self) -> float:
        return self._proc_number("status", "VmHWM") * 1024 / 1e6

    def disk_bytes(self) -> tuple[int, int]:
        """What it has read from the disk, and written or made due to be written."""
        return self._proc_number("io", "read_bytes"), self._proc_number("io", "write_bytes")

    def move_to(self, cores: Set[int]) -> None:
        """All of its threads, including any that start meanwhile."""
        moved: set[Path] = set()
        while threads := set(Path(f"/proc/{self.child.pid}/task").iterdir()) - moved:
            for thread in threads:
                with suppress(ProcessLookupError):
                    os.sched_setaffinity(int(thread.name), cores)
            moved |= threads

    def check_alive(self) -> None:
        if self.child.poll() is not None:
            raise BenchError(f"{self.name} exited with status {self.child.returncode}")

    def ask(self, line: str) -> str:
        """Send a line to a process that was started as `interactive`; return its answer."""
        self.tell(line)
        return self.answer_to(line)

    def tell(self, line: str) -> None:
        assert self.child.stdin
        print(line, file=self.child.stdin, flush=True)

    def answer_to(self, line: str) -> str:
        assert self.child.stdout
        answer: str = self.child.stdout.readline()
        if not answer:
            raise BenchError(f"{self.name} failed at: {line}")
        return answer

    def _proc_number(self, name: str, field: str) -> int:
        return int(re.findall(rf"^{field}:\s+(\d+)", self._read_proc(name), re.MULTILINE)[0])

    def _read_proc(self, name: str) -> str:
        self.check_alive()
        return Path(f"/proc/{self.child.pid}/{name}").read_text()


@dataclass(frozen=True)
class Together:
    """Processes whose costs count as one's."""

    members: Sequence[Pinned]

    def cpu_seconds(self) -> float:
        return sum(each.cpu_seconds() for each in self.members)

    def compiler_seconds(self) -> float:
        return sum(each.compiler_seconds() for each in self.members)

    def rss_mb(self) -> float:
        return sum(each.rss_mb() for each in self.members)

    def disk_bytes(self) -> tuple[int, int]:
        read, written = zip(*(each.disk_bytes() for each in self.members), strict=True)
        return sum(read), sum(written)

    def move_to(self, cores: Set[int]) -> None:
        for each in self.members:
            each.move_to(cores)

    def check_alive(self) -> None:
        for each in self.members:
            each.check_alive()


def _cpu_seconds(stat: str) -> tuple[float, float]:
    user_ticks, system_ticks = stat.rpartition(")")[2].split()[11:13]
    return int(user_ticks) / _TICKS_PER_SECOND, int(system_ticks) / _TICKS_PER_SECOND


@contextmanager
def pinned(
    name: str,
    command: Sequence[str],
    core: int,
    *,
    interactive: bool = False,
    yielding: bool = False,
    cgroup_procs: Path | None = None,
) -> Iterator[Pinned]:
    """Run `command` on `core` until the block ends. An error gains the end of its log.

    A `yielding` process gets only the time that others on its core leave.
    """

    def in_child() -> None:
        os.sched_setaffinity(0, {core})
        if yielding:
            os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
        if cgroup_procs:
            cgroup_procs.write_text(str(os.getpid()))
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)  # never outlive the benchmark

    with (
        tempfile.TemporaryFile("a+", errors="replace") as log,
        subprocess.Popen(
            command,
            stdin=subprocess.PIPE if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE if interactive else log,
            stderr=log,
            text=True,
            preexec_fn=in_child,
        ) as child,
    ):
        try:
            yield Pinned(name, child)
        except (BenchError, OSError) as error:
            log.seek(0)
            error.add_note(f"--- {name}\n{''.join(log.readlines()[-30:])}")
            raise
        finally:
            child.kill()
