"""Builds the kernels with sanitizers and coverage counters, apart from the normal ones.

It is also a pytest plugin, which has the tests use those.
"""

import os
import subprocess
import sys
from pathlib import Path

import siltmq._kernels
from tests.support import programs

ROOT = Path(__file__).parents[2]
BUILD_DIR = ROOT / "build" / "fuzz"
_KERNELS_DIR = BUILD_DIR / "lib" / "siltmq" / "_kernels"
_CFLAGS = [
    "-O0",  # It builds several times faster, and no stray read is optimised away.
    "-gline-tables-only",
    "-fsanitize=address,undefined,fuzzer-no-link",
    # The first two object to an empty copy from NULL, and the others add nothing to ASan.
    "-fno-sanitize=nonnull-attribute,pointer-overflow,object-size,null",
    "-DTIGHT_VECTOR_BYTES=4096",
]


def build():
    """Only what has changed is compiled."""
    compiler = programs.clang()
    tools = {"CC": compiler, "LDSHARED": f"{compiler} -shared", "CFLAGS": " ".join(_CFLAGS)}
    places = [f"--build-lib={BUILD_DIR / 'lib'}", f"--build-temp={BUILD_DIR / 'temp'}"]
    command = [sys.executable, "setup.py", "--quiet", "build_ext", *places]
    subprocess.run(command, cwd=ROOT, env=os.environ | tools, check=True)


def environment():
    """For a process that loads them."""
    import atheris

    runtime = Path(atheris.path(), "asan_with_fuzzer.so")
    # libFuzzer looks for its custom mutator once, when it is loaded.
    (mutator,) = Path(atheris.__file__).parent.glob("custom_mutator.*.so")
    return os.environ | {
        "LD_PRELOAD": f"{runtime} {mutator}",
        "PYTHONMALLOC": "malloc",  # or ASan would see only Python's arenas
        "ASAN_OPTIONS": "detect_leaks=0:quarantine_size_mb=64:malloc_context_size=8",
        "UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1",
    }


def is_this_process():
    return "asan_with_fuzzer" in os.environ.get("LD_PRELOAD", "")


def load():
    """Before any kernel is imported."""
    assert not any(name.startswith("siltmq._kernels.") for name in sys.modules)
    siltmq._kernels.__path__[:] = [str(_KERNELS_DIR)]
    del os.environ["LD_PRELOAD"]  # ASan starts a symbolizer, which is no Python


def pytest_addoption():
    """The first hook that pytest calls."""
    load()
