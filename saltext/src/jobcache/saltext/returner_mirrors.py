"""The engine's side of the mirror returner://NAME. returners/returner/ has the plugin's."""

from __future__ import annotations

import ctypes
import logging
import multiprocessing
import os
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from ctypes import c_char_p, c_int, c_size_t, c_void_p
from multiprocessing.connection import Connection
from typing import Any

from .. import _native
from .returner_process import Fault

_TAKEN, _WAIT, _PASS_OVER = 1, 2, 3  # As in returner.c. A callback that raises gives 0.
_TRIES_BEFORE_PASSING_OVER = 3
_SECONDS_BEFORE_PASSING_OVER = 600  # Even what looks like an outage may be one message's fault.
_SECONDS_TO_LOAD = 120
_SECONDS_BEFORE_RELOAD = 60  # A returner that fails is loaded anew, for it may have been mended.
_MAIN = """
import sys
sys.path[0] = sys.argv[1]
from jobcache.saltext.returner_process import main
del sys.path[0]
main(*sys.argv[2:])
"""

_Callback = ctypes.CFUNCTYPE(c_int, c_char_p, c_int, c_void_p, c_size_t, c_void_p, c_size_t)
_registered: list[object] = []  # The plugin may call these for as long as the process lives.


class _Returner:
    """For one thread."""

    def __init__(self, name: str, timeout: int, opts: Mapping[str, Any]) -> None:
        self._timeout = timeout
        tree = os.path.realpath(__file__).rsplit(os.sep, 3)[0]
        level = max(logging.getLogger().getEffectiveLevel(), logging.INFO)
        words = (tree, name, opts["__role"], opts["conf_file"], min(level, logging.ERROR), timeout)
        self._command = [sys.executable, "-c", _MAIN, *map(str, words)]
        self._running: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._started = 0.0
        self._failures: dict[int, tuple[int, float]] = {}  # By a line's hash: count and start.

    def deliver(self, line: bytes) -> tuple[int, str]:
        try:
            fault = self._call(line)
        except (EOFError, OSError) as error:
            fault = Fault(f"its process ended: {error!r}")
        if not fault:
            self._failures.pop(hash(line), None)
            return _TAKEN, ""
        if fault.is_fatal or time.monotonic() > self._started + _SECONDS_BEFORE_RELOAD:
            self._stop()
        count, since = self._failures.get(hash(line), (0, time.monotonic()))
        self._failures[hash(line)] = (count + 1, since)
        gives_way = fault.may_be_the_facts and count + 1 >= _TRIES_BEFORE_PASSING_OVER
        gives_way |= time.monotonic() > since + _SECONDS_BEFORE_PASSING_OVER
        return _PASS_OVER if gives_way else _WAIT, fault.cause

    def _call(self, line: bytes) -> Fault | None:
        if not self._running:
            ours, theirs = multiprocessing.Pipe()
            with theirs:
                # Called so, Popen does not fork(), which waits for every cache of this process.
                process = subprocess.Popen(self._command, stdin=theirs.fileno(), close_fds=False)
            self._running, self._started = (process, ours), time.monotonic()
            if fault := self._reply(ours, _SECONDS_TO_LOAD):
                return fault
        self._running[1].send_bytes(line)
        return self._reply(self._running[1], self._timeout)

    @staticmethod
    def _reply(connection: Connection, seconds: int) -> Fault | None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0 and connection.poll(left):
            if (reply := connection.recv()) is None or isinstance(reply, Fault):
                return reply
            logger, level, message = reply
            logging.getLogger(logger).log(level, "%s", message)
        return Fault(f"no answer in {seconds} s, so it was killed; see the option 'timeout'")

    def _stop(self) -> None:
        if self._running:
            (process, connection), self._running = self._running, None
            process.kill()
            process.wait()
            connection.close()


def serve(opts: Mapping[str, Any]) -> None:
    """From now on, what this process ships to a returner:// mirror reaches that Salt returner."""
    returners: dict[tuple[int, bytes], _Returner] = {}

    def deliver(name: bytes, timeout: int, line: int, size: int, cause: int, room: int) -> int:
        key = (threading.get_ident(), name)
        if key not in returners:
            returners[key] = _Returner(name.decode(), timeout, opts)
        outcome, why = returners[key].deliver(ctypes.string_at(line, size))
        text = why.encode(errors="backslashreplace")[: room - 1] + b"\0"
        ctypes.memmove(cause, text, len(text))
        return outcome

    _registered.append(callback := _Callback(deliver))
    folder = os.path.dirname(os.path.realpath(_native.library()._name))
    ctypes.CDLL(f"{folder}/jobcache/returner.so").jobcache_returner_register(callback)
