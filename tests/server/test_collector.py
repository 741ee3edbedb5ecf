import subprocess
import sys

# In a process of its own, since freezing reaches every object.
SCRIPT = """
import gc, weakref
from siltmq._server import collector

class Node:
    pass

collector._LONG_PAUSE_S = 0
collector._MIN_THAW_OBJECTS = len(gc.get_objects()) + 50_000
collector.Freezer().install()
cycle = Node()
cycle.itself = cycle
seen = weakref.ref(cycle)
gc.collect()
del cycle
gc.collect()
print(len(gc.get_objects()) < 100, seen() is not None)
more = [Node() for _ in range(100_000)]
gc.collect()
gc.collect()
print(len(gc.get_objects()) < 100, seen() is not None)
"""


def test_survivors_are_frozen_and_dead_ones_are_freed_once_enough_have_gathered():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert done.stdout.splitlines() == ["True True", "True False"], done.stderr
