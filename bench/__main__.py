import signal
import sys

from bench import options, running
from bench.errors import BenchError

signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as on Ctrl-C
try:
    running.run(options.parse(sys.argv[1:]))
except KeyboardInterrupt:
    sys.exit("bench: interrupted")
except BenchError as error:
    sys.exit(f"bench: {error}")
