"""Looks into an SQLite store from outside."""

import sys

from support.command import output_of

_SCRIPT = """
import sqlite3, sys
database = sqlite3.connect(sys.argv[1], isolation_level=None, timeout=60)
if ";" in sys.argv[2]:
    database.executescript(sys.argv[2])
else:
    print("\\n".join("|".join(map(str, row)) for row in database.execute(sys.argv[2])))
"""


def sql(path, text):
    """Gives a statement's rows, one a line, with | between the columns. Runs several without.

    It takes a process of its own: two copies of SQLite in one would drop each other's locks.
    """
    return output_of(sys.executable, "-IS", "-c", _SCRIPT, path, text).strip()
