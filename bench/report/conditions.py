"""Describes the machine and the versions of a run."""

import os
import platform
import re
from datetime import date
from importlib.metadata import version
from pathlib import Path

from bench.plan import Plan
from tests.support import programs


def conditions(plan: Plan) -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    kernel = platform.release().partition("-")[0]
    return (
        f"Run on {date.today()}, in {plan.repeats} rounds of up to {plan.seconds:g} s a side,"
        f" after at most {plan.warm_ups} to warm up."
        f" {models[0] if models else platform.machine()}, {os.cpu_count()} cores,"
        f" {memory_gib:.0f} GiB; Linux {kernel}, {_file_system(plan.directory)}"
        f"{_read_ahead(plan.directory)}."
        f" siltmq {version('siltmq')} on Python {platform.python_version()};"
        f" Kafka {programs.kafka_version()}, RocketMQ {programs.rocketmq_version()}"
        f" and their clients on Java {programs.java_version()}."
    )


def _file_system(directory: Path) -> str:
    mounts = map(str.split, Path("/proc/mounts").read_text().splitlines())
    kinds = {Path(mount_point): kind for _, mount_point, kind, *_ in mounts}
    return next(kinds[path] for path in (directory, *directory.parents) if path in kinds)


def _read_ahead(directory: Path) -> str:
    """Cold reads depend on it. Empty where the file system isn't directly on a whole device."""
    device = directory.stat().st_dev
    setting = Path(f"/sys/class/bdi/{os.major(device)}:{os.minor(device)}/read_ahead_kb")
    return f", read-ahead {int(setting.read_text()):,} KiB" if setting.exists() else ""
