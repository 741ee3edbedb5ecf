"""Runs the clients of one workload. A line of input stops its senders, and the input's end all.

Arguments: a module of this package, the seed, and the nodes' addresses as JSON. The module has
`SENDERS` and `READERS`: each a list of a client's name and a function that takes a `Client`.
"""

import importlib
import json
import os
import sys
import threading
import traceback

from tests.soak.workloads.client import STOPPING, Addresses, Client


def main(name, seed, addresses):
    def started(client_name, play):
        client = Client(client_name, nodes, seed)
        thread = threading.Thread(target=_play_or_die, args=[play, client], daemon=True)
        thread.start()
        return thread

    def report_stop():
        for sender in senders:
            sender.join()
        Client(name, nodes, seed).note("stopped")

    sys.stdout.reconfigure(line_buffering=True)
    workload = importlib.import_module(f"tests.soak.workloads.{name}")
    nodes = {int(node): Addresses(*each) for node, each in json.loads(addresses).items()}
    senders = [started(*each) for each in workload.SENDERS]
    for each in workload.READERS:
        started(*each)
    sys.stdin.readline()
    STOPPING.set()
    threading.Thread(target=report_stop, daemon=True).start()
    sys.stdin.read()
    os._exit(0)  # A client library would wait for its threads.


def _play_or_die(play, client):
    try:
        play(client)
    except Exception:
        traceback.print_exc()
        os._exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
