import json
import socket
import subprocess
import sys
import time

import pytest

from siltmq import Broker
from tests.support.batches import Record
from tests.support.probes import produce

HOUR_MS = 3_600_000


@pytest.fixture(scope="module")
def broker():
    with Broker() as broker:
        now_ms = int(time.time() * 1000)
        produce(
            broker, "orders", *(Record(b"%d" % n, b"k", now_ms - n * HOUR_MS) for n in range(4))
        )
        yield broker


@pytest.fixture
def find(siltmq, broker):
    return lambda *arguments, **variables: siltmq(
        "find", "--server", broker.http_url, *arguments, **variables
    )


def values(result):
    assert (result.returncode, result.stderr) == (0, "")
    return [message["value"] for message in json.loads(result.stdout)["messages"]]


def test_a_key_and_times_as_people_type_them_select_messages(find):
    assert values(find("orders", "k", "--from", "150m", "--to", "30 min ago", "--json")) == [
        "1",
        "2",
    ]
    assert values(find("orders", "--key", "other", "--json")) == []


def test_users_bytes_never_act_on_the_terminal(find, broker):
    value = "[red]é\x1b[2J\x9b\u202e\n".encode()
    produce(broker, "odd", Record(value, b"\xff\x07", 1500, [("h\x1b", None)]))
    assert find("odd", "--key-hex", "ff07", TZ="UTC").stdout == (
        r"1970-01-01T00:00:01.500+00:00 partition=0 offset=0 key=b'\xff\x07'"
        r" value='[red]é\x1b[2J\x9b\u202e\n' headers=['h\x1b': null]" + "\n"
    )
    as_json = find("odd", "--json").stdout
    assert as_json.rstrip("\n").isprintable()


def test_it_says_when_there_are_more_or_none(find):
    some = find("orders", "--limit", "3")
    assert (len(some.stdout.splitlines()), "Raise --limit" in some.stderr) == (3, True)
    none = find("orders", "absent")
    assert (none.returncode, none.stdout, none.stderr) == (0, "", "No messages match.\n")


def test_it_follows_pages_up_to_the_limit(find, broker):
    produce(broker, "many", *(b"%d" % n for n in range(10_500)))
    assert values(find("many", "--limit", "10,100", "--json")) == [
        str(n) for n in range(10_499, 399, -1)
    ]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["absent"], "topic 'absent' does not exist"),
        (["a/b"], "is not a topic's name"),
        (["orders", "--from", "soon"], "--from: 'soon' is not a time such as"),
        (["orders", "--limit", "0"], "--limit"),
        (["orders", "--key-hex", "xy"], "hex digits"),
        (["orders", "a", "--key", "b"], "only one of"),
        (["orders", "--server", "ftp://127.0.0.1"], "--server: expected a URL"),
    ],
)
def test_a_mistake_gives_one_line(refusal, broker, arguments, words):
    assert words in refusal("find", "--server", broker.http_url, *arguments)


def test_an_unreachable_broker_or_the_wrong_port_gives_one_line(refusal, broker):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        line = refusal("find", "orders", "--server", address)
    assert f"cannot reach a broker at http://{address}: Connection refused" in line
    assert "not its Kafka port" in refusal("find", "orders", "--server", broker.bootstrap_servers)


def test_the_command_loads_nothing_of_the_broker():
    script = "import sys, siltmq._cli.app as a; a.build_app(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    heavy = ("siltmq._broker", "siltmq._storage", "siltmq._kernels.", "fastapi", "rich", "uvloop")
    assert [name for name in loaded if name.startswith(heavy)] == []
