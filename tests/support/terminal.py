"""Runs the jobcache command in a pseudo-terminal, as an operator would see it."""

import contextlib
import os
import pty
import re
import struct
import subprocess
import termios
import tty
from fcntl import ioctl

from support.command import clean_environment
from support.paths import COMMAND


def on_terminal(*words, columns=80, **environment):
    """All that the command wrote to the terminal, escape sequences included."""
    ours, theirs = pty.openpty()
    tty.setraw(theirs)
    ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    env = clean_environment(TERM="xterm", COLUMNS="") | environment
    streams = {"stdin": subprocess.DEVNULL, "stdout": theirs, "stderr": theirs}
    written = b""
    with subprocess.Popen([COMMAND, *map(str, words)], env=env, **streams):
        os.close(theirs)
        with contextlib.suppress(OSError):  # How Linux says that the other end is closed.
            while more := os.read(ours, 1 << 16):
                written += more
    os.close(ours)
    return written.decode()


def as_seen(written):
    """The lines that stay on the screen, without their colours."""
    lines = re.sub(r"\x1b\[\d+m", "", written).split("\n")
    return [line.rpartition("\r\x1b[K")[2] for line in lines]
