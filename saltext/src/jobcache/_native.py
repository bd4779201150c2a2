"""libjobcache.so: where it is, and jobcache.h in the terms of ctypes."""

from __future__ import annotations

import ctypes
import functools
import json
import os
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any

from ._errors import Error, FailedError, InvalidError, UnavailableError, UnknownJobError

PARTIAL = 1
MSGPACK = 0
JID_SIZE = 48
_ERRORS = {2: InvalidError, 4: UnknownJobError, 5: UnavailableError}

RowCallback = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p, c_size_t)
LogCallback = ctypes.CFUNCTYPE(None, c_void_p, c_int, c_char_p)
ClockCallback = ctypes.CFUNCTYPE(c_int64, c_void_p)


class Host(ctypes.Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        ("context", c_void_p),
        ("log", LogCallback),
        ("now", ClockCallback),
        ("lenient", c_int),
    ]


_CACHE, _DATA = c_void_p, (c_char_p, c_size_t)
_SIGNATURES: dict[str, tuple[Any, ...]] = {  # The result, then the parameters.
    "jobcache_version": (c_char_p,),
    "jobcache_last_error": (c_char_p,),
    "jobcache_exit_status": (c_int,),
    "jobcache_questions": (c_char_p,),
    "jobcache_open": (c_int, c_char_p, POINTER(Host), POINTER(_CACHE)),
    "jobcache_close": (None, _CACHE),
    "jobcache_new_jid": (c_int, _CACHE, c_char_p),
    "jobcache_set_nocache": (c_int, _CACHE, *_DATA),
    "jobcache_save_load": (c_int, _CACHE, *_DATA, *_DATA, *_DATA),
    "jobcache_save_minions": (c_int, _CACHE, *_DATA, *_DATA, *_DATA),
    "jobcache_save_roster": (c_int, _CACHE, *_DATA, *_DATA),
    "jobcache_save_return": (c_int, _CACHE, *_DATA, POINTER(c_int)),
    "jobcache_save_returns": (c_int, _CACHE, *_DATA),
    "jobcache_save_end_time": (c_int, _CACHE, *_DATA, c_char_p),
    "jobcache_save_events": (c_int, _CACHE, *_DATA),
    "jobcache_ask": (c_int, _CACHE, c_char_p, c_int, *_DATA, RowCallback, c_void_p),
}


class _Library(ctypes.CDLL):
    def __getitem__(self, name: str) -> Any:
        """ctypes calls this at a function's first use, and keeps the result."""
        try:
            function = super().__getitem__(name)
        except AttributeError:
            raise InvalidError(f"{self._name} lacks {name}: it is not this package's") from None
        function.restype, *parameters = _SIGNATURES[name]
        function.argtypes = parameters
        return function


def _path() -> str:
    if chosen := os.environ.get("JOBCACHE_LIBRARY"):
        return chosen
    package = os.path.dirname(os.path.realpath(__file__))
    in_wheel = os.path.join(package, "lib", "libjobcache.so")
    in_prefix = os.path.normpath(os.path.join(package, "..", "..", "..", "libjobcache.so"))
    for path in (in_wheel, in_prefix):
        if os.path.exists(path):
            return path
    raise InvalidError(
        f"libjobcache.so is neither at {in_wheel} nor at {in_prefix}: "
        "install jobcache again, or set JOBCACHE_LIBRARY to the library's path"
    )


@functools.cache
def library() -> ctypes.CDLL:
    """Loaded at first use, because Salt imports this package in processes that never need it."""
    path = _path()
    try:
        return _Library(path)
    except OSError as error:
        raise InvalidError(f"cannot load {path}: {error}") from None


def failure(status: int) -> Error:
    """The exception for a status that this thread has just been given."""
    message = library().jobcache_last_error().decode(errors="backslashreplace")
    return _ERRORS.get(status, FailedError)(message)


@functools.cache
def questions() -> dict[str, Any]:
    """The library's table of questions, by name."""
    return dict(json.loads(library().jobcache_questions()))


def version() -> str:
    """The version of the library in use."""
    return str(library().jobcache_version().decode())
