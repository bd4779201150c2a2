"""Runs the jobcache command, shielded from the settings of whoever runs the tests."""

import os
import subprocess

from support.paths import COMMAND

SETTINGS = ("JOBCACHE_", "SALT_CONFIG", "SALT_MASTER", "PYTHONPATH", "LD_LIBRARY_PATH", "NO_COLOR")


def clean_environment(**more):
    return {k: v for k, v in os.environ.items() if not k.startswith(SETTINGS)} | more


def run(*words, env=None, **options):
    """Any program, to its end, with its output as text."""
    return subprocess.run(
        [str(word) for word in words],
        env=clean_environment(**(env or {})),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        **options,
    )


def output_of(*words, **options):
    """What a program that must succeed printed."""
    done = run(*words, **options)
    assert done.returncode == 0, f"{done.args}\n{done.stdout[-4000:]}\n{done.stderr[-4000:]}"
    return done.stdout


def jobcache(*words, **options):
    return run(COMMAND, *words, **options)
