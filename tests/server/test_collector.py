import subprocess
import sys

# In a process of its own, since freezing reaches every object.
SCRIPT = """
import gc, weakref
from siltmq._server import collector

class Node:
    pass

collector._LONG_PAUSE_S = collector._MIN_FREEZE_OBJECTS = 0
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
CHURN = """
import gc, weakref
from siltmq._server import collector

class Connection:
    pass

def abandoned(others):
    cycle = Connection()
    cycle.itself, cycle.others = cycle, [Connection() for _ in range(others)]
    seen = weakref.ref(cycle)
    gc.collect()
    del cycle
    gc.collect()
    return seen

now_s = collector._LONG_PAUSE_S = 0
collector.monotonic = lambda: now_s
gc.freeze()
collector.Freezer().install()
print(abandoned(1000)() is not None)
seen = abandoned(collector._MIN_FREEZE_OBJECTS)
print(seen() is not None)
now_s += collector._MIN_THAW_INTERVAL_S
alive_at_the_thaw = abandoned(0)
print(seen() is not None, alive_at_the_thaw() is not None)
now_s += collector._MIN_THAW_INTERVAL_S
gc.collect()
print(alive_at_the_thaw() is not None)
"""


def test_a_few_survivors_are_not_frozen_and_dead_ones_among_many_are_freed_in_time():
    done = subprocess.run([sys.executable, "-c", CHURN], capture_output=True, text=True)
    assert done.stdout.splitlines() == ["False", "True", "False True", "False"], done.stderr


def test_survivors_are_frozen_and_dead_ones_are_freed_once_enough_have_gathered():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert done.stdout.splitlines() == ["True True", "True False"], done.stderr
