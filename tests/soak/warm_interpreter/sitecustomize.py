"""Brings the interpreter's table of interned strings to its lasting size before a node starts.

pathlib interns each file's name for as long as it is used, which uses up the slots. The table is
then rebuilt, the first time 2 MB larger. Left alone, that comes after the warm-up.
"""

import sys

_MORE_THAN_THE_SMALLER_TABLE_HOLDS = 90_000

[sys.intern(f"name {number}") for number in range(_MORE_THAN_THE_SMALLER_TABLE_HOLDS)]
