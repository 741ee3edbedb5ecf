"""The entry point of `siltmq` and of `python -m siltmq`."""

import os
import signal
import sys


def main() -> None:
    if sys.argv[1:2] == ["serve"]:
        # Imports are most of a start, and a stop during them must be clean too. Nothing is open
        # until the event loop takes these signals over.
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: os._exit(0))

    from siltmq._cli.app import run

    run()


if __name__ == "__main__":
    main()
