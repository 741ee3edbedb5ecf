"""Starts the Java programs beside this file."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support import programs
from tests.support.apache_rocketmq import client_command

_POMS = {"java": programs.ROCKETMQ_GRPC_CLIENT, "classic": programs.ROCKETMQ_5_CLIENT}


@contextmanager
def java_program(directory, home, main_class, address, *arguments, options=()):
    """It is killed at the end of the block."""
    sources = Path(__file__).with_name(directory)
    classpath = programs.require(lambda: programs.compiled_classpath(sources, _POMS[directory]))
    command = [*client_command(classpath, home, address, *options), main_class, address, *arguments]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, bufsize=1, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()
