"""Apache's mqadmin, with many commands in one JVM."""

import re
import subprocess
from pathlib import Path

from tests.support import programs
from tests.support.apache_rocketmq import client_command


class AdminShell:
    def __init__(self, home, name_server):
        sources, pom = Path(__file__).with_name("java"), programs.ROCKETMQ_5_CLIENT
        classpath = programs.require(lambda: programs.compiled_classpath(sources, pom))
        command = [*client_command(classpath, home, name_server), "AdminShell"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = subprocess.Popen(command, cwd=home, text=True, **pipes)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        with self._process:
            self._process.kill()

    def run(self, *words):
        print(*words, sep="\t", file=self._process.stdin, flush=True)
        text = ""
        while (line := self._process.stdout.readline()) != "<done>\n":
            assert line, f"the JVM has ended:\n{text}"
            text += line
        print("$", *words, f"\n{text}")  # pytest shows it if the test failed
        return text


class Admin:
    """Commands for one name server, as words with spaces between."""

    def __init__(self, shell, name_server):
        self.shell, self.name_server = shell, name_server

    def __call__(self, command):
        text = self.unchecked(command)
        assert "\n\tat " not in text, "it printed a stack trace"
        return text

    def unchecked(self, command):
        return self.shell.run(*command.split(), "-n", self.name_server)

    def refusal(self, command):
        return re.search(r"DESC: (.*)", self.unchecked(command))[1]

    def rows(self, command):
        """The words of each line of its table."""
        table = self(command).partition("#")[2].partition("\n\n")[0]
        return [line.split() for line in table.splitlines()[1:]]

    def values(self, command, separator=":"):
        lines = (line.partition(separator) for line in self(command).splitlines())
        return {key.strip(): value.strip() for key, _, value in lines}

    def start_consumer(self, group, topic, tags="*"):
        self.shell.run("start-consumer", self.name_server, group, topic, tags)

    def start_producer(self, group, topic):
        """Returns the id of the one message that it sends, with a trace."""
        return self.shell.run("start-producer", self.name_server, group, topic).strip()

    def consumed(self, group):
        lines = (line.partition(":") for line in self.shell.run("consumed").split())
        return sorted(body for by, _, body in lines if by == group)
