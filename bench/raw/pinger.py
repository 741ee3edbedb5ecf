"""A process that asks a broker for its API versions every millisecond, and keeps the worst wait."""

import gc
import select
import sys
import time

from bench.raw.connection import Connection
from tests.support import wire

_PAUSE_SECONDS = 0.001


def main(address: str) -> None:
    """Answer each line of input with the longest wait since the last one, in milliseconds."""
    gc.disable()
    ping = wire.frame(wire.request("api_versions", 0))
    with Connection(address) as connection:
        while True:
            longest_seconds = 0.0
            while not select.select([sys.stdin], [], [], _PAUSE_SECONDS)[0]:
                start = time.perf_counter()
                connection.send_bytes(ping)
                connection.receive_reply()
                longest_seconds = max(longest_seconds, time.perf_counter() - start)
            if not sys.stdin.readline():
                return
            print(longest_seconds * 1000, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
