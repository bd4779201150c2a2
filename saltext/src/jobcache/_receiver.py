"""Rows from a C callback, without losing an exception on the way."""

from __future__ import annotations

import ctypes
import signal
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

_HEARTBEAT = b"\xc0"


class Receiver:
    """Calls `each` with every row, and on leaving its `with` raises what `each` raised.

    ctypes prints and drops an exception that leaves a callback. A signal that arrives in native
    code is handled at the callback's first instruction, where no `try` can cover it, so the
    handlers that end a program are wrapped for the length of the call.
    """

    def __init__(self, each: Callable[[bytes], object]) -> None:
        self._each = each
        self._raised: BaseException | None = None
        self._can_catch = False
        self._handlers: dict[int, Callable[[int, FrameType | None], Any]] = {}

    def __enter__(self) -> Receiver:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if callable(handler := signal.getsignal(number)):
                    self._handlers[number] = handler
                    signal.signal(number, self._on_signal)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            if signal.getsignal(number) == self._on_signal:
                signal.signal(number, handler)
        if self._raised is not None:
            raise self._raised

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        try:
            self._handlers[number](number, frame)
        except BaseException as raised:
            self._raised = raised
            if self._can_catch:
                raise

    def on_row(self, _context: int | None, address: int, size: int) -> int:
        try:
            self._can_catch = True
            try:
                if self._raised is None and (row := ctypes.string_at(address, size)) != _HEARTBEAT:
                    self._each(row)
            finally:
                self._can_catch = False
        except BaseException as raised:
            self._raised = raised
        return self._raised is not None
