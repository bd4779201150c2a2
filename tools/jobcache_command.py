"""Puts the wheel's `jobcache` on PATH. The program stays in the package, beside its plugins."""

import os
import sys


def main() -> None:
    program = os.path.join(os.path.dirname(__file__), "jobcache", "bin", "jobcache")
    os.execv(program, [program, *sys.argv[1:]])
