"""Brings the interpreter's table of interned strings to its lasting size before a node starts.

pathlib interns each file's name for as long as it is used. After some 35,000 the table is rebuilt
at twice the size, which is 2 MB more, once. Left alone, that comes after the soak's warm-up.
"""

import sys

_MORE_THAN_THE_SMALLER_TABLE_HOLDS = 90_000

[sys.intern(f"name {number}") for number in range(_MORE_THAN_THE_SMALLER_TABLE_HOLDS)]
