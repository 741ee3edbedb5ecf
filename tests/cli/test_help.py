"""What holds for every command: its examples, its options and its page."""

import re
import shlex
import socket
from pathlib import Path

import pytest
from typer.main import get_command

from siltmq._cli.app import build_app

DOCS = Path(__file__).parents[2] / "docs"
ROOT = get_command(build_app())


def leaves(command=ROOT, path=()):
    for name, each in command.commands.items():
        if hasattr(each, "commands"):
            yield from leaves(each, (*path, name))
        elif not each.hidden:
            yield " ".join((*path, name)), each


COMMANDS = dict(leaves())


def parse(line):
    """The commands that a shell's line runs. It raises if the arguments of one are wrong."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    words, found = [*lexer, ";"], []
    for start in (n + 1 for n, word in enumerate(words) if word == "siltmq"):
        end = next(n for n in range(start, len(words)) if not words[n].strip("|&;<>()"))
        command, arguments, path = ROOT, words[start:end], []
        while hasattr(command, "commands"):
            path.append(arguments.pop(0))
            command = command.commands[path[-1]]
        try:
            command.make_context(path[-1], arguments)
        except Exception as error:
            if not re.search("does not exist", str(error)):  # a file that the example names
                raise
        found.append(" ".join(path))
    return found


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_has_examples_that_parse(name):
    examples = re.findall(r"^\s*Example[^:]*: (.*)", COMMANDS[name].help, re.MULTILINE)
    assert examples
    for example in examples:
        assert name in parse(example)


def test_every_command_with_a_result_can_print_it_as_json():
    lacking = {
        n for n, each in COMMANDS.items() if not any("--json" in p.opts for p in each.params)
    }
    assert lacking == {"serve", "completion"}


def test_every_command_that_deletes_can_be_confirmed():
    for name, each in COMMANDS.items():
        if name.endswith(("delete", "revoke", "reset")):
            assert any("--yes" in option.opts for option in each.params), name


def test_the_manual_names_every_command_and_its_examples_parse():
    manual = (DOCS / "cli.md").read_text()
    assert [name for name in ROOT.commands if f"`{name}" not in manual] == []
    pages = manual + (DOCS / "planning.md").read_text()
    lines = "".join(re.findall(r"```sh\n(.*?)```", pages, re.DOTALL)).splitlines()
    assert len([name for line in lines for name in parse(line)]) > 20


def test_an_unreachable_broker_gives_one_line(command):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server = f"--server 127.0.0.1:{closed.getsockname()[1]}"
        for line in (
            "topic list",
            "topic delete t",
            "group show g",
            "produce t",
            "consume t",
            "plan",
        ):
            assert "cannot reach a broker" in command(f"{line} {server}", status=2).err


def test_a_mistyped_command_is_answered_with_the_nearest(command):
    assert "'topic'" in command("topics list", status=2).err
    assert "'delete'" in command("topic delte t", status=2).err
    assert "--partitions" in command("topic create t --partition 3", status=2).err


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("topic show h-absent", "topic 'h-absent' does not exist; `siltmq topic list`"),
        ("consume h-absent --from-beginning", "topic 'h-absent' does not exist"),
        ("consume h-absent --from-beginning --last 1", "give only one of"),
        ("produce h-absent hello", "hello: No such file or directory. To send a text, pipe it"),
        ("--tenant=acme topic list", "--tenant goes after the command"),
        ("completion", "Choose from: bash, zsh, fish"),
    ],
)
def test_a_beginners_mistake_is_answered_with_what_to_type(command, line, advice):
    assert advice in command(line, status=2).err


def test_the_apis_own_address_as_the_server_is_explained(command, shared_broker):
    line = f"topic list --server {shared_broker.http_url}/api/v1"
    assert "give --server without a path" in command(line, status=2).err


def test_a_reset_of_a_new_group_names_the_option_that_creates_it(command):
    command("topic create h-reset")
    assert "--create-as" in command("group reset h-new h-reset --to start", status=2).err


def test_every_command_that_replaces_a_file_takes_the_same_options():
    for name in "backup create", "traffic record", "traffic replay":
        assert ["--overwrite", "--force"] in [each.opts for each in COMMANDS[name].params]
