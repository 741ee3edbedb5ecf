"""Builds the Cython kernels. Everything else about the package is in pyproject.toml."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

KERNELS = Path("src/siltmq/_kernels")

# The compiler takes the last -O, which must be the user's if CFLAGS has one.
OPTIONS = [] if "-O" in os.environ.get("CFLAGS", "") else ["-O2", "-g0"]
# Sums of offsets and times may wrap. Python's own flags say so, but CFLAGS replaces them.
OPTIONS.append("-fwrapv")

extensions = [
    Extension(
        f"siltmq._kernels.{source.stem}",
        [str(source)],
        include_dirs=[str(KERNELS)],
        depends=[str(header) for header in KERNELS.glob("*.h")],
        extra_compile_args=OPTIONS,
    )
    for source in sorted(KERNELS.glob("*.pyx"))
]

setup(
    ext_modules=cythonize(
        extensions,
        build_dir="build/cython",
        include_path=["src"],
        compiler_directives={"language_level": 3, "cdivision": True, "auto_pickle": False},
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
